/* What a caller's sandboxes, snapshots, templates and build cache take of this node's disk. Scans
 * are costly, so they take turns, and callers who ask for the same thing share one. */
#pragma once

#include "base/fiber.h"
#include "control/sandboxes/space/storage_items.h"
#include "node/node.h"

/* No call here takes longer, unless the database or the disk hangs. */
#define STORAGE_WAIT_MAX SECONDS(90)

/* The server sets the first two members. */
struct storage {
	struct db *db;
	struct node *node;
	struct semaphore reporting, measuring_snapshots;
	struct storage_report *queued;
};

/* The report comes from a scan that began after the call. The caller releases it. */
struct storage_report *storage_report(struct storage *storage, const struct caller *caller,
				      bool covers_host, struct error *err);
const struct storage_items *storage_report_items(const struct storage_report *report);
void storage_report_release(struct storage_report *report); /* NULL is fine */
DEFINE_OWNED(storage_report, storage_report_release);

/* Reads only these snapshots' files. The survey gets a holder for each, in their order. */
int storage_measure_snapshots(struct storage *storage, const struct records *snapshots,
			      struct space_survey *survey, struct error *err);
