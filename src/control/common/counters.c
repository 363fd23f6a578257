#include "control/common/counters.h"

#include "base/metrics.h"

static struct metric operations = { "airlock_operations_total",
				    "Operations that this server has ended.", COUNTER };
static struct metric durations = { "airlock_operation_duration_seconds",
				   "From an operation's acceptance to its end.", HISTOGRAM };
static struct metric claims = { "airlock_pool_claims_total",
				"Creates from a template, by whether a spare was ready.", COUNTER };
static struct metric decisions = { "airlock_egress_decisions_total",
				   "What gateways have allowed and denied.", COUNTER };

void counters_note_operation(const struct operation *ended)
{
	const char *verb = verb_names[ended->verb];
	metric_add(&operations, 1, "verb=\"%s\",outcome=\"%s\"", verb,
		   operation_state_names[ended->state]);
	metric_observe(&durations, (ended->completed_at - ended->created_at) * 1000, "verb=\"%s\"",
		       verb);
}

void counters_note_claim(bool found_a_spare)
{
	metric_add(&claims, found_a_spare, "result=\"hit\"");
	metric_add(&claims, !found_a_spare, "result=\"miss\"");
}

void counters_note_egress(const struct egress_event *event)
{
	metric_add(&decisions, event->count, "kind=\"%s\",decision=\"%s\"", event->kind,
		   event->allowed ? "allow" : "deny");
}

void counters_write_operations(struct buffer *out)
{
	metric_write(&operations, out);
	metric_write(&durations, out);
}

void counters_write_machine(struct buffer *out)
{
	metric_write(&claims, out);
	metric_write(&decisions, out);
}
