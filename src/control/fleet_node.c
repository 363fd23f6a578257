/* An API server's stand-in for a node. Whatever needs a real one is sent there instead, and gets
 * here only if there is none to send it to. */
#include "control/cluster.h"

static struct control *control;

static void attach(struct node *node, const struct node_owner *owner)
{
	control = owner->context;
}

#define FOREACH_NODE(each)                                                   \
	for (const struct member *each = control->cluster->nodes.items;      \
	     each && each < (struct member *)control->cluster->nodes.items + \
				     control->cluster->nodes.count;          \
	     each++)

static void describe(struct node *node, struct node_info *info)
{
	*info = (struct node_info){ 0 };
	if (fleet_refresh(control, &(struct error){ 0 }) < 0)
		return;
	FOREACH_NODE(each) {
		if (!node_takes_work(each))
			continue;
		/* The weakest isolation is the one that a caller can count on. */
		if (!info->ready || text_equal(info->accelerator, "kvm")) {
			info->vmm = json_get_text(each->report, "vmm");
			info->vmm_version = json_get_text(each->report, "vmm_version");
			info->accelerator = json_get_text(each->report, "accelerator");
		}
		info->ready = true;
		info->cpus = greater(info->cpus, (uint64_t)json_get_int(each->report, "cpus"));
		info->has_room = info->has_room || report_has_room(each->report, &default_vm_size);
	}
}

static void count_spares(struct node *node, const struct spare_order *order,
			 struct spare_tally *tally)
{
	struct id key = spare_key_of(order);
	*tally = (struct spare_tally){ 0 };
	fleet_refresh(control, &(struct error){ 0 });
	FOREACH_NODE(each) {
		const json_t *its =
			each->is_lost ? NULL
				      : json_object_get(json_object_get(each->report, "spares"),
							key.text);
		tally->ready += (uint64_t)greater(json_get_int(its, "ready"), 0);
		tally->warming += (uint64_t)json_get_int(its, "warming");
		tally->standing_by += (uint64_t)json_get_int(its, "standing_by");
		tally->claimed += (uint64_t)json_get_int(its, "claimed");
		tally->missed += (uint64_t)json_get_int(its, "missed");
	}
}

static int refuse(struct error *err)
{
	return error_set(err, ERR_UNAVAILABLE, "the sandbox has no node at present");
}

static int reserve(struct node *node, const char *sandbox, const struct vm_size *size,
		   struct error *err)
{
	return refuse(err);
}

static int change(struct node *node, const char *sandbox, enum node_change what, struct error *err)
{
	return what == NODE_DESTROY ? 0 : refuse(err);
}

static int measure(struct node *node, const char *sandbox, struct node_usage *usage,
		   struct error *err)
{
	return refuse(err);
}

static int read_console(struct node *node, const char *sandbox, struct buffer *text,
			struct error *err)
{
	return refuse(err);
}

static int recall_usage(struct node *node, const char *sandbox, struct usage_history *history,
			struct error *err)
{
	return refuse(err);
}

static int send_signal(struct node *node, struct process_ref ref, int number, bool whole_tree,
		       struct error *err)
{
	return refuse(err);
}

static int processes(struct node *node, struct process_ref ref, struct process_list *list,
		     struct error *err)
{
	return refuse(err);
}

/* Each node drops its own copy, once the record has gone. */
static int drop(struct node *node, const char *name, struct error *err)
{
	return 0;
}

/* The others are reached only through access_await, which lets nothing by on an API server. */
static const struct node_ops fleet_ops = {
	.attach = attach,
	.describe = describe,
	.count_spares = count_spares,
	.reserve = reserve,
	.change = change,
	.measure = measure,
	.read_console = read_console,
	.recall_usage = recall_usage,
	.signal = send_signal,
	.processes = processes,
	.drop_snapshot = drop,
	.drop_image = drop,
};

struct node *fleet_node(void)
{
	static struct node node = { &fleet_ops };
	return &node;
}
