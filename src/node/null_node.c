#include "node/null_node.h"

static int refuse(struct error *err)
{
	return error_set(err, ERR_UNAVAILABLE, "the sandbox has no node at present");
}

static void attach(struct node *node, const struct node_owner *owner)
{
}

static void describe(struct node *node, struct node_info *info)
{
	*info = (struct node_info){ .id = "", .why_not_ready = "this server runs no sandboxes" };
}

static int inspect(struct node *node, const char *sandbox, struct node_report *report,
		   struct error *err)
{
	return refuse(err);
}

static void order_spares(struct node *node, const struct spare_order *orders, size_t count)
{
}

static void count_spares(struct node *node, const struct spare_order *order,
			 struct spare_counts *counts)
{
	*counts = (struct spare_counts){ 0 };
}

static bool claim(struct node *node, const struct spare_order *order, struct id *id)
{
	return false;
}

static bool make_room(struct node *node, const struct vm_size *size, const struct strings *leaving)
{
	return false;
}

static int reserve(struct node *node, const char *sandbox, const struct vm_size *size,
		   struct error *err)
{
	return refuse(err);
}

static int reserve_fork(struct node *node, const char *sandbox, const char *snapshot,
			const struct strings *children, struct error *err)
{
	return refuse(err);
}

static int create(struct node *node, const char *sandbox, const struct node_source *source,
		  struct error *err)
{
	return refuse(err);
}

static int change(struct node *node, const char *sandbox, enum node_change what, struct error *err)
{
	if (what == NODE_DESTROY)
		return 0;
	return refuse(err);
}

static int set_size(struct node *node, const char *sandbox, const struct vm_size *size,
		    struct error *err)
{
	return refuse(err);
}

static enum growth grow(struct node *node, const char *sandbox, uint64_t mib, struct error *err)
{
	return refuse(err);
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

static int snapshot(struct node *node, const char *sandbox, const struct snapshot_order *order,
		    struct snapshot_report *report, struct error *err)
{
	return refuse(err);
}

static int roll_back(struct node *node, const char *sandbox, const char *snapshot_id,
		     struct error *err)
{
	return refuse(err);
}

/* This node has no files, so there is nothing to drop. */
static int drop(struct node *node, const char *name, struct error *err)
{
	return 0;
}

static int record_input(struct node *node, const char *sandbox, const struct input_record *record,
			uint64_t limit, struct error *err)
{
	return refuse(err);
}

static int open_inputs(struct node *node, const char *snapshot_id, struct error *err)
{
	return refuse(err);
}

static int compare_traffic(struct node *node, const char *sandbox, uint64_t until,
			   struct findings *findings, struct error *err)
{
	return refuse(err);
}

static int read_activity(struct node *node, const char *sandbox, struct guest_activity *activity,
			 struct error *err)
{
	return refuse(err);
}

static int make_image(struct node *node, const struct layer_feed *layers,
		      struct image_report *report, struct error *err)
{
	return refuse(err);
}

static bool images_share_blocks(struct node *node)
{
	return false;
}

static int survey_space(struct node *node, struct space_survey *survey, struct error *err)
{
	return refuse(err);
}

static int enforce(struct node *node, const char *sandbox, struct error *err)
{
	return refuse(err);
}

static int spawn(struct node *node, struct process_ref ref, const struct process_spec *spec,
		 uint32_t *pid, struct error *err)
{
	return refuse(err);
}

static int read_output(struct node *node, struct process_ref ref, uint64_t after, int64_t deadline,
		       struct process_output *output, struct error *err)
{
	return refuse(err);
}

static void detach(struct node *node, struct process_ref ref)
{
}

static int write_input(struct node *node, struct process_ref ref, const struct process_input *input,
		       uint64_t *written_in_all, struct error *err)
{
	return refuse(err);
}

static int resize(struct node *node, struct process_ref ref, struct terminal_size size,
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

static int recall_usage(struct node *node, const char *sandbox, struct usage_history *history,
			struct error *err)
{
	return refuse(err);
}

static struct stream *connect_to_port(struct node *node, const char *sandbox, uint16_t port,
				      struct error *err)
{
	refuse(err);
	return NULL;
}

static struct stream *open_volume(struct node *node, const struct volume_access *volume,
				  struct error *err)
{
	refuse(err);
	return NULL;
}

static struct stream *mount_folder(struct node *node, const char *sandbox,
				   const struct guest_share *share, struct error *err)
{
	refuse(err);
	return NULL;
}

const struct node_ops null_node_ops = {
	.attach = attach,
	.describe = describe,
	.inspect = inspect,
	.order_spares = order_spares,
	.count_spares = count_spares,
	.claim = claim,
	.make_room = make_room,
	.reserve = reserve,
	.reserve_fork = reserve_fork,
	.create = create,
	.change = change,
	.set_size = set_size,
	.grow_disk = grow,
	.grow_memory = grow,
	.measure = measure,
	.read_console = read_console,
	.snapshot = snapshot,
	.roll_back = roll_back,
	.drop_snapshot = drop,
	.record_input = record_input,
	.open_inputs = open_inputs,
	.compare_traffic = compare_traffic,
	.make_image = make_image,
	.drop_image = drop,
	.images_share_blocks = images_share_blocks,
	.survey_space = survey_space,
	.remount = enforce,
	.open_volume = open_volume,
	.drop_volume = drop,
	.enforce = enforce,
	.spawn = spawn,
	.read = read_output,
	.detach = detach,
	.write = write_input,
	.resize = resize,
	.signal = send_signal,
	.processes = processes,
	.recall_usage = recall_usage,
	.read_activity = read_activity,
	.connect = connect_to_port,
	.mount_folder = mount_folder,
};
