#include "control/census.h"

#include <malloc.h>

#include "base/metrics.h"
#include "control/cluster.h"
#include "control/nodes.h"

static struct metric operations = { "airlock_operations_total",
				    "Operations that this server has ended.", COUNTER };
static struct metric durations = { "airlock_operation_duration_seconds",
				   "From an operation's acceptance to its end.", HISTOGRAM };
static struct metric claims = { "airlock_pool_claims_total",
				"Creates from a template, by whether a spare was ready.", COUNTER };
static struct metric decisions = { "airlock_egress_decisions_total",
				   "What gateways have allowed and denied.", COUNTER };

void census_note_operation(const struct operation *ended)
{
	const char *verb = verb_names[ended->verb];
	metric_add(&operations, 1, "verb=\"%s\",outcome=\"%s\"", verb,
		   operation_state_names[ended->state]);
	metric_observe(&durations, (ended->completed_at - ended->created_at) * 1000, "verb=\"%s\"",
		       verb);
}

void census_note_claim(bool found_a_spare)
{
	metric_add(&claims, found_a_spare, "result=\"hit\"");
	metric_add(&claims, !found_a_spare, "result=\"miss\"");
}

void census_note_egress(const struct egress_event *event)
{
	metric_add(&decisions, event->count, "kind=\"%s\",decision=\"%s\"", event->kind,
		   event->allowed ? "allow" : "deny");
}

/* With no node's id, those of the whole cluster. */
static int write_sandboxes(struct db *db, const char *node_id, struct buffer *out,
			   struct error *err)
{
	uint64_t numbers[SANDBOX_STATE_COUNT];
	json_auto_t *counts = sandbox_counts_by_state(db, node_id, err);
	if (!counts)
		return -1;
	for (size_t i = 0; i < COUNT(numbers); i++)
		numbers[i] = (uint64_t)json_get_int(counts, sandbox_state_names[i]);
	gauges_write(node_id ? "airlock_sandboxes" : "airlock_cluster_sandboxes",
		     node_id ? "This machine's sandboxes." : "The cluster's sandboxes.", "state",
		     sandbox_state_names, numbers, out);
	return 0;
}

static void count_node(void *numbers, const struct member *node, int64_t sandboxes)
{
	((uint64_t *)numbers)[node_standing(node)]++;
}

static int write_cluster(struct control *control, struct buffer *out, struct error *err)
{
	uint64_t numbers[STANDING_COUNT] = { 0 };
	if (nodes_visit(control, NULL, count_node, numbers, err) < 0)
		return -1;
	gauges_write("airlock_cluster_nodes", "The cluster's nodes.", "state", standing_names,
		     numbers, out);
	return write_sandboxes(control->db, NULL, out, err);
}

static uint64_t count_spares(struct control *control)
{
	uint64_t ready = 0;
	const struct spare_order *orders = (const void *)control->spare_orders.at;
	for (size_t i = 0; i < control->spare_orders.len / sizeof(*orders); i++) {
		struct spare_tally tally;
		control->node->ops->count_spares(control->node, &orders[i], &tally);
		ready += tally.ready;
	}
	return ready;
}

static int write_machine(struct control *control, const struct node_info *node, struct buffer *out,
			 struct error *err)
{
	metric_write(&claims, out);
	metric_write(&decisions, out);
	gauge_write("airlock_pool_spares", "Spares that are ready.", count_spares(control), out);
	gauge_write("airlock_memory_limit_bytes", "The memory that sandboxes may count for.",
		    MIB(node->memory_mib), out);
	gauge_write("airlock_memory_promised_bytes", "The memory that they count for.",
		    MIB(node->promised_mib), out);
	gauge_write("airlock_slots_limit", "How many sandboxes may be in memory.",
		    node->max_sandboxes, out);
	gauge_write("airlock_slots_used", "How many sandboxes are in memory.", node->sandboxes,
		    out);
	gauge_write("airlock_disk_low", "1 if the free disk is below its reserve.",
		    node->disk_is_low, out);
	if (control->cluster)
		gauge_write("airlock_node_draining", "1 if this node is giving its sandboxes away.",
			    control->draining || control->cluster->self->is_draining, out);
	return write_sandboxes(control->db, control_member_id(control), out, err);
}

static uint64_t heap_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();
	return heap.uordblks + heap.hblkhd;
}

void census_write(struct control *control, struct buffer *out)
{
	struct node_info node;
	struct error err;
	bool is_api = control_is(control, ROLE_API);
	control_describe_node(control, &node);
	metric_write(&(struct metric){ "airlock_info", "This server's release and role.", GAUGE },
		     out);
	buffer_printf(out, "airlock_info{version=\"" AIRLOCK_VERSION "\",role=\"%s\"} 1\n",
		      control->cluster ? role_names[control->cluster->self->role] : "all");
	gauge_write("airlock_start_time_seconds", "When it started, in Unix time.",
		    (uint64_t)control->started_at / 1000, out);
	gauge_write("airlock_heap_bytes", "The memory that it has allocated and not yet freed.",
		    heap_in_use(), out);
	gauge_write("airlock_sqlite_heap_bytes", "The part of that which SQLite holds.",
		    sqlite_heap_bytes(), out);
	gauge_write("airlock_ready", "1 if a create would succeed.", node.ready && node.has_room,
		    out);
	metric_write(&operations, out);
	metric_write(&durations, out);
	int result = is_api ? write_cluster(control, out, &err)
			    : write_machine(control, &node, out, &err);
	gauge_write("airlock_database_up", "1 if the database has answered for this scrape.",
		    result == 0, out);
}
