#include "control/sandboxes/idle/idle_policy.h"

#include "base/clock.h"
#include "base/duration.h"
#include "base/text.h"
#include "schema/tables.h"

#define invalid(err, ...) error_field(err, "auto_lifecycle", "auto_lifecycle: " __VA_ARGS__)

const char *const idle_action_names[] = { "none", "pause", "suspend", "stop", "delete", NULL };
static const char *const clock_names[] = { "access_idle", "command_idle", "guest_activity", NULL };

// clang-format off
static const struct schema condition_schema = { TYPE_STRICT_OBJECT, "IdleCondition",
	"One clock of an idle policy.", FIELDS(
	{ "kind", CHOICE("inactivity", "guest_activity"),
	  "`guest_activity` for the clock of that name, and otherwise `inactivity`.",
	  REQUIRED | CHECK_NOTHING },
	{ "activity_source", CHOICE("access", "command"),
	  "`access` for `access_idle`, and `command` for `command_idle`.",
	  NULLABLE | CHECK_NOTHING },
	{ "max_guest_idle_extension", STRING,
	  "A duration that only `guest_activity` may have. It has no effect.",
	  NULLABLE | CHECK_NOTHING },
) };

const struct schema idle_policy_schema = { TYPE_STRICT_OBJECT, "AutoLifecycle",
	"An idle policy: what becomes of a sandbox that is not used, and what wakes it.",
	.blame = "auto_lifecycle", FIELDS(
	{ "wake", STRICT_OBJECT(
		{ "on", ARRAY_OF(CHOICE("access", "command")),
		  "The kinds of use that wake the sandbox.", NULLABLE },
	  ), "What wakes a paused or suspended sandbox.", NULLABLE },
	{ "condition_sets", STRICT_OBJECT(
		{ "access_idle", &condition_schema, "Counts the time since any use." },
		{ "command_idle", &condition_schema, "Counts the time since the last command." },
		{ "guest_activity", &condition_schema, "Counts as `access_idle` does." },
	  ), "The clocks that the stages refer to.", NULLABLE },
	{ "stages", ARRAY_OF(STRICT_OBJECT(
		{ "condition_set", CHOICE_AMONG(clock_names),
		  "The clock that this stage follows.", REQUIRED },
		{ "at", DURATION, "The idle time at which the stage is reached.", REQUIRED },
		{ "action", CHOICE_AMONG(idle_action_names),
		  "What the server then does.", REQUIRED },
	  ), LIMITS(0, IDLE_STAGES_MAX)),
	  "The stages. For one clock, `at` must rise and the action may not get milder.",
	    NULLABLE },
) };
// clang-format on

/* The schema has checked that the name is in the list. */
static int index_of(const char *const *names, const char *name)
{
	int index = 0;
	while (names[index + 1] && !text_equal(names[index], name))
		index++;
	return index;
}

static void read_wake(const json_t *sources, struct idle_policy *policy)
{
	for (size_t i = 0; i < json_array_size(sources); i++) {
		if (text_equal(json_string_value(json_array_get(sources, i)), "command"))
			policy->wakes_on_command = true;
		else
			policy->wakes_on_access = true;
	}
}

static bool condition_fits(enum idle_clock clock, const json_t *condition)
{
	const char *kind = json_get_text(condition, "kind");
	const char *source = json_get_text(condition, "activity_source");
	const char *extension = json_get_text(condition, "max_guest_idle_extension");
	if (clock != GUEST_ACTIVITY)
		return text_equal(kind, "inactivity") && !extension &&
		       text_equal(source, clock == ACCESS_IDLE ? "access" : "command");
	if (extension && !duration_parse(extension, &(int64_t){ 0 }))
		return false;
	return text_equal(kind, "guest_activity") && !source;
}

static int check_sets(const json_t *sets, struct error *err)
{
	for (enum idle_clock clock = 0; clock < IDLE_CLOCK_COUNT; clock++) {
		const json_t *condition = json_object_get(sets, clock_names[clock]);
		if (json_is_null(condition))
			return error_set(err, ERR_WRONG_SHAPE, "%s must be an object",
					 clock_names[clock]);
		if (condition && !condition_fits(clock, condition))
			return invalid(err, "the kind, activity_source or extension of %s is wrong",
				       clock_names[clock]);
	}
	return 0;
}

static int read_stage(const json_t *json, const json_t *sets, struct idle_policy *policy,
		      struct error *err)
{
	const char *set = json_get_text(json, "condition_set");
	if (!json_object_get(sets, set))
		return invalid(err, "%s is not in condition_sets", set);
	struct idle_stage stage = {
		.clock = (enum idle_clock)index_of(clock_names, set),
		.action = (enum idle_action)index_of(idle_action_names,
						     json_get_text(json, "action")),
	};
	duration_parse(json_get_text(json, "at"), &stage.after_ms);
	for (const struct idle_stage *earlier = policy->stages;
	     earlier < policy->stages + policy->stage_count; earlier++)
		if (earlier->clock == stage.clock &&
		    (earlier->after_ms >= stage.after_ms || earlier->action > stage.action))
			return invalid(err,
				       "within a set, at must rise and the action may not fall");
	policy->stages[policy->stage_count++] = stage;
	return 0;
}

int idle_policy_parse(const json_t *json, struct idle_policy *policy, struct error *err)
{
	*policy = (struct idle_policy){ 0 };
	if (schema_check(&idle_policy_schema, "auto_lifecycle", json ? json : json_null(), err) < 0)
		return -1;
	const json_t *sets = json_object_get(json, "condition_sets");
	const json_t *stages = json_object_get(json, "stages");
	if (check_sets(sets, err) < 0)
		return -1;
	read_wake(json_object_get(json_object_get(json, "wake"), "on"), policy);
	for (size_t i = 0; i < json_array_size(stages); i++)
		if (read_stage(json_array_get(stages, i), sets, policy, err) < 0)
			return -1;
	return 0;
}

json_t *idle_policy_of_timeout(const char *timeout, const char *action, struct error *err)
{
	int64_t ms;
	if (!timeout || !duration_parse(timeout, &ms) || ms % 1000) {
		error_field(err, "idle_timeout",
			    "the timeout must be whole seconds, such as 30s, 1.5m or 2h");
		return NULL;
	}
	if (action && !text_among(action, STRINGS("suspend", "delete"))) {
		error_set(err, ERR_WRONG_SHAPE, "idle_action must be suspend or delete");
		return NULL;
	}
	// clang-format off
	return json_pack("{s{s[ss]} s{s{ss ss}} s[{ss ss ss}]}",
		"wake", "on", "access", "command",
		"condition_sets", "access_idle", "kind", "inactivity", "activity_source", "access",
		"stages", "condition_set", "access_idle", "at", timeout, "action",
		  action ? action : "suspend");
	// clang-format on
}

json_t *idle_policy_default(void)
{
	return idle_policy_of_timeout("6h", NULL, &(struct error){ 0 });
}

const struct idle_stage *idle_policy_timeout(const struct idle_policy *policy)
{
	const struct idle_stage *stage = policy->stages;
	bool plain = policy->stage_count == 1 && stage->clock == ACCESS_IDLE &&
		     (stage->action == IDLE_SUSPEND || stage->action == IDLE_DELETE);
	return plain ? stage : NULL;
}
