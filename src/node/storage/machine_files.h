/* Everything that creates, copies, moves or removes the files of a machine. Its folder holds:
 *
 *   manifest.json   what the machine is made of
 *   disk            its writable disk
 *   memory          the memory that it was, or will be, restored from; never written
 *   state           its devices' state; the machine is suspended exactly while this exists
 *   checksums.json  the checksums of these four, as they were at the last save
 *   *.sums          on btrfs, a cache that spares the checksums most of their reading
 *   stranger        a mark: the memory came from a snapshot, and the guest needs its own identity
 *   evidence        its gateway's DNS bindings
 *   inputs, traffic the recording of a recorded sandbox or a checkpoint; a replay has the second
 *   base_*          in a cluster, a link to the template's memory that its own is compared with
 *   parcel          in a cluster, the name of the archive that the folder once equalled
 *   gateway.*       a running gateway's socket and standard error
 *   vmm             a running VMM's own copy of its program, if its driver wants one
 *   next.*          where a running VMM saves the next `memory` and `state`
 *   save-tried      a mark: the VMM has been asked to save, and is not known to have succeeded */
#pragma once

#include "base/file.h"
#include "base/id.h"
#include "node/storage/manifest.h"

#define MACHINES "machines"
#define UNCLAIMED "unclaimed" /* holds the machines that the records do not account for */

#define SANDBOX_PREFIX "sbx_"

#define VM_OWN_PROGRAM "vmm"
#define SAVE_TRIED "save-tried"
#define NEEDS_IDENTITY "stranger"
#define DNS_BINDINGS_FILE "evidence"
#define INPUTS_FILE "inputs"
#define TRAFFIC_FILE "traffic"
#define BASE_PREFIX "base_"
#define ARCHIVE_PREFIX "par_"
#define ARCHIVE_MARK "parcel"
#define GATEWAY_SOCKET "gateway.socket"
#define GATEWAY_LOG "gateway.log"

struct machine_files {
	char folder[128];
	struct manifest manifest;
	const char *source_folder;  /* what the clone steps copy from */
	const char *traffic_folder; /* for a replay, where they copy the traffic from; else NULL */
};

struct machine_files files_of(const char *machine_id); /* the manifest is left empty */
struct path files_path(const struct machine_files *files, const char *name);

/* Whether a name in MACHINES is one that Airlock gives to unfinished work, which the next start
 * of the daemon removes. Any other name that is no sandbox's belongs to the operator. */
bool machine_id_is_temporary(const char *machine_id);

/* Both are false for a file that cannot be looked at. */
bool files_have(const struct machine_files *files, const char *name);
bool files_lack(const struct machine_files *files, const char *name);

/* Checks that a boot has its files, and that it is known whether the machine is suspended. */
int files_check(const struct machine_files *files, struct error *err);
uint64_t files_bytes(const struct machine_files *files, const char *name); /* allocated on disk */
bool folder_find_base(const char *folder, struct id *name);

/* Renames a folder. One that is at `to` already stays whole, and ends up at `from`. */
int folder_swap_in(const char *from, const char *to); /* -1 with errno set */
/* Moves the folder to UNCLAIMED, for the operator to look at. */
int files_set_aside(const struct machine_files *files, const char *machine_id, struct error *err);

/* Removes a folder, if it is there. It leaves its place in one step, before this first waits. */
int files_discard(const struct machine_files *files, struct error *err);

/* Whether next.memory is as a save has left it. If not, the next save starts from `memory`. */
bool files_hold_last_save(const struct machine_files *files);

/* These three wait, and are no steps. */
int files_seal(const struct machine_files *files, struct error *err); /* syncs and sums a clone */
int files_verify(const struct machine_files *files, struct error *err);
/* Comes after files_finish_save in a suspend. From here on, the machine is suspended. */
int files_commit_save(const struct machine_files *files, struct error *err);

/* A step blocks, and leaves a folder that makes sense after a crash. All that follow are steps. */
typedef int files_step(const struct machine_files *files, struct error *err);
int files_offload(files_step *step, const struct machine_files *files, struct error *err);

/* Making and removing a folder. No clone is synced until files_sync or files_seal. */
files_step files_create_blank;     /* an empty disk, and nothing else */
files_step files_clone;            /* all of a source that does not run */
files_step files_clone_disk;       /* only the source's disk and manifest */
files_step files_clone_saved;      /* adds the memory that a running source has just saved */
files_step files_share_sums;       /* takes over the source's *.sums, and cannot fail */
files_step files_require_identity; /* sets NEEDS_IDENTITY, if there is saved memory */
files_step files_confirm_identity; /* removes that mark */
files_step files_sync;
files_step files_remove;

/* Records the manifest, and extends the disk to its size. There must be no saved memory. */
files_step files_take_size;

/* Starting a VMM. */
files_step files_prepare_boot;   /* files_take_size, and creates empty memory */
files_step files_prepare_launch; /* creates the files that the VMM writes to */

/* Saving memory, in this order. */
files_step files_prepare_save; /* brings next.memory to the state of the last save */
files_step files_finish_save;  /* after the VMM has written */
files_step files_abandon_save; /* instead, if the VMM has failed to */
files_step files_settle_save;  /* after files_commit_save, once the VMM is gone */

/* Giving up saved memory. */
files_step files_spend_snapshot; /* before the guest's writes to the disk contradict the memory */
files_step files_drop_memory;    /* keeps only the disk and the manifest */
