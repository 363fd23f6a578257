/* The folders of snapshots. Each is the folder of a suspended or stopped machine that never runs.
 * A draft is built among the machines, where the next start removes it after a crash. */
#pragma once

#include "node/storage/machine_files.h"

#define SNAPSHOTS "snapshots"
#define SNAPSHOT_PREFIX "snap_"

struct machine_files snapshot_files(const char *id); /* the manifest is left empty */
struct machine_files snapshot_draft_files(const char *id);

/* Fills `files`, manifest included. With `verify`, it compares the checksums too. */
int snapshot_files_open(const char *id, bool verify, struct machine_files *files,
			struct error *err);

/* Seals the draft, and moves it among the snapshots. */
int snapshot_files_publish(const char *id, struct error *err);
int snapshot_files_remove(const char *id, struct error *err);
