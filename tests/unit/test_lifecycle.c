#include "control/lifecycle.h"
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_verb_applies_in_its_states_only),
		cmocka_unit_test(an_interrupted_verb_can_run_again),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
