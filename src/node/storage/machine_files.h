/* A machine's folder:
 *
 *   manifest.json  what it is made of
 *   disk           its writable disk
 *   memory         the memory that it was, or will be, restored from; never written
 *   state          its devices' state; the machine is suspended exactly while this exists
 *   checksums.json of all of these, as they were when it was last saved
 *   stranger       its memory came from a snapshot, and has yet to be told who it is
 *   evidence       its gateway's memory of DNS answers
 *   base_*         in a cluster, a link to the template's memory that its own is compared with
 *   archive         in a cluster, the name of the archive that it once equalled
 *   gateway.*      a running gateway's socket and standard error
 *   vmm            a running VMM's own copy of its program, if its driver wants one
 *   next.*         where a running VMM saves the next `memory` and `state`
 *   save-tried     that VMM has been asked to do so, and is not known to have succeeded
 *
 * Each step leaves a folder that makes sense after a crash. They block, so their signature is the
 * one that fiber_offload takes: `files` is a struct machine_files. */
#pragma once

#include "base/file.h"
#include "base/id.h"
#include "node/storage/manifest.h"

#define MACHINES "machines"
#define UNCLAIMED "unclaimed" /* machines that the records do not account for */
#define VM_OWN_PROGRAM "vmm"
#define SAVE_TRIED "save-tried"
#define NEEDS_IDENTITY "stranger"
#define DNS_BINDINGS_FILE "evidence"
#define BASE_PREFIX "base_"
#define ARCHIVE_MARK "parcel"
#define GATEWAY_SOCKET "gateway.socket"
#define GATEWAY_LOG "gateway.log"

struct machine_files {
	char folder[128];
	struct manifest manifest;
	const char *source_folder; /* for the clones */
};

struct machine_files files_of(const char *machine_id); /* without the manifest */
struct path files_path(const struct machine_files *files, const char *name);
/* Neither is true of a file that cannot be looked at. */
bool files_have(const struct machine_files *files, const char *name);
bool files_lack(const struct machine_files *files, const char *name);
/* That a boot has what it needs, and that it is known whether the machine is suspended. */
int files_check(const struct machine_files *files, struct error *err);
uint64_t files_bytes(const struct machine_files *files, const char *name); /* on disk */
bool folder_find_base(const char *folder, struct id *name);

int files_create_blank(void *files, struct error *err); /* an empty disk, and nothing else */
/* The clones are not yet synced. */
int files_clone(void *files, struct error *err); /* of a machine that does not run */
int files_clone_disk(void *files, struct error *err);
int files_clone_saved(void *files, struct error *err); /* adds what the source has just saved */
int files_mark_stranger(void *files, struct error *err);
int files_seal(void *files, struct error *err); /* syncs and checksums a clone */
int files_verify(void *files, struct error *err);
int files_sync(void *files, struct error *err);
int files_remove(void *files, struct error *err);

int files_prepare_boot(void *files, struct error *err); /* records the manifest; empty memory */
int files_prepare_launch(void *files, struct error *err);

int files_prepare_save(void *files, struct error *err); /* next.memory is as of the last save */
int files_finish_save(void *files, struct error *err);
int files_abandon_save(void *files, struct error *err);
int files_commit_save(void *files, struct error *err); /* from here on it is suspended */
int files_settle_save(void *files, struct error *err); /* once its VMM is gone */

/* Before the guest writes to the disk again, which the snapshot would then contradict. */
int files_spend_snapshot(void *files, struct error *err);
int files_drop_memory(void *files, struct error *err); /* keeps the disk and the manifest */
