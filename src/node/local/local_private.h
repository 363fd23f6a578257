/* What the files of the local node share. */
#pragma once

#include <sys/stat.h>

#include <uthash.h>

#include "base/json.h"
#include "node/local/local.h"
#include "node/machine/capacity.h"
#include "node/machine/template_cache.h"
#include "node/pool/pool.h"

#define SANDBOX_PREFIX "sbx_"
#define SNAPSHOT_PREFIX "snap_"

/* A sandbox that holds capacity. One that is suspended or stopped is only a folder. */
struct resident {
	struct machine machine;
	uint64_t memory_mib;
	bool is_spare;    /* claimed, and not yet handed over */
	struct stat disk; /* at the last look, while the host's disk is low; else zero */
	bool is_growing;  /* its disk has, since the host's became low */
	/* A fork's first child holds the room for the snapshot, and so cannot leave it behind. */
	char awaited_snapshot[ID_SIZE];
	struct disk_claim snapshot_room;
	UT_hash_handle hh;
};

#define CRASHES_KEPT 64

/* The end of a crashed guest's console, which goes with its cell. */
struct last_words {
	char id[ID_SIZE];
	struct buffer text;
};

struct local_node {
	struct node node;
	const char *id;
	struct host host;
	struct template_cache templates;
	struct capacity capacity;
	struct resident *residents;
	struct pool pool;
	struct platform platform;
	struct digest imager; /* its bundle */
	bool ready;
	struct waitq became_ready;
	struct last_words last_words[CRASHES_KEPT]; /* a ring */
	size_t crashes;
	json_t *given_up; /* by sandbox, why it could not be taken over; until it is used again */
};

static inline struct local_node *local_of(struct node *node)
{
	return container_of(node, struct local_node, node);
}

/* local_sandboxes.c */
struct resident *resident_find(struct local_node *local, const char *id);
struct instance *resident_instance(struct local_node *local, const char *id); /* or NULL */
struct resident *resident_admit(struct local_node *local, const struct machine *machine,
				struct error *err); /* if there is room */
struct resident *resident_add(struct local_node *local, const struct machine *machine);
bool local_make_room(struct node *node, const struct vm_size *size, const struct strings *leaving);
int local_reserve(struct node *node, const char *id, const struct vm_size *size, struct error *err);
int local_create(struct node *node, const char *id, const struct node_source *source,
		 struct error *err);
void local_await_platform(struct local_node *local);
int local_halt(struct local_node *local, const char *id, struct error *err); /* its files stay */
int local_change(struct node *node, const char *id, enum node_change change, struct error *err);

/* local_states.c: they change nothing. */
enum node_state local_state_of(const struct local_node *local, const struct machine *machine,
			       struct error *cause);
int local_inspect(struct node *node, const char *id, struct node_report *report, struct error *err);

/* local_takeover.c: of all that an earlier daemon has left. */
int local_take_over(struct local_node *local, const struct local_options *options,
		    struct error *err);

/* local_snapshots.c */
#define SNAPSHOTS "snapshots"
struct machine_files snapshot_files(const char *id);
int snapshot_open(const char *id, bool verify, struct machine_files *files, struct error *err);
int local_reserve_fork(struct node *node, const char *id, const char *snapshot_id,
		       const struct strings *children, struct error *err);
int local_snapshot(struct node *node, const char *id, const struct snapshot_order *order,
		   struct snapshot_report *report, struct error *err);
int local_roll_back(struct node *node, const char *id, const char *snapshot_id, struct error *err);
int local_drop_snapshot(struct node *node, const char *snapshot_id, struct error *err);

/* local_images.c */
int local_make_image(struct node *node, const struct layer_feed *layers,
		     struct image_report *report, struct error *err);
int local_drop_image(struct node *node, const char *digest, struct error *err);

/* local_console.c */
int local_read_console(struct node *node, const char *id, struct buffer *text, struct error *err);
void local_keep_last_words(struct local_node *local, const struct instance *instance);

/* disk_watch.c */
void local_watch_disk(void *local); /* the body of a fiber */
bool local_disk_is_low(const struct local_node *local);
bool local_disk_has_recovered(const struct local_node *local);

/* local_processes.c */
int local_ask(struct node *node, const char *sandbox, struct agent_call *call, int64_t deadline,
	      struct error *err);
int local_spawn(struct node *node, struct process_ref ref, const struct process_spec *spec,
		uint32_t *pid, struct error *err);
int local_read(struct node *node, struct process_ref ref, uint64_t after, int64_t deadline,
	       struct process_output *output, struct error *err);
void local_detach(struct node *node, struct process_ref ref);
int local_write(struct node *node, struct process_ref ref, const struct process_input *input,
		uint64_t *written_in_all, struct error *err);
int local_resize(struct node *node, struct process_ref ref, struct terminal_size size,
		 struct error *err);
int local_signal(struct node *node, struct process_ref ref, int number, bool whole_tree,
		 struct error *err);
int local_processes(struct node *node, struct process_ref ref, struct process_list *list,
		    struct error *err);
int local_recall_usage(struct node *node, const char *sandbox, struct usage_history *history,
		       struct error *err);
