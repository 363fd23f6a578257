/* The one interface between `control` and the machine that it runs sandboxes on. The caller makes
 * one change to a sandbox at a time, and every change is safe to ask for twice. */
#pragma once

#include "base/bytes.h"
#include "base/encoding.h"
#include "base/flow.h"
#include "base/id.h"
#include "net/stream.h"
#include "node/ceilings.h"
#include "node/layer_feed.h"
#include "policy/credentials.h"
#include "vmm/cpu.h"
#include "vmm/vmm.h"
#include "wire/agent_protocol.h"
#include "wire/gateway_protocol.h"

#define LOCAL_NODE "local"   /* as an id, outside a cluster */
#define CONSOLE_MAX KIB(256) /* all that a cell has room for */

struct node_info {
	const char *id;
	const char *why_not_ready;
	struct ceilings ceilings;
	bool ready; /* a sandbox has been started here; the rest is empty until then */
	const char *vmm, *vmm_version, *accelerator, *cpu;
	uint64_t memory_mib, promised_mib, max_sandboxes, sandboxes;
	bool has_room; /* for a sandbox of the default size */
	bool has_volume_dir;
	bool disk_is_low;
	bool disk_has_recovered; /* far enough for guests that were held to write again */
};

enum node_state {
	NODE_ABSENT,
	NODE_RUNNING,
	NODE_PAUSED,
	NODE_SUSPENDED,
	NODE_STOPPED,
	NODE_CRASHED,  /* the VMM ended by itself */
	NODE_DAMAGED,  /* it does not run, and a file that it needs is missing or unreadable */
	NODE_GIVEN_UP, /* it ran, but could not be taken over from an earlier daemon */
};

struct node_report {
	enum node_state state;
	char cause[200]; /* of the last two states, and of a crash that a damaged file caused */
	bool lacks_room; /* it runs, and writes to a host's disk that is low: see NODE_HOLD */
	char vmm[16], accelerator[8];
	struct cpu_identity cpu;
	struct vm_size size;      /* like the last three, empty unless it has a VMM */
	uint64_t most_memory_mib; /* that it can grow to while it runs */
};

enum node_change {
	NODE_PAUSE,
	NODE_WAKE, /* from paused or suspended */
	NODE_SUSPEND,
	NODE_STOP, /* flushes the disk first; both drop a suspended sandbox's memory */
	NODE_KILL,
	NODE_START,
	NODE_DESTROY,
	NODE_HOLD,      /* pauses it without writing anything */
	NODE_CLEAR_UP,  /* frees the cell and capacity of one that has failed; its disk stays */
	NODE_SET_ASIDE, /* ends it and forgets it, but keeps its files for the operator */
};

enum growth { GROWTH_FAILED = -1, GROWTH_DONE, GROWTH_NEEDS_BOOT };

struct node_source {
	const char *image;
	struct vm_size size;
	const char *snapshot; /* of that image and size; NULL for the image's template */
	bool is_fresh;        /* the snapshot was taken for this, and needs no checking */
	bool defers_init;     /* if it boots, the image's init starts only with the first command */
	bool only_disk;       /* it boots from the snapshot's disk, even if that has memory */
	const char *traffic;  /* for a replay, the snapshot whose recorded traffic it gets */
};

/* Machines to have ready, as for a create from a template. */
struct spare_order {
	struct digest image;
	char snapshot[ID_SIZE]; /* with its services up; may be empty */
	struct vm_size size;
	uint64_t count;
	bool is_optional; /* it gives way to the others, and no template is booted for it */
};

struct spare_counts {
	uint64_t ready, warming, standing_by, claimed, missed;
};

struct snapshot_order {
	const char *id;
	bool with_memory; /* if the sandbox has any */
	bool was_running; /* and is to run on, whatever an earlier try has left */

	/* For a checkpoint, which has the sandbox's recording up to and with this record. */
	const struct input_record *mark;
	/* If set, this is called once later changes to the guest will not show in the snapshot. */
	void (*on_saved)(void *context);
	void *context;
};

struct snapshot_report {
	bool has_memory;
	uint64_t size_bytes;
	int64_t paused_ms;
};

struct node_usage {
	uint64_t cpu_percent_max, memory_max, tasks_max;
	uint64_t cpu_usec, memory, tasks, sent_bytes, received_bytes;
	bool gateway_answers;
	struct flow_counters flows;
};

/* As the guest reports it, which may be untrue. */
struct usage_history {
	struct usage_sample samples[AGENT_SAMPLES_MAX];
	size_t count;
};

/* Likewise. */
struct guest_activity {
	bool has_changed_files; /* since the last time that it was asked */
	uint64_t busy_ms;       /* the processor time of all of its commands so far */
};

/* As a replay's gateway reports them. The texts are printable. */
struct findings {
	struct finding {
		enum finding_kind kind;
		char text[FINDING_TEXT_SIZE];
	} items[FINDINGS_MAX];
	size_t count;
};

#define VOLUME_MOUNTS_MAX 16
#define MOUNT_PATH_SIZE 256

struct volume_access {
	char id[ID_SIZE];
	uint64_t limit_bytes; /* 0 is none */
	bool is_read_only;
	bool creates; /* its folder; otherwise that must be there */
};

struct volume_mount {
	struct volume_access volume;
	char path[MOUNT_PATH_SIZE];
};

struct volume_mounts {
	struct volume_mount items[VOLUME_MOUNTS_MAX]; /* a mount comes before those inside it */
	size_t count;
};

/* A volume or a client's local folder, as its guest knows it. */
struct guest_share {
	uint64_t id;
	const char *path;
	bool is_read_only, is_folder;
	/* Only for a folder. */
	const char *owner; /* the user whom all its files seem to belong to */
	bool reconnects;   /* so it must not replace another folder at its path */
};

struct process_ref {
	const char *sandbox, *process;
};

struct terminal_size {
	uint16_t columns, rows;
};

struct process_spec {
	struct strings argv, env;
	size_t shared_env_count; /* how many of `env`, from the first, are the whole sandbox's */
	const char *cwd, *user;  /* NULL for the default */
	int64_t timeout_ms;
	bool keep_stdin_open, timeout_spares_children;
	struct terminal_size terminal; /* zero for pipes */
};

/* As the guest reports it, which may be untrue. */
struct process_status {
	char id[ID_SIZE];
	uint32_t pid;
	enum agent_outcome outcome;
	int code;
	bool oom_killed, disk_full;
	int64_t ended_ms;
	int64_t idle_since_ms; /* of a terminal's shell that runs nothing; else 0 */
};

/* As a shell would report it, and as timeout(1) does. */
static inline int process_exit_code(const struct process_status *status)
{
	if (status->outcome == OUTCOME_EXITED)
		return status->code;
	return status->outcome == OUTCOME_SIGNALED ? 128 + status->code : 124;
}

struct process_list {
	struct process_status *items;
	size_t count;
};

/* Chunks are numbered from 1, across both streams. */
#define CHUNK_NUMBER_MAX ((1ULL << 34) - 1)

struct process_output {
	uint64_t first; /* the number of the first chunk here, or of the next to come */
	struct output_piece {
		bool is_stderr;
		struct bytes data;
	} *chunks;
	size_t count;
	bool ended; /* nothing follows, and `status` is final */
	struct process_status status;
	struct buffer storage;
};

struct process_input {
	struct bytes data;
	int64_t offset; /* -1 to append */
	bool close;
};

/* One line of the audit log, as a gateway tells it. The texts are printable, and never NULL. */
struct egress_event {
	const char *kind;
	bool allowed;
	const char *host, *method, *path, *rule, *reason;
	const char *secret_name, *secret_id;
	uint16_t port;
	uint64_t count;
};

/* Borrowed until the caller next waits. */
struct lent_secret {
	struct bytes value;
	const char *name, *id;
	bool reusable;                      /* for SECRET_CACHE_MS */
	const char *aws_key_id, *aws_token; /* with a signing key; the token may be NULL */
};

struct secret_order {
	struct request_line request;
	const char *secret;
	const char *aws_scope; /* asks for the signing key of that scope; NULL for the value */
};

/* A connection to a port of another sandbox. */
struct neighbour_connection {
	struct stream *stream;
	void (*close)(struct neighbour_connection *);
};
#define SECRET_CACHE_MS GATEWAY_SECRET_CACHE_MS
#define EVENT_DELAY_MS (2 * GATEWAY_REPORT_DELAY_MS)

struct certificate {
	struct buffer certificate, key; /* DER */
};

/* What a node asks of whoever runs it. But for the sandbox's id, arguments come
 * from a gateway, which its guest may have taken over. */
struct node_owner {
	void *context;
	const char *root_certificate; /* PEM, for guests to trust */
	/* Tells of a change that an inspection may show. */
	void (*on_change)(void *change_context, const char *sandbox);
	void *change_context;
	/* Adds NAME=VALUE for each variable that all of the sandbox's processes get. */
	int (*environment)(void *environment_context, const char *sandbox, struct strings *env,
			   struct error *);
	void *environment_context;
	int (*mounts)(void *mounts_context, const char *sandbox, struct volume_mounts *,
		      struct error *);
	void *mounts_context;
	int (*policy)(void *context, const char *sandbox, struct buffer *json, struct error *);
	int (*traffic)(void *context, const char *sandbox, struct traffic_terms *, struct error *);
	int (*certify)(void *context, const char *sandbox, const char *host, struct certificate *,
		       struct error *);
	/* ERR_RATE_LIMITED comes with `retry_after_s`. After ERR_BUSY it is to be asked again. */
	int (*lend_secret)(void *context, const char *sandbox, const struct secret_order *,
			   struct lent_secret *, struct error *);
	/* Whether a request that was lent this secret may stay open. ERR_FORBIDDEN says why not. */
	int (*confirm_secret)(void *context, const char *sandbox, const char *secret_id,
			      const char *host, struct error *);
	void (*report)(void *context, const char *sandbox, const struct egress_event *);

	/* Puts a request, or without a method a connection, to a person. A poll fails with
	 * ERR_FORBIDDEN once the answer is no. */
	int (*ask)(void *context, const char *sandbox, const struct request_line *,
		   struct id *approval, struct error *);
	int (*poll)(void *context, const char *sandbox, const char *approval, bool *is_granted,
		    struct error *);
	int (*withdraw)(void *context, const char *sandbox, const char *approval, struct error *);

	/* It may wait long, for the neighbour to wake. */
	struct neighbour_connection *(*dial_neighbour)(void *neighbour_context, const char *sandbox,
						       const char *host, uint16_t port,
						       struct error *);
	void *neighbour_context;
};

struct space_survey; /* see node/space.h */

struct node {
	const struct node_ops *ops;
};

struct node_ops {
	void (*attach)(struct node *, const struct node_owner *); /* before anything else */
	void (*describe)(struct node *, struct node_info *info);
	int (*inspect)(struct node *, const char *sandbox, struct node_report *report,
		       struct error *);

	/* The orders replace all earlier ones. A claim does not wait: if there is a spare and room,
	 * it reserves that, and `id` is what the sandbox must be called. */
	void (*order_spares)(struct node *, const struct spare_order *orders, size_t count);
	void (*count_spares)(struct node *, const struct spare_order *, struct spare_counts *);
	bool (*claim)(struct node *, const struct spare_order *, struct id *id);

	/* Follows a refusal for lack of memory, whose errnum is ENOMEM. Gives up spares, and says
	 * whether a sandbox of that size would fit once those in `leaving` have left memory. */
	bool (*make_room)(struct node *, const struct vm_size *, const struct strings *leaving);
	/* Holds capacity for a create that is to come; NODE_DESTROY gives it back. */
	int (*reserve)(struct node *, const char *sandbox, const struct vm_size *, struct error *);
	/* Holds room on the disk for a fork's snapshot and for its children, which are reserved. */
	int (*reserve_fork)(struct node *, const char *sandbox, const char *snapshot,
			    const struct strings *children, struct error *);
	int (*create)(struct node *, const char *sandbox, const struct node_source *,
		      struct error *);
	int (*change)(struct node *, const char *sandbox, enum node_change, struct error *);
	/* Says what size a stopped sandbox is to start with. It leaves any other as it is. */
	int (*set_size)(struct node *, const char *sandbox, const struct vm_size *, struct error *);
	/* Grows a running sandbox's disk, with the file system on it. */
	enum growth (*grow_disk)(struct node *, const char *sandbox, uint64_t disk_mib,
				 struct error *);
	/* Grows a running sandbox's memory. Without room for that, it needs a boot. */
	enum growth (*grow_memory)(struct node *, const char *sandbox, uint64_t memory_mib,
				   struct error *);
	int (*measure)(struct node *, const char *sandbox, struct node_usage *, struct error *);
	/* Adds at most CONSOLE_MAX bytes, which are whatever the guest has printed. */
	int (*read_console)(struct node *, const char *sandbox, struct buffer *, struct error *);

	/* A snapshot is on disk when this returns, and depends on no sandbox. */
	int (*snapshot)(struct node *, const char *sandbox, const struct snapshot_order *,
			struct snapshot_report *, struct error *);
	/* The sandbox ends up suspended or stopped, as the snapshot is, unless that is unusable. */
	int (*roll_back)(struct node *, const char *sandbox, const char *snapshot, struct error *);
	int (*drop_snapshot)(struct node *, const char *snapshot, struct error *);

	/* Adds a record to the sandbox's inputs. ERR_TOO_LARGE if they would pass `limit` bytes. */
	int (*record_input)(struct node *, const char *sandbox, const struct input_record *,
			    uint64_t limit, struct error *);
	/* Returns a descriptor of a checkpoint's inputs, which the caller closes. */
	int (*open_inputs)(struct node *, const char *snapshot, struct error *);
	/* Takes what a replay's gateway has found since the last call. That includes the recorded
	 * requests before the offset `until` that were not made. */
	int (*compare_traffic)(struct node *, const char *sandbox, uint64_t until,
			       struct findings *, struct error *);

	/* The image lasts until it is dropped, or the node starts and is not told to keep it. */
	int (*make_image)(struct node *, const struct layer_feed *, struct image_report *,
			  struct error *);
	int (*drop_image)(struct node *, const char *digest, struct error *);
	/* Whether an image that is made on a base takes only the room of what differs. */
	bool (*images_share_blocks)(struct node *);

	/* Fills in the survey's results. It reads every file's extents, which may take long. */
	int (*survey_space)(struct node *, struct space_survey *, struct error *);

	/* Gives a running sandbox the owner's mounts. Any other gets them when it next runs. */
	int (*remount)(struct node *, const char *sandbox, struct error *);
	/* The stream speaks wire/file_protocol.h. A missing folder is ENOENT. */
	struct stream *(*open_volume)(struct node *, const struct volume_access *, struct error *);
	int (*drop_volume)(struct node *, const char *volume,
			   struct error *); /* once it is erased */

	/* Returns once no flow of the sandbox's runs under a policy older than the owner's. */
	int (*enforce)(struct node *, const char *sandbox, struct error *);

	/* These fail with ERR_UNAVAILABLE while the sandbox is not running. A command that cannot
	 * start is ERR_PRECONDITION. */
	int (*spawn)(struct node *, struct process_ref, const struct process_spec *, uint32_t *pid,
		     struct error *);
	/* Waits for output after chunk `after`. From a spawn or a read until a detach, output is
	 * held for the caller: the process waits rather than lose any. */
	int (*read)(struct node *, struct process_ref, uint64_t after, int64_t deadline,
		    struct process_output *, struct error *);
	void (*detach)(struct node *, struct process_ref);
	int (*write)(struct node *, struct process_ref, const struct process_input *,
		     uint64_t *written_in_all, struct error *);
	int (*resize)(struct node *, struct process_ref, struct terminal_size, struct error *);
	int (*signal)(struct node *, struct process_ref, int number, bool whole_tree,
		      struct error *);
	/* Describes one process or, with none named, all that the guest remembers. */
	int (*processes)(struct node *, struct process_ref, struct process_list *, struct error *);

	int (*recall_usage)(struct node *, const char *sandbox, struct usage_history *,
			    struct error *);

	int (*read_activity)(struct node *, const char *sandbox, struct guest_activity *,
			     struct error *);

	/* Opens a guest stream to a TCP port in the guest, or to FILE_SERVICE_PORT. It fails with
	 * ERR_UPSTREAM if nothing listens. The stream ends when the sandbox leaves memory. */
	struct stream *(*connect)(struct node *, const char *sandbox, uint16_t port,
				  struct error *);
	/* Mounts a local folder. Its client is to speak wire/share_protocol.h on the stream. */
	struct stream *(*mount_folder)(struct node *, const char *sandbox,
				       const struct guest_share *, struct error *);
};

extern const struct vm_size default_vm_size;

static inline void node_describe(struct node *node, struct node_info *info)
{
	node->ops->describe(node, info);
}

/* ERR_CAPACITY if the free disk is below its reserve. */
int node_check_disk(struct node *node, struct error *err);

bool spare_orders_alike(const struct spare_order *a,
			const struct spare_order *b); /* in what they make */
void process_spec_clear(struct process_spec *spec);
void process_list_clear(struct process_list *list);
void process_output_clear(struct process_output *output);
void certificate_clear(struct certificate *certificate);
