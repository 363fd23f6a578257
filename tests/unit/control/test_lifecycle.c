#include "control/sandboxes/lifecycle.h"
#include "prng.h"
#include "unit.h"

static void each_verb_applies_in_its_states_only(void **state)
{
	static const enum sandbox_state at_rest[] = { SANDBOX_RUNNING, SANDBOX_PAUSED,
						      SANDBOX_SUSPENDED, SANDBOX_STOPPED,
						      SANDBOX_FAILED };
	static const char *const allowed[VERB_COUNT] = {
		[VERB_CREATE] = "-----",
		[VERB_DELETE] = "yyyyy",
		[VERB_PAUSE] = "y----",
		[VERB_RESUME] = "-y---",
		[VERB_SUSPEND] = "yy---",
		[VERB_RESTORE] = "--y--",
		[VERB_WAKE] = "-yy--",
		[VERB_STOP] = "yyy--",
		[VERB_KILL] = "yy---",
		[VERB_START] = "---yy",
		[VERB_UPDATE] = "yyyyy",
		[VERB_FORK] = "yyy--",
		[VERB_CHECKPOINT] = "yyy--",
		[VERB_SNAPSHOT] = "yyyyy",
		[VERB_ROLLBACK] = "yyyyy",
		[VERB_ENABLE_SNAPSHOTS] = "yyyyy",
		[VERB_DISABLE_SNAPSHOTS] = "yyyyy",
		[VERB_RESIZE] = "yyyyy",
		[VERB_MOUNT] = "yyyyy",
		[VERB_UNMOUNT] = "yyyyy",
		[VERB_MONITOR] = "yyyyy",
	};
	for (enum verb verb = 0; verb < VERB_COUNT; verb++)
		for (size_t i = 0; i < COUNT(at_rest); i++)
			if ((transition_for(verb, at_rest[i]) != NULL) != (allowed[verb][i] == 'y'))
				fail_msg("wrong answer for %s when %s", verb_names[verb],
					 sandbox_state_names[at_rest[i]]);
}

static void an_interrupted_verb_can_run_again(void **state)
{
	for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
		for (enum sandbox_state from = 0; from < SANDBOX_STATE_COUNT; from++) {
			const struct transition *first = transition_for(verb, from);
			if (first && (transition_for(verb, first->via) != first ||
				      first->to != verb_goal(verb)))
				fail_msg("%s cannot go on from %s", verb_names[verb],
					 sandbox_state_names[first->via]);
		}
	}
}

/* What a node would really have of a sandbox. */
struct model {
	enum sandbox_state state;
	bool has_memory, has_disk;
};

static void carry_out(const struct transition *step, struct model *model)
{
	bool wants_memory = step->verb == VERB_FORK || step->verb == VERB_CHECKPOINT;
	if (!verb_has_goal(step->verb)) {
		assert_true(!wants_memory || model->has_memory);
		return;
	}
	if (step->verb == VERB_CREATE || step->change == NODE_START) {
		assert_false(model->has_memory);
		assert_int_equal(model->has_disk, step->verb != VERB_CREATE);
		model->has_memory = model->has_disk = true;
	} else {
		assert_true(model->has_memory || step->change == NODE_DESTROY);
		model->has_disk = step->change != NODE_DESTROY;
		model->has_memory =
			model->has_disk && step->change != NODE_STOP && step->change != NODE_KILL;
	}
	model->state = step->to;
	assert_int_equal(model->has_disk, model->state != SANDBOX_DELETED);
	assert_int_equal(model->has_memory, model->has_disk && model->state != SANDBOX_STOPPED);
}

static void no_run_of_verbs_and_crashes_asks_a_node_for_what_it_lacks(void **state)
{
	unsigned verbs_seen = 0;
	for (uint64_t seed = 1; seed <= 2000; seed++) {
		uint64_t prng = seed;
		struct model model = { SANDBOX_CREATING };
		for (int turn = 0; turn < 100; turn++) {
			const struct transition *step =
				transition_for(prng_below(&prng, VERB_COUNT), model.state);
			unsigned fate = prng_below(&prng, 10);
			if (step && fate == 0 && verb_has_goal(step->verb) && model.has_disk)
				model.state = step->via; /* the server dies */
			else if (fate == 1 && model.has_memory)
				model = (struct model){ state_from_node(NODE_CRASHED),
							.has_disk = true };
			else if (step && (step->verb != VERB_DELETE || turn > 80))
				carry_out(step, &model);
			verbs_seen |= step ? 1U << step->verb : 0;
			assert_non_null(transition_for(VERB_DELETE, model.state));
		}
	}
	assert_int_equal(verbs_seen, (1U << VERB_COUNT) - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_verb_applies_in_its_states_only),
		cmocka_unit_test(an_interrupted_verb_can_run_again),
		cmocka_unit_test(no_run_of_verbs_and_crashes_asks_a_node_for_what_it_lacks),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
