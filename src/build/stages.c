#include "build/stages.h"

#include <strings.h>

#include "base/alloc.h"
#include "build/flatten.h"
#include "build/import.h"
#include "build/job_log.h"
#include "build/steps/copy.h"
#include "build/steps/run.h"
#include "build/steps/settings.h"
#include "build/steps/step.h"
#include "build/syntax/dockerfile.h"
#include "build/syntax/references.h"
#include "control/templates/images.h"
#include "wire/agent_protocol.h"

#define STAGES_MAX 256 /* with the images that are copied from */

struct builder {
	struct build_job *job;
	json_t *globals; /* the arguments from before the first FROM */
	struct stage *stages;
	size_t count;
	const struct stage *target;
};

/* A stage loses nothing by this, since each of its steps has ended with a snapshot. */
static bool close_idle_sandboxes(void *context)
{
	struct builder *builder = context;
	bool was_any_open = false;
	for (size_t i = 0; i < builder->count; i++) {
		struct build_sandbox *sandbox = &builder->stages[i].sandbox;
		if (!sandbox->spec || sandbox == builder->job->stages.busy)
			continue;
		build_sandbox_clear(sandbox);
		was_any_open = true;
	}
	return was_any_open;
}

static void builder_clear(struct builder *builder)
{
	builder->job->stages = (struct open_stages){ 0 };
	for (size_t i = 0; i < builder->count; i++) {
		struct stage *stage = &builder->stages[i];
		build_sandbox_clear(&stage->sandbox);
		image_state_clear(&stage->state);
		json_decref(stage->arguments);
		plan_clear(&stage->triggers);
	}
	free(builder->stages);
	json_decref(builder->globals);
}

/* The names of images and stages see only the arguments from before the first FROM. */
static struct expander global_expander(const struct builder *builder)
{
	return (struct expander){ builder->globals, builder->job->plan.escape };
}

static int step_ignore(struct build_step *step, struct error *err)
{
	job_log_line(step->job, "this has no effect on a sandbox");
	return 0;
}

/* Looks among the stages that come before `before`. */
static struct stage *find_stage(const struct builder *builder, const struct stage *before,
				const char *name, bool allows_number)
{
	uint64_t number;
	if (allows_number && text_to_u64(name, &number)) {
		if (number >= (uint64_t)(before - builder->stages))
			return NULL;
		return &builder->stages[number];
	}
	for (struct stage *stage = builder->stages; stage < before; stage++)
		if (*name && strcasecmp(stage->name, name) == 0)
			return stage;
	return NULL;
}

static int load_template(struct build_job *job, const char *name, struct image_state *state,
			 struct error *err)
{
	/* A shared template may rest only on shared ones, which no ordinary key can replace. */
	const struct caller nobody = { "" };
	const struct caller *reader = job->request.is_shared ? &nobody : &job->sandbox_spec.caller;
	struct template_ref ref;
	state->files.owner = job->record.owner;
	if (template_ref_parse(name, &ref, err) < 0)
		return -1;
	return templates_hold_image(job->parts->templates, reader, &ref, &state->files,
				    &state->config, err);
}

/* A template comes before a registry's image of the same name, as a local image does for Docker. */
static int load_base(struct build_job *job, const char *name, bool only_template,
		     struct image_state *state, struct error *err)
{
	if (text_equal(name, "scratch") && !only_template)
		return import_scratch(job, state, err);
	if (load_template(job, name, state, err) == 0)
		return 0;
	bool is_no_template = err->kind == ERR_NOT_FOUND || err->kind == ERR_INVALID;
	if (only_template || !is_no_template)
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

static int build_with_dependencies(struct builder *builder, struct stage *last, struct error *err);

/* An image that a step takes files from becomes a stage without instructions. */
static struct stage *resolve_reference(struct builder *builder, const struct stage *user,
				       const char *name, struct error *err)
{
	struct stage *stage = find_stage(builder, user, name, true);
	/* Only a trigger can name a stage that was not known to be needed. */
	if (stage && !stage->is_built && build_with_dependencies(builder, stage, err) < 0)
		return NULL;
	if (stage)
		return stage;
	if (text_made_of(name, DIGITS, 1, SIZE_MAX) ||
	    find_stage(builder, builder->stages + builder->count, name, false)) {
		error_set(err, ERR_INVALID, "%.100s is not an earlier stage", name);
		return NULL;
	}
	stage = add_stage(builder, err);
	if (!stage || load_base(builder->job, name, false, &stage->state, err) < 0)
		return NULL;
	return stage;
}

static bool uses_stage(const struct build_step *step, const struct stage *stage)
{
	FOREACH(mounted, step->mounted_stages)
		if (*mounted == stage)
			return true;
	return stage == step->stage || stage == step->from_stage;
}

static int resolve_references(struct builder *builder, struct build_step *step, struct error *err)
{
	scoped(strings) names = { 0 };
	struct expander expander = global_expander(builder);
	if (references_read(step->instruction, &expander, &names, err) < 0)
		return -1;
	bool is_run = step->instruction->keyword == KEYWORD_RUN;
	struct stage **stages = is_run ? step->mounted_stages : &step->from_stage;
	bool has_any = false;
	for (size_t i = 0; i < names.count; i++) {
		if (!*names.items[i])
			continue;
		stages[i] = resolve_reference(builder, step->stage, names.items[i], err);
		if (!stages[i])
			return -1;
		has_any = true;
	}
	/* Otherwise a stage that gathers files from many others would have a sandbox on each. */
	for (size_t i = 0; has_any && i < builder->count; i++)
		if (!uses_stage(step, &builder->stages[i]))
			build_sandbox_clear(&builder->stages[i].sandbox);
	return 0;
}

static int inherit_base(struct builder *builder, struct stage *stage, const char *name,
			bool only_template, struct error *err)
{
	const struct stage *base = find_stage(builder, stage, name, false);
	if (!base) {
		stage->arguments = json_object();
		return load_base(builder->job, name, only_template, &stage->state, err);
	}
	stage->arguments = json_copy(base->arguments);
	stage->state =
		(struct image_state){ base->state.files, json_deep_copy(base->state.config) };
	return 0;
}

static int begin_stage(struct builder *builder, struct stage *stage, const struct instruction *from,
		       struct error *err)
{
	struct expander expander = global_expander(builder);
	const char *flag = instruction_flag(from, "platform");
	auto_free char *platform = word_expand(flag ? flag : "linux/amd64", &expander, err);
	scoped(strings) names = { 0 };
	if (!platform || references_read(from, &expander, &names, err) < 0)
		return -1;
	if (!text_after(platform, "linux/amd64") &&
	    !text_among(platform, STRINGS("", "amd64", "linux", "linux/x86_64")))
		return error_set(err, ERR_INVALID, "sandboxes are linux/amd64, not %.40s",
				 platform);

	bool only_template = instruction_flag(from, "template") != NULL;
	if (inherit_base(builder, stage, names.items[0], only_template, err) < 0)
		return -1;
	json_t *config = stage->state.config;
	if (instruction_flag(from, "without-workdir"))
		json_object_del(config, "workdir");
	if (!json_object_get(config, "env"))
		json_object_set_new(config, "env", json_object());
	/* Triggers run once, and are not passed on. */
	json_auto_t *triggers = json_incref(json_object_get(config, "onbuild"));
	json_object_del(config, "onbuild");
	if (!builder->job->plan.runs_triggers)
		return 0;
	return dockerfile_parse_triggers(triggers, &stage->triggers, err);
}

/* The variables that an instruction sees. As in Docker, ENV wins over ARG. */
static json_t *variables_for(const struct stage *stage, const struct instruction *instruction)
{
	const char *home = instruction->keyword == KEYWORD_ENV ? instruction->home : NULL;
	json_t *variables = json_pack("{ss ss*}", "PATH", GUEST_PATH, "HOME", home);
	json_object_update(variables, stage->arguments);
	json_object_update(variables, json_object_get(stage->state.config, "env"));
	return variables;
}

/* A stage's instructions are its FROM, its base's triggers, and then its own. NULL at the end. */
static const struct instruction *instruction_at(const struct builder *builder,
						const struct stage *stage, size_t position)
{
	if (position >= 1 && position <= stage->triggers.count)
		return &stage->triggers.instructions[position - 1];
	size_t index = stage->first + (position ? position - stage->triggers.count : 0);
	return index < stage->end ? &builder->job->plan.instructions[index] : NULL;
}

static bool is_after_commands(const struct builder *builder, const struct stage *stage,
			      size_t position)
{
	const struct instruction *instruction;
	while ((instruction = instruction_at(builder, stage, position++)))
		if (instruction->keyword == KEYWORD_RUN)
			return false;
	return stage == builder->target;
}

static int run_instruction(struct builder *builder, struct stage *stage, size_t position,
			   struct error *err)
{
	static int (*const handlers[KEYWORD_COUNT])(struct build_step *, struct error *) = {
		[KEYWORD_RUN] = step_run,
		[KEYWORD_COPY] = step_copy,
		[KEYWORD_ADD] = step_copy,
		[KEYWORD_WORKDIR] = step_workdir,
		[KEYWORD_ENV] = step_env,
		[KEYWORD_USER] = step_user,
		[KEYWORD_SHELL] = step_set_list,
		[KEYWORD_CMD] = step_set_list,
		[KEYWORD_ENTRYPOINT] = step_set_list,
		[KEYWORD_SERVICES] = step_set_list,
		[KEYWORD_IGNORED] = step_ignore,
		[KEYWORD_ONBUILD] = step_onbuild,
	};
	struct build_job *job = builder->job;
	const struct instruction *instruction = instruction_at(builder, stage, position);
	job_log_line(job, "%s: %s", instruction->place, instruction->shown);
	if (instruction->ends_caching)
		job->request.ignores_cache = true;
	if (fiber_check_interrupt(err) < 0)
		return -1;
	if (instruction->keyword == KEYWORD_FROM)
		return begin_stage(builder, stage, instruction, err);

	json_auto_t *variables = variables_for(stage, instruction);
	struct build_step step = { job, instruction, stage,
				   .expander = { variables, job->plan.escape } };
	step.is_after_commands = is_after_commands(builder, stage, position);
	if (instruction->keyword == KEYWORD_ARG)
		return declare_arguments(job, instruction, &step.expander, builder->globals,
					 stage->arguments, err);
	if (resolve_references(builder, &step, err) < 0 ||
	    handlers[instruction->keyword](&step, err) < 0)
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

/* A FROM begins a stage, an ARG before the first FROM is global, and any other instruction joins
 * the latest stage. */
static int assign_to_stage(struct builder *builder, size_t index, struct error *err)
{
	const struct instruction *instruction = &builder->job->plan.instructions[index];
	if (instruction->keyword == KEYWORD_FROM) {
		struct stage *stage = add_stage(builder, err);
		if (!stage || name_stage(builder, stage, instruction, err) < 0)
			return -1;
		stage->first = index;
	}
	if (!builder->count) {
		struct expander expander = global_expander(builder);
		return declare_arguments(builder->job, instruction, &expander, builder->globals,
					 builder->globals, err);
	}
	builder->stages[builder->count - 1].end = index + 1;
	return 0;
}

static int split_into_stages(struct builder *builder, struct error *err)
{
	const struct plan *plan = &builder->job->plan;
	for (size_t i = 0; i < plan->count; i++)
		if (assign_to_stage(builder, i, err) < 0)
			return error_wrap(err, "%s", plan->instructions[i].place);
	return 0;
}

static int mark_dependencies(struct builder *builder, const struct stage *stage, struct error *err)
{
	struct expander expander = global_expander(builder);
	for (size_t i = stage->first; i < stage->end; i++) {
		const struct instruction *instruction = &builder->job->plan.instructions[i];
		scoped(strings) names = { 0 };
		if (references_read(instruction, &expander, &names, err) < 0)
			return error_wrap(err, "%s", instruction->place);
		bool allows_number = instruction->keyword != KEYWORD_FROM;
		for (size_t n = 0; n < names.count; n++) {
			struct stage *needed =
				find_stage(builder, stage, names.items[n], allows_number);
			if (needed)
				needed->is_needed = true;
		}
	}
	return 0;
}

/* A stage depends only on earlier ones, so one pass backwards finds them all. */
static int mark_needed(struct builder *builder, struct stage *target, struct error *err)
{
	target->is_needed = true;
	for (struct stage *stage = target; stage > builder->stages; stage--)
		if (stage->is_needed && mark_dependencies(builder, stage, err) < 0)
			return -1;
	return 0;
}

/* Afterwards only this stage's sandbox stays open, since the next stage is likely to copy from it.
 */
static int build_stage(struct builder *builder, struct stage *stage, struct error *err)
{
	const struct instruction *instruction;
	for (size_t i = 0; (instruction = instruction_at(builder, stage, i)); i++) {
		if (run_instruction(builder, stage, i, err) == 0)
			continue;
		if (instruction->failure)
			error_prefix(err, "%s", instruction->failure);
		return error_wrap(err, "%s", instruction->place);
	}
	for (size_t i = 0; i < builder->count; i++)
		if (&builder->stages[i] != stage)
			build_sandbox_clear(&builder->stages[i].sandbox);
	stage->is_built = true;
	return 0;
}

static int build_with_dependencies(struct builder *builder, struct stage *last, struct error *err)
{
	if (mark_needed(builder, last, err) < 0)
		return -1;
	for (struct stage *stage = builder->stages; stage <= last; stage++)
		if (stage->is_needed && !stage->is_built && build_stage(builder, stage, err) < 0)
			return -1;
	return 0;
}

static json_t *platform_arguments(void)
{
	static const char *const parts[][2] = {
		{ "PLATFORM", "linux/amd64" }, { "OS", "linux" }, { "OSVERSION", "" },
		{ "ARCH", "amd64" },           { "VARIANT", "" },
	};
	json_t *arguments = json_object();
	FOREACH(part, parts) {
		json_t *value = json_string((*part)[1]);
		json_object_set(arguments, path_of("BUILD%s", (*part)[0]).text, value);
		json_object_set_new(arguments, path_of("TARGET%s", (*part)[0]).text, value);
	}
	return arguments;
}

int stages_build(struct build_job *job, struct image_state *state, struct error *err)
{
	scoped(builder) builder = {
		job,
		platform_arguments(),
		xzalloc(STAGES_MAX * sizeof(*builder.stages)),
	};
	job->stages = (struct open_stages){ NULL, close_idle_sandboxes, &builder };
	if (split_into_stages(&builder, err) < 0)
		return -1;
	struct stage *end = builder.stages + builder.count;
	struct stage *target = end - 1;
	if (job->request.target)
		target = find_stage(&builder, end, job->request.target, false);
	if (!target)
		return error_set(err, ERR_INVALID, "there is no stage %.100s", job->request.target);
	builder.target = target;
	if (build_with_dependencies(&builder, target, err) < 0)
		return -1;
	*state = (struct image_state){ target->state.files, take(target->state.config) };
	return flatten_stage(job, &target->sandbox, state, err);
}
