#include "build/syntax/plan.h"

#include "base/alloc.h"
#include "build/sources/bundle.h"
#include "control/common/limits.h"

void plan_clear(struct plan *plan)
{
	for (size_t i = 0; i < plan->count; i++) {
		struct instruction *instruction = &plan->instructions[i];
		free(instruction->shown);
		free(instruction->rest);
		free(instruction->home);
		free(instruction->failure);
		bundle_free(instruction->context);
		json_decref(instruction->flags);
		json_decref(instruction->list);
		json_decref(instruction->heredocs);
	}
	free(plan->instructions);
	*plan = (struct plan){ 0 };
}

struct instruction *plan_add(struct plan *plan, enum keyword keyword, const char *unit,
			     size_t number, struct error *err)
{
	if (plan->count == INSTRUCTIONS_MAX) {
		error_set(err, ERR_INVALID, "a build may have %d instructions", INSTRUCTIONS_MAX);
		return NULL;
	}
	plan->instructions =
		xrealloc(plan->instructions, (plan->count + 1) * sizeof(*plan->instructions));
	struct instruction *instruction = &plan->instructions[plan->count++];
	*instruction =
		(struct instruction){ keyword, .flags = json_object(), .heredocs = json_array() };
	text_print(instruction->place, "%s %zu", unit, number);
	return instruction;
}

void instruction_set_flag(struct instruction *instruction, const char *name, const char *value)
{
	json_object_set_new(instruction->flags, name, json_pack("[s]", value));
}

const char *instruction_flag(const struct instruction *instruction, const char *name)
{
	const json_t *values = json_object_get(instruction->flags, name);
	return json_string_value(json_array_get(values, json_array_size(values) - 1));
}

static int check_service(const json_t *service, struct error *err)
{
	const json_t *command = json_object_get(service, "command");
	const char *text;
	json_t *env = NULL;
	if (!json_is_object(service))
		return error_set(err, ERR_WRONG_SHAPE, "a service must be an object");
	const char *const *members = STRINGS("name", "command", "ready", "env", "cwd", "user");
	if (members_known(service, members, err) < 0 ||
	    member_text(service, "name", &text, err) < 0 ||
	    member_text(service, "ready", &text, err) < 0 ||
	    member_text(service, "cwd", &text, err) < 0 ||
	    member_text(service, "user", &text, err) < 0 ||
	    member_of_type(service, "env", JSON_OBJECT, &env, err) < 0 ||
	    check_env(env, false, err) < 0)
		return -1;
	if (!command || json_is_string(command))
		return 0;
	return check_argv(command, err);
}

int plan_check_services(const json_t *services, struct error *err)
{
	if (json_array_size(services) > SERVICES_MAX)
		return error_field(err, "services", "a template may start %d services",
				   SERVICES_MAX);
	for (size_t i = 0; i < json_array_size(services); i++)
		if (check_service(json_array_get(services, i), err) < 0)
			return error_wrap(err, "service %zu", i + 1);
	return 0;
}
