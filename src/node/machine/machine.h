/* The steps of a machine's life, for sandboxes, spares and the machines that templates are made
 * from. A step that fails leaves the machine as it was, unless it says otherwise. */
#pragma once

#include "node/machine/instance.h"

struct machine {
	struct host *host;
	char id[ID_SIZE];
	struct machine_files files;
	struct instance *instance; /* NULL while no VMM runs */
	bool yields;               /* it starts on processor time that no other machine wants */
	bool is_held;              /* paused for lack of room, with its disk unflushed */
	bool is_unrefreshed;       /* loaded from disk, and not yet given entropy */
	bool defers_init;          /* see machine_boot */
	struct disk_claim room;    /* booked for its first disk */
};

/* Where the memory of a cloned machine comes from. A template has no connections to lose. */
enum memory_origin { FROM_TEMPLATE, FROM_SNAPSHOT };

struct machine machine_of(struct host *host, const char *id); /* the manifest is left empty */

/* Whether the guest runs, and has its time and identity. */
bool machine_is_running(const struct machine *machine);
struct vm *machine_vm(const struct machine *machine); /* of one that has an instance */
uint64_t machine_cost_mib(const struct machine *machine);

/* Checks that the memory which was saved under `manifest` can run on this CPU. */
int machine_check_cpu(const struct manifest *manifest, struct error *err);

/* Boots from the machine's disk, with the manifest in `machine->files`. Unless the machine defers
 * its init, the image's init has then brought the system up, or has failed to. */
int machine_boot(struct machine *machine, struct error *err);

/* Both copy the folder of a suspended machine and load it; only the second lets the guest run.
 * A failure may leave files. */
int machine_load(struct machine *machine, const char *source_folder, struct error *err);
int machine_clone(struct machine *machine, const char *source_folder, enum memory_origin origin,
		  struct error *err);

/* Gives a spare, whether loaded or running, its owner's policy, the time and fresh entropy. */
int machine_hand_over(struct machine *machine, enum memory_origin origin, struct error *err);
int machine_refresh(struct machine *machine, struct error *err); /* its time and entropy */
int machine_stop_yielding(struct machine *machine, struct error *err);

int machine_flush_disk(struct machine *machine, struct error *err); /* if it is running */
/* Only logs a failure: a guest must not be able to keep itself from being paused or saved. */
void machine_try_flush_disk(struct machine *machine);

/* Stops the vCPUs, and nothing else. */
int machine_freeze(struct machine *machine, struct error *err);
/* Flushes the disk first, so that it is whole even if the memory never runs again. */
int machine_pause(struct machine *machine, struct error *err);
/* Pauses without a flush, which would need the room that the host lacks. */
int machine_hold(struct machine *machine, struct error *err);

/* Resumes a paused or suspended machine. If its agent does not take the time and fresh entropy,
 * the machine is left paused. */
int machine_wake(struct machine *machine, struct error *err);
/* Resumes after a pause of the node's own. The guest's entropy and identity still hold, so it runs
 * even if its agent does not answer. */
int machine_run_on(struct machine *machine, struct error *err);

/* Both end the VMM, and the files stay. After the first, a suspended machine keeps its locks on
 * volumes. The second is for one whose memory will not run again. */
int machine_halt(struct machine *machine, struct error *err);
int machine_halt_for_good(struct machine *machine, struct error *err);
int machine_destroy(struct machine *machine, struct error *err);
void machine_discard(struct machine *machine); /* destroys it, and only logs a failure */

/* Takes over the cell that an earlier daemon left, or ends it if it holds nothing. After a failure
 * the cell may still run. */
int machine_adopt(struct machine *machine, struct error *err);
