#include "control/sandboxes/lifecycle.h"

#define IN(state) (1U << SANDBOX_##state)
#define ANY_STATE (~0U)
#define WITH_MEMORY (IN(RUNNING) | IN(PAUSED) | IN(SUSPENDED))
#define WITH_DISK (WITH_MEMORY | IN(STOPPED) | IN(FAILED))
#define AS_IT_WAS SANDBOX_STATE_COUNT

// clang-format off
static const struct transition transitions[] = {
	{ VERB_CREATE,  0,                                        SANDBOX_CREATING,   SANDBOX_RUNNING },
	{ VERB_PAUSE,   IN(RUNNING),                              SANDBOX_PAUSING,    SANDBOX_PAUSED,    NODE_PAUSE },
	{ VERB_RESUME,  IN(PAUSED),                               SANDBOX_RESUMING,   SANDBOX_RUNNING,   NODE_WAKE },
	{ VERB_SUSPEND, IN(RUNNING) | IN(PAUSED),                 SANDBOX_SUSPENDING, SANDBOX_SUSPENDED, NODE_SUSPEND },
	{ VERB_RESTORE, IN(SUSPENDED),                            SANDBOX_RESTORING,  SANDBOX_RUNNING,   NODE_WAKE },
	{ VERB_WAKE,    IN(PAUSED),                               SANDBOX_RESUMING,   SANDBOX_RUNNING,   NODE_WAKE },
	{ VERB_WAKE,    IN(SUSPENDED),                            SANDBOX_RESTORING,  SANDBOX_RUNNING,   NODE_WAKE },
	{ VERB_STOP,    IN(RUNNING) | IN(PAUSED) | IN(SUSPENDED), SANDBOX_STOPPING,   SANDBOX_STOPPED,   NODE_STOP },
	{ VERB_KILL,    IN(RUNNING) | IN(PAUSED),                 SANDBOX_STOPPING,   SANDBOX_STOPPED,   NODE_KILL },
	{ VERB_START,   IN(STOPPED) | IN(FAILED),                 SANDBOX_STARTING,   SANDBOX_RUNNING,   NODE_START },
	{ VERB_DELETE,  ANY_STATE,                                SANDBOX_DELETING,   SANDBOX_DELETED,   NODE_DESTROY },

	{ VERB_FORK,              WITH_MEMORY, AS_IT_WAS, AS_IT_WAS },
	{ VERB_CHECKPOINT,        WITH_MEMORY, AS_IT_WAS, AS_IT_WAS },
	{ VERB_SNAPSHOT,          WITH_DISK,   AS_IT_WAS, AS_IT_WAS },
	{ VERB_ROLLBACK,          WITH_DISK,   AS_IT_WAS, AS_IT_WAS }, /* or as its snapshot has it */
	{ VERB_UPDATE,            ANY_STATE,   AS_IT_WAS, AS_IT_WAS },
	{ VERB_RESIZE,            ANY_STATE,   AS_IT_WAS, AS_IT_WAS },
	{ VERB_MOUNT,             ANY_STATE,   AS_IT_WAS, AS_IT_WAS },
	{ VERB_UNMOUNT,           ANY_STATE,   AS_IT_WAS, AS_IT_WAS },
	{ VERB_ENABLE_SNAPSHOTS,  ANY_STATE,   AS_IT_WAS, AS_IT_WAS },
	{ VERB_DISABLE_SNAPSHOTS, ANY_STATE,   AS_IT_WAS, AS_IT_WAS },
	{ VERB_MONITOR,           ANY_STATE,   AS_IT_WAS, AS_IT_WAS },
};
// clang-format on

const struct transition *transition_for(enum verb verb, enum sandbox_state state)
{
	FOREACH(transition, transitions)
		if (transition->verb == verb &&
		    (transition->from & 1U << state || transition->via == state))
			return transition;
	return NULL;
}

enum sandbox_state verb_goal(enum verb verb)
{
	const struct transition *transition = transitions;
	while (transition->verb != verb)
		transition++;
	return transition->to;
}

bool verb_has_goal(enum verb verb)
{
	return verb_goal(verb) != AS_IT_WAS;
}

bool state_is_coming_up(enum sandbox_state state)
{
	return state == SANDBOX_CREATING || state == SANDBOX_STARTING ||
	       state == SANDBOX_RESUMING || state == SANDBOX_RESTORING;
}

bool state_is_in_memory(enum sandbox_state state)
{
	return state == SANDBOX_RUNNING || state == SANDBOX_PAUSED;
}

enum sandbox_state state_from_node(enum node_state found)
{
	static const enum sandbox_state states[] = {
		[NODE_ABSENT] = SANDBOX_FAILED,   [NODE_RUNNING] = SANDBOX_RUNNING,
		[NODE_PAUSED] = SANDBOX_PAUSED,   [NODE_SUSPENDED] = SANDBOX_SUSPENDED,
		[NODE_STOPPED] = SANDBOX_STOPPED, [NODE_CRASHED] = SANDBOX_FAILED,
		[NODE_DAMAGED] = SANDBOX_FAILED,  [NODE_GIVEN_UP] = SANDBOX_FAILED,
	};
	return states[found];
}
