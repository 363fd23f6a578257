#include "build/import.h"

#include "build/cache.h"
#include "build/job_log.h"
#include "build/sources/image_source.h"
#include "control/common/limits.h"
#include "control/templates/images.h"
#include "wire/agent_protocol.h"

#define LAYERS_MAX 128
#define LAYER_GIB_MAX 16

struct import {
	struct build_job *job;
	struct image_source *source; /* NULL for an image without layers */
	json_t *layers;              /* their descriptors, borrowed from the manifest */
	const char *workdir;
};

static int check_layers(const json_t *layers, struct error *err)
{
	if (json_array_size(layers) > LAYERS_MAX)
		return error_set(err, ERR_TOO_LARGE, "it has %zu layers, and the limit is %d",
				 json_array_size(layers), LAYERS_MAX);
	for (size_t i = 0; i < json_array_size(layers); i++)
		if (json_get_int(json_array_get(layers, i), "size") >
		    (int64_t)MIB(1024 * LAYER_GIB_MAX))
			return error_set(err, ERR_TOO_LARGE,
					 "layer %zu is over the limit of %d GiB", i + 1,
					 LAYER_GIB_MAX);
	return 0;
}

static int check_config(const json_t *config, struct error *err)
{
	if (!text_equal(json_get_text(json_object_get(config, "rootfs"), "type"), "layers"))
		return error_set(err, ERR_INVALID,
				 "it is not a container image: it has no layered file system");
	if (!platform_is_supported(config))
		return error_set(err, ERR_INVALID,
				 "it is for %.20s/%.20s, and sandboxes are linux/amd64",
				 json_get_text(config, "os") ?: "",
				 json_get_text(config, "architecture") ?: "");
	return 0;
}

static int translate_env(const json_t *theirs, json_t *ours, struct error *err)
{
	scoped(strings) variables = { 0 };
	json_t *env = json_object();
	json_object_set_new(ours, "env", env);
	if (member_texts(theirs, "Env", &variables, err) < 0)
		return -1;
	for (size_t i = 0; i < variables.count; i++) {
		char *value = variables.items[i];
		const char *name = strsep(&value, "=");
		if (value)
			json_object_set_new(env, name, json_string(value));
	}
	return 0;
}

static int translate_config(const json_t *theirs, json_t *ours, struct error *err)
{
	struct names {
		const char *theirs, *ours;
	};
	static const struct names texts[] = { { "User", "user" }, { "WorkingDir", "workdir" } };
	static const struct names lists[] = {
		{ "Shell", "shell" },
		{ "Entrypoint", "entrypoint" },
		{ "Cmd", "cmd" },
	};
	FOREACH(names, texts) {
		json_t *text = json_object_get(theirs, names->theirs);
		if (json_string_length(text))
			json_object_set(ours, names->ours, text);
	}
	FOREACH(names, lists) {
		json_t *list = json_object_get(theirs, names->theirs);
		if (json_array_size(list) && check_argv(list, err) == 0)
			json_object_set(ours, names->ours, list);
	}
	json_t *triggers = json_object_get(theirs, "OnBuild");
	if (json_array_size(triggers))
		json_object_set(ours, "onbuild", triggers);
	if (translate_env(theirs, ours, err) < 0)
		return -1;
	return image_config_check(ours, err);
}

static int put_file(const struct byte_sink *sink, const char *name, const char *text,
		    struct error *err)
{
	struct bytes rest = bytes_of_text(text);
	struct byte_source contents = source_of_bytes(&rest);
	struct tar_entry entry = { TAR_FILE, .mode = 0644, .size = rest.len };
	text_copy(entry.name, name);
	return tar_put(sink, &entry, &contents, err);
}

int import_put_resolver(const struct byte_sink *layer, struct error *err)
{
	return put_file(layer, "etc/resolv.conf", "nameserver " GUEST_ROUTER "\n", err);
}

/* The top layer holds what a container engine would add. The agent fills the empty hosts file. The
 * whiteout removes nothing: it is there to create the working directory if that is missing. */
static int produce_runtime_layer(const struct import *import, const struct byte_sink *sink,
				 struct error *err)
{
	if (import_put_resolver(sink, err) < 0 || put_file(sink, "etc/hosts", "", err) < 0 ||
	    put_file(sink, "etc/hostname", "", err) < 0)
		return -1;
	char workdir[TAR_NAME_MAX];
	if (!import->workdir || !bundle_resolve(NULL, import->workdir, workdir))
		return 0;
	return put_file(sink, path_of("%s/.wh.airlock-nothing", workdir).text, "", err);
}

static int produce_layer(void *context, size_t index, const struct image_draft *draft,
			 struct error *err)
{
	struct import *import = context;
	const struct byte_sink *sink = &draft->sink;
	const json_t *layer = json_array_get(import->layers, index);
	if (!layer)
		return produce_runtime_layer(import, sink, err);
	job_log_line(import->job, "layer %zu of %zu: %.1f MiB", index + 1,
		     json_array_size(import->layers), (double)json_get_int(layer, "size") / MIB(1));
	return image_source_copy_layer(import->source, layer, sink, err);
}

/* The entry of the image that the lowest `count` layers make. */
static struct cache_entry entry_of_layers(const struct import *import, size_t count)
{
	json_t *digests = json_array();
	for (size_t i = 0; i < count; i++) {
		const char *digest = json_get_text(json_array_get(import->layers, i), "digest");
		json_array_append_new(digests, json_text(digest ? digest : ""));
	}
	return build_cache_entry(import->job, json_pack("[s o]", "layers", digests));
}

/* Finds the most layers that the cache has an image of. `*count` is 0 if it has none. */
static int recall_layers(const struct import *import, struct cache_entry *lower, size_t *count,
			 struct error *err)
{
	struct build_job *job = import->job;
	size_t all = json_array_size(import->layers);
	for (*count = job->request.ignores_cache ? 0 : all; *count; --*count) {
		*lower = entry_of_layers(import, *count);
		int found = images_recall(job->parts->images, lower, err);
		if (found < 0)
			return -1;
		if (found)
			break;
	}
	for (size_t i = 0; i < *count; i++)
		job_log_line(job, "layer %zu of %zu: cached", i + 1, all);
	return 0;
}

/* Makes `image` of the layers from `first` to before `end`. `lower` has those below them. */
static int add_layers(struct import *import, struct digest lower, size_t first, size_t end,
		      struct cache_entry *image, struct error *err)
{
	const struct layer_feed layers = {
		.base = first ? &lower : NULL,
		.kind = LAYER_OF_OCI,
		.first = first,
		.end = end,
		.produce = produce_layer,
		.context = import,
	};
	return images_make(import->job->parts->images, &layers, image, err);
}

/* Each layer's image goes into the cache, for other images to begin with. */
static int add_layer_by_layer(struct import *import, struct cache_entry *image, struct error *err)
{
	struct cache_entry lower = { 0 };
	size_t done;
	if (recall_layers(import, &lower, &done, err) < 0)
		return -1;
	for (; done < json_array_size(import->layers); done++) {
		struct cache_entry next = entry_of_layers(import, done + 1);
		if (add_layers(import, lower.image, done, done + 1, &next, err) < 0)
			return -1;
		lower = next;
	}
	return add_layers(import, lower.image, done, done + 1, image, err);
}

static int make_image(struct import *import, struct cache_entry *image, struct error *err)
{
	struct build_job *job = import->job;
	*image = build_cache_entry(
		job, json_pack("[s O? s?]", "import", import->layers, import->workdir));
	enum cache_lookup lookup = build_cache_look_up(job, image, err);
	if (lookup == CACHE_FAILED)
		return -1;
	if (lookup == CACHE_HIT)
		return 0;
	if (images_share_blocks(job->parts->images))
		return add_layer_by_layer(import, image, err);
	/* Here each layer's image would be a whole copy. */
	size_t with_runtime_layer = json_array_size(import->layers) + 1;
	return add_layers(import, (struct digest){ 0 }, 0, with_runtime_layer, image, err);
}

int import_image(struct build_job *job, const char *name, bool from_context,
		 struct image_state *state, struct error *err)
{
	scoped(image_source) source = {
		.bundle = from_context ? job->context : NULL,
		.registry = { job->parts->policies, .logins = job->request.logins },
	};
	if (!from_context && image_ref_parse(name, &source.registry.ref, err) < 0)
		return -1;
	json_auto_t *manifest = image_source_manifest(&source, name, err);
	json_t *layers = json_object_get(manifest, "layers");
	if (!manifest || check_layers(layers, err) < 0)
		return -1;
	json_auto_t *config = image_source_config(&source, manifest, err);
	if (!config || check_config(config, err) < 0)
		return -1;

	const json_t *settings = json_object_get(config, "config");
	state->config = json_object();
	if (translate_config(settings, state->config, err) < 0)
		return -1;
	struct import import = { job, &source, layers, json_get_text(state->config, "workdir") };
	return make_image(&import, &state->files, err);
}

int import_scratch(struct build_job *job, struct image_state *state, struct error *err)
{
	state->config = json_object();
	return make_image(&(struct import){ job }, &state->files, err);
}
