#include "build/import.h"

#include "build/cache.h"
#include "build/job_log.h"
#include "build/registry.h"
#include "control/common/limits.h"
#include "control/templates/images.h"
#include "wire/agent_protocol.h"

#define LAYERS_MAX 128
#define LAYER_GIB_MAX 16
#define DOCUMENT_MAX MIB(4)
#define DOCUMENT_VALUES_MAX 100000
#define INDEXES_MAX 4
#define WORTH_FINISHING MIB(64)

struct import {
	struct build_job *job;
	struct registry registry;
	const struct bundle *bundle; /* or else the registry */
	json_t *layers;              /* descriptors; in a bundle maybe with a path */
	const char *workdir;
};

static void import_clear(struct import *import)
{
	registry_clear(&import->registry);
	json_decref(import->layers);
}

static const char *hex_of(const json_t *descriptor)
{
	const char *hex = text_after(json_get_text(descriptor, "digest"), "sha256:");
	return digest_valid(hex) ? hex : NULL;
}

static const struct bundle_item *find_file(const struct bundle *bundle, const char *path,
					   struct error *err)
{
	char name[TAR_NAME_MAX];
	const struct bundle_item *item =
		path && bundle_resolve(bundle, path, name) ? bundle_find(bundle, name) : NULL;
	if (item && item->type == TAR_FILE)
		return item;
	error_set(err, ERR_INVALID, "the image lacks its file %.200s", path ? path : "");
	return NULL;
}

static int pass_file(const struct bundle *bundle, const char *path, const struct byte_sink *sink,
		     struct error *err)
{
	const struct bundle_item *item = find_file(bundle, path, err);
	if (!item)
		return -1;
	scoped(item_reader) reader = item_reader_of(bundle, item);
	struct byte_source source = item_source(&reader);
	return flow_copy(&source, sink, err);
}

struct check {
	const struct byte_sink *sink;
	struct digester *sum;
	uint64_t left;
	bool is_refused;
	struct error why;
};

/* Damage upsets the reader first. Reading on tells whether the download or the image is at fault.
 */
static int put_checked(void *context, struct bytes piece, struct error *err)
{
	struct check *check = context;
	if (piece.len > check->left)
		return error_set(err, ERR_INVALID,
				 "it is larger than the size that goes with its digest");
	check->left -= piece.len;
	digester_add(check->sum, piece);
	check->is_refused =
		check->is_refused || check->sink->put(check->sink->context, piece, &check->why) < 0;
	if (!check->is_refused || check->left <= WORTH_FINISHING)
		return 0;
	*err = check->why;
	return -1;
}

static int pass_blob(struct import *import, const char *kind, const json_t *descriptor,
		     const struct byte_sink *sink, struct error *err)
{
	const char *hex = hex_of(descriptor), *path = json_get_text(descriptor, "path");
	if (!hex)
		return error_set(err, ERR_INVALID,
				 "the image names a part by something other than a SHA-256 digest");
	owned(digester) sum = digester_new();
	struct check check = { sink, sum, (uint64_t)greater(json_get_int(descriptor, "size"), 0) };
	struct byte_sink checked = { put_checked, &check };

	if ((import->bundle
		     ? pass_file(import->bundle, path ? path : path_of("blobs/sha256/%s", hex).text,
				 &checked, err)
		     : registry_get(&import->registry, kind, json_get_text(descriptor, "digest"),
				    &checked, err)) < 0)
		return error_wrap(err, "sha256:%.12s", hex);
	if (!text_equal(digester_result(sum).hex, hex))
		return error_set(err, ERR_INVALID, "sha256:%.12s does not match its digest", hex);
	*err = check.why;
	return check.is_refused ? -1 : 0;
}

static int put_document(void *buffer, struct bytes piece, struct error *err)
{
	buffer_add(buffer, piece);
	if (((struct buffer *)buffer)->len > DOCUMENT_MAX)
		return error_set(err, ERR_TOO_LARGE, "a manifest or configuration is over 4 MiB");
	return 0;
}

static json_t *parse_document(const struct buffer *text, struct error *err)
{
	if (json_count_values(buffer_bytes(text)) <= DOCUMENT_VALUES_MAX)
		return json_parse(buffer_bytes(text), err);
	error_set(err, ERR_TOO_LARGE, "a manifest or configuration has too many values");
	return NULL;
}

static json_t *read_document(struct import *import, const char *kind, const json_t *descriptor,
			     struct error *err)
{
	scoped(buffer) text = { 0 };
	if (pass_blob(import, kind, descriptor, &(struct byte_sink){ put_document, &text }, err) <
	    0)
		return NULL;
	return parse_document(&text, err);
}

static json_t *describe_file(const struct bundle *bundle, const char *path, struct error *err)
{
	const struct bundle_item *item = find_file(bundle, path, err);
	if (!item)
		return NULL;
	return json_pack("{ss ss+ sI}", "path", path, "digest", "sha256:", item->digest.hex, "size",
			 (json_int_t)item->size);
}

static json_t *read_file(struct import *import, const char *path, struct error *err)
{
	json_auto_t *descriptor = describe_file(import->bundle, path, err);
	if (!descriptor)
		return NULL;
	return read_document(import, NULL, descriptor, err);
}

static bool has_name(const char *full, const char *wanted)
{
	size_t length = full ? strlen(full) : 0, tail = strlen(wanted);
	return length >= tail && text_equal(full + length - tail, wanted) &&
	       (length == tail || strchr("/:", full[length - tail - 1]));
}

static bool is_named(const json_t *entry, const char *wanted)
{
	const json_t *notes = json_object_get(entry, "annotations"),
		     *tags = json_object_get(entry, "RepoTags");
	for (size_t i = 0; i < json_array_size(tags); i++)
		if (has_name(json_string_value(json_array_get(tags, i)), wanted))
			return true;
	return has_name(json_get_text(notes, "org.opencontainers.image.ref.name"), wanted) ||
	       has_name(json_get_text(notes, "io.containerd.image.name"), wanted);
}

static bool is_for_us(const json_t *platform)
{
	const char *os = json_get_text(platform, "os"),
		   *architecture = json_get_text(platform, "architecture");
	return (!os || !*os || text_equal(os, "linux")) &&
	       (!architecture || !*architecture || text_equal(architecture, "amd64"));
}

/* Such as an attestation, which `docker save` lists beside its image. */
static bool is_about_another(const json_t *entry)
{
	return json_get_text(json_object_get(entry, "annotations"),
			     "io.containerd.manifest.subject");
}

static bool needs_plainer_cpu(const json_t *entry, const json_t *other)
{
	return strcmp(json_get_text(json_object_get(entry, "platform"), "variant") ?: "v1",
		      json_get_text(json_object_get(other, "platform"), "variant") ?: "v1") < 0;
}

static const json_t *choose(const json_t *entries, const char *wanted, bool must_be_alone,
			    struct error *err)
{
	const json_t *chosen = NULL;
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);
		if (!is_for_us(json_object_get(entry, "platform")) || is_about_another(entry) ||
		    (wanted && !is_named(entry, wanted)))
			continue;
		if (chosen && must_be_alone &&
		    !(hex_of(entry) && text_equal(hex_of(entry), hex_of(chosen)))) {
			error_set(err, ERR_INVALID,
				  "it holds several images; say which, by its tag");
			return NULL;
		}
		chosen = !chosen || needs_plainer_cpu(entry, chosen) ? entry : chosen;
	}
	if (!chosen)
		error_set(err, ERR_NOT_FOUND, "there is no image %.200s%sfor linux/amd64",
			  wanted ? wanted : "", wanted ? " " : "");
	return chosen;
}

/* What `docker save` writes, as the manifest that it stands for. */
static json_t *read_saved_manifest(struct import *import, const char *wanted, struct error *err)
{
	json_auto_t *entries = read_file(import, "manifest.json", err), *layers = json_array();
	const json_t *entry = entries ? choose(entries, wanted, true, err) : NULL,
		     *paths = json_object_get(entry, "Layers");
	if (!entry)
		return NULL;
	for (size_t i = 0; i < json_array_size(paths); i++)
		if (json_array_append_new(layers,
					  describe_file(import->bundle,
							json_string_value(json_array_get(paths, i)),
							err)) < 0)
			return NULL;
	json_t *config = describe_file(import->bundle, json_get_text(entry, "Config"), err);
	if (!config)
		return NULL;
	return json_pack("{so sO sb}", "config", config, "layers", layers, "is_saved", true);
}

static json_t *read_first_document(struct import *import, const char *name, struct error *err)
{
	if (import->bundle && bundle_find(import->bundle, "index.json")) {
		json_auto_t *index = read_file(import, "index.json", err);
		const json_t *chosen =
			index ? choose(json_object_get(index, "manifests"), name, true, err) : NULL;
		if (!chosen)
			return NULL;
		return read_document(import, NULL, chosen, err);
	}
	if (import->bundle)
		return read_saved_manifest(import, name, err);

	const struct image_ref *ref = &import->registry.ref;
	scoped(buffer) text = { 0 };
	json_auto_t *pinned = json_pack("{ss+ sI}", "digest", "sha256:", ref->digest.hex, "size",
					(json_int_t)DOCUMENT_MAX);
	if (ref->digest.hex[0])
		return read_document(import, "manifests", pinned, err);
	if (registry_get(&import->registry, "manifests", ref->tag,
			 &(struct byte_sink){ put_document, &text }, err) < 0)
		return NULL;
	return parse_document(&text, err);
}

static json_t *read_manifest(struct import *import, const char *name, struct error *err)
{
	json_auto_t *document = read_first_document(import, name, err);
	for (int depth = 0; depth < INDEXES_MAX && json_object_get(document, "manifests");
	     depth++) {
		json_auto_t *index = document;
		const json_t *chosen =
			choose(json_object_get(index, "manifests"), NULL, false, err);
		document = chosen ? read_document(import, "manifests", chosen, err) : NULL;
	}
	if (!document || json_is_object(json_object_get(document, "config")))
		return json_incref(document);
	error_set(err, ERR_INVALID, "its manifest is neither OCI's nor Docker's second version");
	return NULL;
}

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

static int translate_config(const json_t *theirs, json_t *ours, struct error *err)
{
	static const char *const texts[][2] = { { "User", "user" }, { "WorkingDir", "workdir" } };
	static const char *const lists[][2] = { { "Shell", "shell" },
						{ "Entrypoint", "entrypoint" },
						{ "Cmd", "cmd" } };
	FOREACH(names, texts)
		if (json_string_length(json_object_get(theirs, (*names)[0])))
			json_object_set(ours, (*names)[1], json_object_get(theirs, (*names)[0]));
	FOREACH(names, lists) {
		json_t *list = json_object_get(theirs, (*names)[0]);
		if (json_array_size(list) && check_argv(list, err) == 0)
			json_object_set(ours, (*names)[1], list);
	}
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

/* What a container engine would add. An empty hosts file is the agent's to fill, and a whiteout of
 * nothing makes its folder only if that is missing. */
static int produce_fittings(const struct import *import, const struct byte_sink *sink,
			    struct error *err)
{
	char workdir[TAR_NAME_MAX];
	if (import_put_resolver(sink, err) < 0 || put_file(sink, "etc/hosts", "", err) < 0 ||
	    put_file(sink, "etc/hostname", "", err) < 0)
		return -1;
	if (import->workdir && bundle_resolve(NULL, import->workdir, workdir))
		return put_file(sink, path_of("%s/.wh.airlock-nothing", workdir).text, "", err);
	return 0;
}

static int produce_layer(void *context, size_t index, const struct byte_sink *sink,
			 struct error *err)
{
	struct import *import = context;
	const json_t *layer = json_array_get(import->layers, index);
	if (!layer)
		return produce_fittings(import, sink, err);
	job_log_line(import->job, "layer %zu of %zu: %.1f MiB", index + 1,
		     json_array_size(import->layers), (double)json_get_int(layer, "size") / MIB(1));
	return pass_blob(import, "blobs", layer, sink, err);
}

static int make(struct import *import, struct image_state *state, struct error *err)
{
	state->files = build_cache_entry(
		import->job, json_pack("[s O? s?]", "import", import->layers, import->workdir));
	int cached = build_cache_look_up(import->job, &state->files, err);
	if (cached)
		return lesser(cached, 0);
	return images_make(
		import->job->parts->images,
		&(struct layer_feed){ json_array_size(import->layers) + 1, produce_layer, import },
		&state->files, err);
}

/* Such an archive names its layers only by what they unpack to, which is checked where that is how
 * they are stored. */
static int check_saved_layers(const struct import *import, const json_t *config, struct error *err)
{
	const json_t *expected = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
	for (size_t i = 0; i < json_array_size(import->layers); i++) {
		const json_t *layer = json_array_get(import->layers, i);
		const struct bundle_item *item =
			find_file(import->bundle, json_get_text(layer, "path"), err);
		if (item && bundle_holds_plain_tar(import->bundle, item) &&
		    !json_equal(json_array_get(expected, i), json_object_get(layer, "digest")))
			return error_set(err, ERR_INVALID, "layer %zu does not match its digest",
					 i + 1);
	}
	return 0;
}

int import_image(struct build_job *job, const char *name, bool from_context,
		 struct image_state *state, struct error *err)
{
	scoped(import) import = { job,
				  { job->parts->policies, .logins = job->request.logins },
				  from_context ? job->context : NULL };
	if (!from_context && image_ref_parse(name, &import.registry.ref, err) < 0)
		return -1;
	json_auto_t *manifest = read_manifest(&import, name, err);
	import.layers = json_incref(json_object_get(manifest, "layers"));
	if (!manifest || check_layers(import.layers, err) < 0)
		return -1;
	json_auto_t *config =
		read_document(&import, "blobs", json_object_get(manifest, "config"), err);
	if (!config || (from_context && json_get_bool(manifest, "is_saved") &&
			check_saved_layers(&import, config, err) < 0))
		return -1;
	if (!text_equal(json_get_text(json_object_get(config, "rootfs"), "type"), "layers"))
		return error_set(err, ERR_INVALID,
				 "it is not a container image: it has no layered file system");
	if (!is_for_us(config))
		return error_set(err, ERR_INVALID,
				 "it is for %.20s/%.20s, and sandboxes are linux/amd64",
				 json_get_text(config, "os") ?: "",
				 json_get_text(config, "architecture") ?: "");
	const json_t *settings = json_object_get(config, "config");
	if (json_array_size(json_object_get(settings, "OnBuild")))
		job_log_line(job,
			     "the image's ONBUILD instructions are not supported, and do not run");
	state->config = json_object();
	if (translate_config(settings, state->config, err) < 0)
		return -1;
	import.workdir = json_get_text(state->config, "workdir");
	return make(&import, state, err);
}

int import_scratch(struct build_job *job, struct image_state *state, struct error *err)
{
	state->config = json_object();
	return make(&(struct import){ job }, state, err);
}
