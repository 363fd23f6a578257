/* A sandbox that a build or a diff works in. It is the caller's like any other, under a policy and
 * in the audit log, but it starts from a bare image or a hidden snapshot. Every wait here ends when
 * the fiber is interrupted. */
#pragma once

#include "control/egress/contexts.h"
#include "control/sandboxes/sandboxes.h"

struct build_sandboxes {
	struct sandboxes *sandboxes;
	struct images *images;
	struct secrets *secrets;
	struct egress_contexts *egress;
};

int build_sandboxes_delete_old(const struct build_sandboxes *all,
			       struct error *err); /* that an earlier server has left */

struct build_sandbox_spec {
	const struct build_sandboxes *all;
	struct caller caller;
	char build_id[ID_SIZE];
	const char *label; /* that it shows for its template, if it is no build's */
	bool is_shared;    /* so only admin keys reach it */
	struct resources size;
	json_t *network_policy;
	json_t *secrets;       /* for this build alone: each name's value and hosts */
	json_t *volume_mounts; /* as a request gives them; may be NULL */
};

/* Zero is one that is not open. */
struct build_sandbox {
	const struct build_sandbox_spec *spec;
	char id[ID_SIZE];
	bool ignores_quota; /* may be set before it is opened */
};

int build_sandbox_check_mounts(const struct build_sandbox_spec *spec, struct error *err);
int build_sandbox_open(struct build_sandbox *sandbox, const struct build_sandbox_spec *spec,
		       const struct cache_entry *from, struct error *err);
void build_sandbox_clear(struct build_sandbox *sandbox); /* returns once it is deleted */

/* Takes a snapshot of any sandbox of the caller's. `entry` gets the snapshot and its image, and is
 * stored. */
int build_sandbox_snapshot(const struct build_sandbox_spec *spec, const char *sandbox_id,
			   bool with_memory, struct cache_entry *entry, struct error *err);

struct build_process {
	struct id id;
	uint64_t chunks_read;
	bool has_ended;
	int status; /* as a shell gives it */
	bool oom_killed;
};

/* Adds the placeholders of the policy's secrets to the command's variables. */
int build_sandbox_spawn(struct build_sandbox *sandbox, struct process_spec *command,
			struct build_process *process, struct error *err);
/* Passes the process's output on, until it ends or the deadline comes. */
int build_sandbox_follow(struct build_sandbox *sandbox, struct build_process *process,
			 int64_t deadline, const struct byte_sink *output, struct error *err);
void build_sandbox_detach(struct build_sandbox *sandbox, const struct build_process *process);
void build_sandbox_kill(struct build_sandbox *sandbox,
			const struct build_process *process); /* with its descendants */
