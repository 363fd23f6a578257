#include "server/metrics.h"

#include <malloc.h>

#include "base/metrics.h"
#include "control/common/counters.h"
#include "store/sql/sqlite.h"

static uint64_t heap_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();
	return heap.uordblks + heap.hblkhd;
}

void metrics_write_server(const struct parts *parts, const char *role, struct buffer *out)
{
	struct node_info node;
	node_describe(parts->node, &node);
	metric_write(&(struct metric){ "airlock_info", "This server's release and role.", GAUGE },
		     out);
	buffer_printf(out, "airlock_info{version=\"" AIRLOCK_VERSION "\",role=\"%s\"} 1\n", role);
	gauge_write("airlock_start_time_seconds", "When it started, in Unix time.",
		    (uint64_t)parts->started_at / 1000, out);
	gauge_write("airlock_heap_bytes", "The memory that it has allocated and not yet freed.",
		    heap_in_use(), out);
	gauge_write("airlock_sqlite_heap_bytes", "The part of that which SQLite holds.",
		    sqlite_heap_bytes(), out);
	gauge_write("airlock_ready", "1 if a create would succeed.", node.ready && node.has_room,
		    out);
	counters_write_operations(out);
}

static void write_database_up(bool is_up, struct buffer *out)
{
	gauge_write("airlock_database_up", "1 if the database has answered for this scrape.", is_up,
		    out);
}

/* Counts one node's sandboxes by state, or with a NULL `node_id` the whole cluster's. */
static void write_sandboxes(struct db *db, const char *node_id, const char *name, const char *help,
			    struct buffer *out)
{
	json_auto_t *counts = sandbox_counts_by_state(db, node_id, &(struct error){ 0 });
	if (counts) {
		uint64_t numbers[SANDBOX_STATE_COUNT];
		for (size_t i = 0; i < COUNT(numbers); i++)
			numbers[i] = (uint64_t)json_get_int(counts, sandbox_state_names[i]);
		gauges_write(name, help, "state", sandbox_state_names, numbers, out);
	}
	write_database_up(counts != NULL, out);
}

static uint64_t count_spares(const struct parts *parts)
{
	uint64_t ready = 0;
	size_t count;
	const struct spare_order *orders = pools_orders(parts->pools, &count);
	for (size_t i = 0; i < count; i++) {
		struct spare_counts counts;
		parts->node->ops->count_spares(parts->node, &orders[i], &counts);
		ready += counts.ready;
	}
	return ready;
}

void metrics_write_machine(const struct parts *parts, struct buffer *out)
{
	struct node_info node;
	node_describe(parts->node, &node);
	counters_write_machine(out);
	gauge_write("airlock_pool_spares", "Spares that are ready.", count_spares(parts), out);
	gauge_write("airlock_memory_limit_bytes", "The memory that sandboxes may count for.",
		    MIB(node.memory_mib), out);
	gauge_write("airlock_memory_promised_bytes", "The memory that they count for.",
		    MIB(node.promised_mib), out);
	gauge_write("airlock_slots_limit", "How many sandboxes may be in memory.",
		    node.max_sandboxes, out);
	gauge_write("airlock_slots_used", "How many sandboxes are in memory.", node.sandboxes, out);
	gauge_write("airlock_disk_low", "1 if the free disk is below its reserve.",
		    node.disk_is_low, out);
	write_sandboxes(parts->db, parts->operations.node_id, "airlock_sandboxes",
			"This machine's sandboxes.", out);
}

static void count_node(void *context, const struct node_summary *node)
{
	uint64_t *numbers = context;
	numbers[node->health]++;
}

void metrics_write_cluster(const struct parts *parts, struct buffer *out)
{
	struct nodes *nodes = parts->services.nodes;
	uint64_t numbers[HEALTH_COUNT] = { 0 };
	if (nodes->ops->visit(nodes, NULL, count_node, numbers, &(struct error){ 0 }) < 0) {
		write_database_up(false, out);
		return;
	}
	gauges_write("airlock_cluster_nodes", "The cluster's nodes.", "state", node_health_names,
		     numbers, out);
	write_sandboxes(parts->db, NULL, "airlock_cluster_sandboxes", "The cluster's sandboxes.",
			out);
}
