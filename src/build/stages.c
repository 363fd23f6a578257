#include "build/stages.h"

#include <strings.h>

#include "base/alloc.h"
#include "build/cache.h"
#include "build/flatten.h"
#include "build/import.h"
#include "build/job_log.h"
#include "build/step.h"
#include "control/common/limits.h"
#include "control/templates/images.h"
#include "wire/agent_protocol.h"

#define STAGES_MAX 64 /* with the images that are copied from */

struct builder {
	struct build_job *job;
	json_t *globals; /* the arguments from before the first FROM */
	struct stage *stages;
	size_t count;
};

static void builder_clear(struct builder *builder)
{
	for (struct stage *stage = builder->stages; stage < builder->stages + builder->count;
	     stage++) {
		build_sandbox_clear(&stage->sandbox);
		image_state_clear(&stage->state);
		json_decref(stage->arguments);
	}
	free(builder->stages);
	json_decref(builder->globals);
}

int stage_open(struct build_job *job, struct stage *stage, struct error *err)
{
	if (stage->sandbox.spec)
		return 0;
	return job_open_sandbox(job, &stage->sandbox, &stage->state.files, err);
}

int step_change_files(struct step *step, json_t *inputs, int (*act)(void *context, struct error *),
		      void *context, struct error *err)
{
	struct build_job *job = step->job;
	struct stage *stage = step->stage;
	struct cache_entry result =
		build_cache_entry(job, json_pack("[o I i o]", image_state_identity(&stage->state),
						 (json_int_t)job->sandbox_spec.size.disk_mib,
						 (int)step->instruction->keyword, inputs));
	int cached = build_cache_look_up(job, &result, err);
	if (cached < 0 || (!cached && (stage_open(job, stage, err) < 0 || act(context, err) < 0 ||
				       build_sandbox_snapshot(&job->sandbox_spec, stage->sandbox.id,
							      false, &result, err) < 0)))
		return -1;
	if (cached)
		build_sandbox_clear(&stage->sandbox);
	stage->state.files = result;
	return 0;
}

int step_path(const struct step *step, const char *path, struct path *whole, struct error *err)
{
	const char *workdir = json_get_text(step->stage->state.config, "workdir");
	workdir = workdir ? workdir : step->instruction->home;
	auto_free char *joined = xformat("%s/%s", workdir && path[0] != '/' ? workdir : "", path);
	char tidy[TAR_NAME_MAX];
	if (!bundle_resolve(NULL, joined, tidy) || !text_print(whole->text, "/%s", tidy))
		return error_set(err, ERR_INVALID, "a path is too long");
	return 0;
}

/* `value` stays NULL if the word has no equals sign. */
static int read_pair(const struct expander *expander, const char *word, char **name, char **value,
		     struct error *err)
{
	const char *equals = strchr(word, '=');
	auto_free char *raw = xformat("%.*s", (int)strcspn(word, "="), word);
	*name = word_expand(raw, expander, err);
	*value = *name && equals ? word_expand(equals + 1, expander, err) : NULL;
	if (!*name || (equals && !*value))
		return -1;
	if (**name)
		return 0;
	return error_set(err, ERR_INVALID, "a variable has no name");
}

static int set_arguments(const struct builder *builder, const struct instruction *instruction,
			 const struct expander *expander, json_t *arguments, struct error *err)
{
	scoped(strings) words = { 0 };
	words_split(instruction->rest, expander->escape, &words);
	for (size_t i = 0; i < words.count; i++) {
		auto_free char *name = NULL, *usual = NULL;
		if (read_pair(expander, words.items[i], &name, &usual, err) < 0)
			return -1;
		const char *given = json_get_text(builder->job->request.arguments, name),
			   *value = given   ? given
				    : usual ? usual
					    : json_get_text(builder->globals, name);
		if (value)
			json_object_set_new(arguments, name, json_text(value));
	}
	return check_env(arguments, false, err);
}

static int set_env(struct step *step, struct error *err)
{
	const char *rest = step->instruction->rest;
	json_t *env = json_object_get(step->stage->state.config, "env");
	scoped(strings) words = { 0 };
	words_split(rest, step->expander.escape, &words);
	if (words.count > 1 && !strchr(words.items[0], '=')) { /* the old form: ENV NAME VALUE */
		auto_free char *first = xstrdup(words.items[0]);
		strings_clear(&words);
		rest += strlen(first);
		strings_add(&words, "%s=%s", first, rest + strspn(rest, " \t"));
	}
	for (size_t i = 0; i < words.count; i++) {
		auto_free char *name = NULL, *value = NULL;
		if (read_pair(&step->expander, words.items[i], &name, &value, err) < 0)
			return -1;
		if (!value)
			return error_set(err, ERR_INVALID, "%.100s has no value: write NAME=VALUE",
					 name);
		json_object_set_new(env, name, json_text(value));
		if (check_env(env, false, err) < 0)
			return -1;
	}
	return 0;
}

static int set_user(struct step *step, struct error *err)
{
	auto_free char *user = word_expand(step->instruction->rest, &step->expander, err);
	return user ? json_object_set_new(step->stage->state.config, "user", json_text(user)) : -1;
}

static int set_list(struct step *step, struct error *err)
{
	static const char *const keys[KEYWORD_COUNT] = { [KEYWORD_SHELL] = "shell",
							 [KEYWORD_CMD] = "cmd",
							 [KEYWORD_ENTRYPOINT] = "entrypoint",
							 [KEYWORD_SERVICES] = "services" };
	const struct instruction *instruction = step->instruction;
	json_t *config = step->stage->state.config;
	json_auto_t *list = instruction->list ? json_incref(instruction->list) : json_array(),
		    *text = json_text(instruction->rest);
	scoped(strings) argv = { 0 };
	if (!instruction->list)
		image_config_add_command(config, text, &argv);
	for (size_t i = 0; i < argv.count; i++)
		json_array_append_new(list, json_text(argv.items[i]));
	/* A new entry point does not take its base's arguments. */
	if (instruction->keyword == KEYWORD_ENTRYPOINT && !step->stage->has_own_cmd)
		json_object_del(config, "cmd");
	step->stage->has_own_cmd = step->stage->has_own_cmd || instruction->keyword == KEYWORD_CMD;
	return json_object_set(config, keys[instruction->keyword], list);
}

static int pass_over(struct step *step, struct error *err)
{
	job_log_line(step->job, "this has no effect on a sandbox");
	return 0;
}

static struct stage *find_stage(const struct builder *builder, const struct stage *before,
				const char *name, bool also_by_number)
{
	uint64_t number;
	if (also_by_number && text_to_u64(name, &number)) {
		if (number >= (uint64_t)(before - builder->stages))
			return NULL;
		return &builder->stages[number];
	}
	for (struct stage *stage = builder->stages; stage < before; stage++)
		if (*name && strcasecmp(stage->name, name) == 0)
			return stage;
	return NULL;
}

/* As a local image does for Docker, a template comes before a registry's image of that name. */
static int load_base(struct build_job *job, const char *name, bool only_template,
		     struct image_state *state, struct error *err)
{
	struct template_ref ref;
	if (text_equal(name, "scratch") && !only_template)
		return import_scratch(job, state, err);
	state->files.owner = job->record.owner;
	/* What everybody will use rests on nothing that an ordinary key can replace. */
	const struct caller *reader =
		job->request.is_shared ? &(struct caller){ "" } : &job->sandbox_spec.caller;
	if (template_ref_parse(name, &ref, err) == 0 &&
	    templates_hold_image(job->parts->templates, reader, &ref, &state->files, &state->config,
				 err) == 0)
		return 0;
	if (only_template || (err->kind != ERR_NOT_FOUND && err->kind != ERR_INVALID))
		return error_wrap(err, "%.200s", name);
	if (import_image(job, name, false, state, err) < 0)
		return error_wrap(err, "%.200s", name);
	return 0;
}

static struct stage *add_stage(struct builder *builder, struct error *err)
{
	if (builder->count < STAGES_MAX)
		return &builder->stages[builder->count++];
	error_set(err, ERR_INVALID, "a build may have %d stages", STAGES_MAX);
	return NULL;
}

/* What a FROM or a COPY --from names; NULL without an error for any other instruction. */
static int read_reference(const struct builder *builder, const struct instruction *instruction,
			  char **name, struct error *err)
{
	struct expander expander = { builder->globals, builder->job->plan.escape };
	scoped(strings) words = { 0 };
	words_split(instruction->keyword == KEYWORD_FROM ? instruction->rest : "", expander.escape,
		    &words);
	const char *raw = words.count ? words.items[0] : instruction_flag(instruction, "from");
	*name = raw ? word_expand(raw, &expander, err) : NULL;
	if (raw && !*name)
		return -1;
	if (raw && !**name)
		return error_set(err, ERR_INVALID, "the name of its image is empty");
	return 0;
}

static int find_source(struct builder *builder, struct step *step, struct error *err)
{
	auto_free char *name = NULL;
	if (read_reference(builder, step->instruction, &name, err) < 0)
		return -1;
	step->source = name ? find_stage(builder, step->stage, name, true) : NULL;
	if (!name || step->source)
		return 0;
	if (text_made_of(name, DIGITS, 1, SIZE_MAX) ||
	    find_stage(builder, builder->stages + builder->count, name, false))
		return error_set(err, ERR_INVALID, "%.100s is not an earlier stage", name);
	step->source = add_stage(builder, err);
	if (!step->source)
		return -1;
	return load_base(builder->job, name, false, &step->source->state, err);
}

static int begin_stage(struct builder *builder, struct stage *stage,
		       const struct instruction *instruction, struct error *err)
{
	const char *wish = instruction_flag(instruction, "platform");
	auto_free char *name = NULL,
		       *platform = word_expand(
			       wish ? wish : "linux/amd64",
			       &(struct expander){ builder->globals, builder->job->plan.escape },
			       err);
	if (!platform || read_reference(builder, instruction, &name, err) < 0)
		return -1;
	if (!text_after(platform, "linux/amd64") &&
	    !text_among(platform, STRINGS("", "amd64", "linux/x86_64")))
		return error_set(err, ERR_INVALID, "sandboxes are linux/amd64, not %.40s",
				 platform);
	const struct stage *base = find_stage(builder, stage, name, false);
	stage->arguments = base ? json_copy(base->arguments) : json_object();
	if (base)
		stage->state = (struct image_state){ base->state.files,
						     json_deep_copy(base->state.config) };
	else if (load_base(builder->job, name, instruction_flag(instruction, "template"),
			   &stage->state, err) < 0)
		return -1;
	if (instruction_flag(instruction, "without-workdir"))
		json_object_del(stage->state.config, "workdir");
	if (!json_object_get(stage->state.config, "env"))
		json_object_set_new(stage->state.config, "env", json_object());
	return 0;
}

static int carry_out(struct builder *builder, struct stage *stage,
		     const struct instruction *instruction, struct error *err)
{
	static int (*const doers[KEYWORD_COUNT])(struct step *, struct error *) = {
		[KEYWORD_RUN] = step_run,        [KEYWORD_COPY] = step_copy,
		[KEYWORD_ADD] = step_copy,       [KEYWORD_WORKDIR] = step_workdir,
		[KEYWORD_ENV] = set_env,         [KEYWORD_USER] = set_user,
		[KEYWORD_SHELL] = set_list,      [KEYWORD_CMD] = set_list,
		[KEYWORD_ENTRYPOINT] = set_list, [KEYWORD_SERVICES] = set_list,
		[KEYWORD_IGNORED] = pass_over,
	};
	job_log_line(builder->job, "%s: %s", instruction->place, instruction->shown);
	builder->job->request.ignores_cache |= instruction->ends_caching;
	if (fiber_check_interrupt(err) < 0)
		return -1;
	if (instruction->keyword == KEYWORD_FROM)
		return begin_stage(builder, stage, instruction, err);
	json_auto_t *variables =
		json_pack("{ss ss*}", "PATH", GUEST_PATH, "HOME",
			  instruction->keyword == KEYWORD_ENV ? instruction->home : NULL);
	json_object_update(variables, stage->arguments);
	json_object_update(variables, json_object_get(stage->state.config, "env"));
	struct step step = { builder->job, instruction, stage,
			     .expander = { variables, builder->job->plan.escape } };
	if (instruction->keyword == KEYWORD_ARG)
		return set_arguments(builder, instruction, &step.expander, stage->arguments, err);
	if (find_source(builder, &step, err) < 0 || doers[instruction->keyword](&step, err) < 0)
		return -1;
	return image_config_check(stage->state.config, err);
}

static int name_stage(struct builder *builder, struct stage *stage, const struct instruction *from,
		      struct error *err)
{
	scoped(strings) words = { 0 };
	words_split(from->rest, builder->job->plan.escape, &words);
	if (words.count == 1)
		return 0;
	if (words.count != 3 || strcasecmp(words.items[1], "as") != 0 ||
	    !text_copy(stage->name, words.items[2]))
		return error_set(err, ERR_INVALID, "write FROM IMAGE, or FROM IMAGE AS NAME");
	if (find_stage(builder, stage, stage->name, false))
		return error_set(err, ERR_INVALID, "two stages are named %s", stage->name);
	return 0;
}

static int lay_out(struct builder *builder, struct error *err)
{
	const struct plan *plan = &builder->job->plan;
	struct stage *stage = NULL;
	for (size_t i = 0; i < plan->count; i++) {
		const struct instruction *instruction = &plan->instructions[i];
		bool begins = instruction->keyword == KEYWORD_FROM;
		stage = begins ? add_stage(builder, err) : stage;
		if (begins ? !stage || name_stage(builder, stage, instruction, err) < 0
			   : !stage && set_arguments(
					       builder, instruction,
					       &(struct expander){ builder->globals, plan->escape },
					       builder->globals, err) < 0)
			return error_wrap(err, "%s", instruction->place);
		if (stage) {
			stage->first = begins ? i : stage->first;
			stage->end = i + 1;
		}
	}
	return 0;
}

static int mark_needed(struct builder *builder, struct stage *target, struct error *err)
{
	target->is_needed = true;
	for (struct stage *stage = target; stage > builder->stages; stage--) {
		for (size_t i = stage->first; stage->is_needed && i < stage->end; i++) {
			const struct instruction *instruction = &builder->job->plan.instructions[i];
			auto_free char *name = NULL;
			if (read_reference(builder, instruction, &name, err) < 0)
				return error_wrap(err, "%s", instruction->place);
			struct stage *needed =
				name ? find_stage(builder, stage, name,
						  instruction->keyword != KEYWORD_FROM)
				     : NULL;
			if (needed)
				needed->is_needed = true;
		}
	}
	return 0;
}

/* A stage's own sandbox stays for the next, which is likely to copy from it. */
static int build_stage(struct builder *builder, struct stage *stage, struct error *err)
{
	for (size_t i = stage->first; i < stage->end; i++) {
		const struct instruction *instruction = &builder->job->plan.instructions[i];
		if (carry_out(builder, stage, instruction, err) == 0)
			continue;
		if (instruction->failure)
			error_prefix(err, "%s", instruction->failure);
		return error_wrap(err, "%s", instruction->place);
	}
	for (struct stage *other = builder->stages; other < builder->stages + builder->count;
	     other++)
		if (other != stage)
			build_sandbox_clear(&other->sandbox);
	return 0;
}

int stages_build(struct build_job *job, struct image_state *state, struct error *err)
{
	scoped(builder) builder = {
		job,
		json_pack("{ss ss ss ss ss ss}", "TARGETPLATFORM", "linux/amd64", "TARGETOS",
			  "linux", "TARGETARCH", "amd64", "BUILDPLATFORM", "linux/amd64", "BUILDOS",
			  "linux", "BUILDARCH", "amd64"),
		xzalloc(STAGES_MAX * sizeof(*builder.stages)),
	};
	if (lay_out(&builder, err) < 0)
		return -1;
	struct stage *end = builder.stages + builder.count,
		     *target = job->request.target
				       ? find_stage(&builder, end, job->request.target, false)
				       : end - 1;
	if (!target)
		return error_set(err, ERR_INVALID, "there is no stage %.100s", job->request.target);
	if (mark_needed(&builder, target, err) < 0)
		return -1;
	for (struct stage *stage = builder.stages; stage <= target; stage++)
		if (stage->is_needed && build_stage(&builder, stage, err) < 0)
			return -1;
	*state = (struct image_state){ target->state.files, take(target->state.config) };
	return flatten_stage(job, &target->sandbox, state, err);
}
