#include "control/sandboxes/idle_policy.h"

#include "base/clock.h"
#include "base/duration.h"
#include "base/text.h"

#define invalid(err, ...) error_field(err, "auto_lifecycle", "auto_lifecycle: " __VA_ARGS__)

const char *const idle_action_names[] = { "none", "pause", "suspend", "stop", "delete", NULL };
static const char *const clock_names[] = { "access_idle", "command_idle", "guest_activity", NULL };

static int index_of(const char *const *names, const char *name)
{
	for (int i = 0; names[i]; i++)
		if (text_equal(names[i], name))
			return i;
	return -1;
}

static int read_wake(const json_t *wake, struct idle_policy *policy, struct error *err)
{
	json_t *sources = NULL;
	if ((wake && members_known(wake, STRINGS("on"), err) < 0) ||
	    member_of_type(wake, "on", JSON_ARRAY, &sources, err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(sources); i++) {
		int source = index_of(STRINGS("access", "command"),
				      json_string_value(json_array_get(sources, i)));
		if (source < 0)
			return error_set(err, ERR_WRONG_SHAPE,
					 "wake.on may hold access and command");
		*(source ? &policy->wakes_on_command : &policy->wakes_on_access) = true;
	}
	return 0;
}

static int check_sets(const json_t *sets, struct error *err)
{
	static const char *const sources[IDLE_CLOCK_COUNT] = { "access", "command", NULL };
	if (sets && members_known(sets, clock_names, err) < 0)
		return -1;
	for (enum idle_clock clock = 0; clock < IDLE_CLOCK_COUNT; clock++) {
		const json_t *set = json_object_get(sets, clock_names[clock]);
		if (!set)
			continue;
		if (members_known(set,
				  STRINGS("kind", "activity_source", "max_guest_idle_extension"),
				  err) < 0)
			return -1;
		const char *source = json_get_text(set, "activity_source"),
			   *extension = json_get_text(set, "max_guest_idle_extension");
		if (!text_equal(json_get_text(set, "kind"),
				sources[clock] ? "inactivity" : "guest_activity") ||
		    (sources[clock] ? !text_equal(source, sources[clock]) || extension
				    : source != NULL) ||
		    (extension && !duration_parse(extension, &(int64_t){ 0 })))
			return invalid(err, "the kind, activity_source or extension of %s is wrong",
				       clock_names[clock]);
	}
	return 0;
}

static int read_stage(const json_t *json, const json_t *sets, struct idle_policy *policy,
		      struct error *err)
{
	if (members_known(json, STRINGS("condition_set", "at", "action"), err) < 0)
		return -1;
	const char *set = json_get_text(json, "condition_set"), *at = json_get_text(json, "at");
	int clock = index_of(clock_names, set),
	    action = index_of(idle_action_names, json_get_text(json, "action"));
	if (clock < 0 || action < 0 || !at)
		return error_set(err, ERR_WRONG_SHAPE,
				 "a stage has a condition_set, an at, and the action none, pause, "
				 "suspend, stop or delete");
	struct idle_stage stage = { (enum idle_clock)clock, 0, (enum idle_action)action };
	if (!json_object_get(sets, set))
		return invalid(err, "%s is not in condition_sets", set);
	if (!duration_parse(at, &stage.after_ms))
		return invalid(err, "at must be a duration, such as 30s or 2h");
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
	json_t *wake = NULL, *sets = NULL, *stages = NULL;
	*policy = (struct idle_policy){ 0 };
	if (members_known(json, STRINGS("wake", "condition_sets", "stages"), err) < 0 ||
	    member_of_type(json, "wake", JSON_OBJECT, &wake, err) < 0 ||
	    member_of_type(json, "condition_sets", JSON_OBJECT, &sets, err) < 0 ||
	    member_of_type(json, "stages", JSON_ARRAY, &stages, err) < 0 ||
	    read_wake(wake, policy, err) < 0 || check_sets(sets, err) < 0)
		return -1;
	if (json_array_size(stages) > COUNT(policy->stages))
		return invalid(err, "there are over %zu stages", COUNT(policy->stages));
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
		"stages", "condition_set", "access_idle", "at", timeout, "action", action ? action : "suspend");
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
