/* The steps of a machine's life, for sandboxes and for the machines that templates are made
 * from. A step that fails leaves the machine as it was, unless it says otherwise. */
#pragma once

#include "node/machine/instance.h"

struct machine {
	struct host *host;
	char id[ID_SIZE];
	struct machine_files files;
	struct instance *instance; /* NULL while no VMM runs */
	bool accepting;            /* it runs, and has its time and identity */
	bool yields;               /* it starts on processor time that no other machine wants */
	bool is_held;              /* paused for lack of room, with its disk unflushed */
	bool is_unrefreshed;       /* loaded from disk, and not yet given entropy */
	struct disk_claim room;    /* booked for its first disk */
};

struct machine machine_of(struct host *host, const char *id);

int machine_boot(struct machine *machine, struct error *err); /* from its disk and manifest */

/* From the folder of a suspended machine. A failure may leave files. */
int machine_clone(struct machine *machine, const char *source_folder, bool is_template,
		  struct error *err);
/* A spare is either loaded and left paused, or cloned and then warmed. Handing it over gives it
 * its owner's policy, the time and fresh entropy. */
int machine_load(struct machine *machine, const char *source_folder, struct error *err);
int machine_stop_yielding(struct machine *machine, struct error *err);
int machine_hand_over(struct machine *machine, bool is_from_template, struct error *err);
int machine_refresh(struct machine *machine, struct error *err); /* its time and entropy */

/* The room that a clone of this machine's disk takes. */
uint64_t host_clone_mib(const struct host *host, const struct machine_files *source);
/* Runs a step that clones the source's disk into `files`, if the host has room for that. It uses
 * and clears `room`, which may be empty. */
int host_clone(struct host *host, int (*step)(void *files, struct error *),
	       struct machine_files *files, struct disk_claim *room, struct error *err);
int machine_check_cpu(const struct manifest *manifest, struct error *err); /* for saved memory */

/* Both flush the disk first, so that it is whole even if the memory never runs again. */
int machine_pause(struct machine *machine, struct error *err);
int machine_suspend(struct machine *machine, struct error *err);

/* Pauses it at once, since a flush would need the room that the host lacks. */
int machine_hold(struct machine *machine, struct error *err);

struct capture {
	struct machine_files draft; /* whose source is the machine's folder */
	bool with_memory;
	struct disk_claim room; /* which the caller clears */
	int64_t paused_ms;
};
uint64_t machine_capture_mib(const struct machine *machine, bool with_memory); /* at most */
/* Fills the draft with the machine as it is now, if the host has room for that. */
int machine_capture(struct machine *machine, struct capture *capture, struct error *err);

/* From paused or suspended. If its agent does not take the time and fresh entropy, the machine is
 * left paused. */
int machine_wake(struct machine *machine, struct error *err);
/* After a pause of our own. Its entropy and identity still hold, so it runs even if its agent does
 * not answer. */
int machine_run_on(struct machine *machine, struct error *err);

int machine_flush_disk(struct machine *machine, struct error *err); /* if it is running */
int machine_halt(struct machine *machine, struct error *err);       /* ends the VMM; files stay */
int machine_destroy(struct machine *machine, struct error *err);

/* Takes over the cell that an earlier daemon left, or ends it if it holds nothing. After a failure
 * the cell may still run. */
int machine_adopt(struct machine *machine, struct error *err);
