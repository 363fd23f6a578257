#include "build/init.h"

#include <sys/stat.h>

#include "archive/tar.h"
#include "base/alloc.h"
#include "build/cache.h"
#include "build/job_log.h"
#include "wire/agent_protocol.h"
#include "wire/fields.h"

#define NO_COMMAND "true"

static bool is_init_program(const char *word)
{
	const char *path = text_after(word, "/usr") ?: word;
	return text_among(path, STRINGS("/sbin/init", GUEST_SYSTEMD, "/bin/systemd"));
}

/* The init counts where a program stands: first, after a shell's `-c` or `exec`, or after the path
 * of a wrapper. So `ls -l /sbin/init` does not run one. */
static bool runs_init(const struct strings *argv)
{
	bool expects_program = true;
	for (size_t i = 0; i < argv->count; i++) {
		auto_free char *words = xstrdup(argv->items[i]);
		for (char *rest = words; rest;) {
			const char *word = strsep(&rest, " \t\n");
			if (!*word)
				continue;
			if (expects_program && is_init_program(word))
				return true;
			expects_program = word[0] == '/' || text_among(word, STRINGS("-c", "exec"));
		}
	}
	return false;
}

static void set_init(json_t *config, const struct strings *argv)
{
	json_t *init = json_array();
	for (size_t i = 0; i < argv->count; i++)
		json_array_append_new(init, json_text(argv->items[i]));
	json_object_set_new(config, "init", init);
}

/* Returns whether `command` has become the init. */
static bool adopt_command(json_t *config, const json_t *command)
{
	scoped(strings) argv = { 0 };
	image_config_add_command(config, command, &argv);
	if (!runs_init(&argv))
		return false;
	set_init(config, &argv);
	return true;
}

static void adopt_image_command(json_t *config)
{
	scoped(strings) argv = { 0 };
	image_config_add_command(config, json_object_get(config, "entrypoint"), &argv);
	image_config_add_command(config, json_object_get(config, "cmd"), &argv);
	if (!runs_init(&argv))
		return;
	set_init(config, &argv);
	json_object_del(config, "entrypoint");
	json_object_del(config, "cmd");
}

/* A service that was the init keeps its ready check. */
static void adopt_services(json_t *config)
{
	json_t *services = json_object_get(config, "services");
	for (size_t i = json_array_size(services); i-- > 0;) {
		json_t *service = json_array_get(services, i);
		if (!adopt_command(config, json_object_get(service, "command")))
			continue;
		if (json_get_text(service, "ready"))
			json_object_set_new(service, "command", json_string(NO_COMMAND));
		else
			json_array_remove(services, i);
	}
}

static void set_requested_init(json_t *config, const char *path)
{
	scoped(strings) argv = { 0 };
	if (path[0])
		strings_add(&argv, "%s", path);
	set_init(config, &argv);
}

static void choose(struct build_request *request, json_t *config)
{
	adopt_image_command(config);
	adopt_services(config);
	json_auto_t *start = request->start_command ? json_text(request->start_command) : NULL;
	if (adopt_command(config, start))
		request->start_command = NULL;
	if (request->init)
		set_requested_init(config, request->init);
	/* A ready check alone waits for the init's services, not for the image's command. */
	bool has_init = json_array_size(json_object_get(config, "init"));
	if (has_init && request->ready_command && !request->start_command)
		request->start_command = NO_COMMAND;
}

struct init_layer {
	const json_t *config;
	const char *program; /* NULL unless it is a path that the image must have */
	bool lacks_program;
};

static int put_description(const json_t *config, const struct byte_sink *sink, struct error *err)
{
	scoped(strings) argv = { 0 }, variables = { 0 };
	image_config_add_command(config, json_object_get(config, "init"), &argv);
	json_add_variables(json_object_get(config, "env"), &variables);
	scoped(buffer) fields = { 0 };
	field_put_texts(&fields, AF_ARG, &argv);
	field_put_texts(&fields, AF_ENV, &variables);
	field_put_u64(&fields, AF_SHARED_ENV, variables.count);

	struct bytes rest = buffer_bytes(&fields);
	const struct byte_source contents = source_of_bytes(&rest);
	const struct tar_entry entry = { TAR_FILE, "." GUEST_INIT_FILE, .mode = 0600,
					 .size = rest.len };
	return tar_put(sink, &entry, &contents, err);
}

static int produce_layer(void *context, size_t index, const struct image_draft *draft,
			 struct error *err)
{
	struct init_layer *layer = context;
	if (layer->program) {
		struct imager_answer answer;
		if (draft->ask(draft, IMAGER_ASK_TYPE, layer->program, &answer, err) < 0)
			return -1;
		layer->lacks_program = !answer.is_found || !S_ISREG(answer.type);
	}
	if (layer->lacks_program)
		return error_set(err, ERR_INVALID, "the image has no init at %.200s",
				 layer->program);
	return put_description(layer->config, &draft->sink, err);
}

static int add_layer(struct build_job *job, struct image_state *state, struct init_layer *layer,
		     struct error *err)
{
	json_t *init = json_object_get(state->config, "init");
	const char *program = json_string_value(json_array_get(init, 0));
	layer->config = state->config;
	layer->program = text_after(program ?: "", "/") ? program : NULL;

	json_t *inputs = json_pack("[s o O O?]", "init", image_state_identity(state), init,
				   json_object_get(state->config, "env"));
	struct cache_entry image = build_cache_entry(job, inputs);
	enum cache_lookup lookup = build_cache_look_up(job, &image, err);
	if (lookup == CACHE_FAILED)
		return -1;
	const struct layer_feed layers = {
		.base = &state->files.image,
		.kind = LAYER_OF_COPIES,
		.end = 1,
		.produce = produce_layer,
		.context = layer,
	};
	if (lookup == CACHE_MISS && images_make(job->parts->images, &layers, &image, err) < 0)
		return -1;
	state->files = image;
	return 0;
}

static int add_systemd_if_present(struct build_job *job, struct image_state *state,
				  struct error *err)
{
	json_object_set_new(state->config, "init", json_pack("[s]", GUEST_SYSTEMD));
	struct init_layer layer = { 0 };
	if (add_layer(job, state, &layer, err) == 0)
		return 0;
	json_object_del(state->config, "init");
	return layer.lacks_program ? 0 : -1;
}

int init_settle(struct build_job *job, struct image_state *state, struct error *err)
{
	choose(&job->request, state->config);
	const json_t *init = json_object_get(state->config, "init");
	if (!init)
		return job->request.boots_systemd ? add_systemd_if_present(job, state, err) : 0;
	if (json_array_size(init))
		job_log_line(job, "its sandboxes boot an init");
	if (add_layer(job, state, &(struct init_layer){ 0 }, err) < 0)
		return -1;
	/* The empty description has replaced the base's. */
	if (!json_array_size(init))
		json_object_del(state->config, "init");
	return 0;
}
