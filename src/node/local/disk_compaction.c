#include "node/local/disk_compaction.h"

#include <errno.h>

#include "base/log.h"
#include "node/storage/compaction.h"

#define LOOKED_AT_EVERY SECONDS(5)
/* What a guest has left may be the next thing that it deletes, so a disk is compacted once it has
 * stopped changing, or else after this many looks. */
#define LOOKS_AWAITED_MAX 5

/* A write and a discard both set the file's time. */
static bool is_due(struct allocation *allocation)
{
	struct stat disk;
	if (!machine_is_running(&allocation->machine))
		return false;
	if (stat(files_path(&allocation->machine.files, VM_DISK).text, &disk) < 0)
		return false;
	int64_t written_ns = disk.st_mtim.tv_sec * 1000000000 + disk.st_mtim.tv_nsec;
	bool has_changed = written_ns != allocation->disk_written_ns;
	allocation->disk_written_ns = written_ns;
	if (!has_changed)
		return allocation->looks_since_disk_change > 0;
	return ++allocation->looks_since_disk_change >= LOOKS_AWAITED_MAX;
}

/* A sandbox may be deleted at any moment, and a full disk has its own warning. */
static void report(const struct error *failure)
{
	if (failure->errnum != ENOENT && failure->errnum != ENOSPC)
		log_warning("%s", failure->text);
}

static void compact(struct sandbox_table *table, const char *id)
{
	struct allocation *allocation = sandbox_table_find(table, id);
	if (!allocation)
		return;
	allocation->looks_since_disk_change = 0;
	struct path disk = files_path(&allocation->machine.files, VM_DISK);
	struct error err;
	enum compaction result = file_compact(disk.text, &err);
	if (result == COMPACTION_FAILED)
		report(&err);

	allocation = sandbox_table_find(table, id);
	if (allocation && result == COMPACTION_UNFINISHED)
		allocation->looks_since_disk_change = LOOKS_AWAITED_MAX;
}

static void keep_compacting(void *arg)
{
	struct sandbox_table *table = arg;
	while (fiber_sleep(LOOKED_AT_EVERY)) {
		scoped(strings) due = { 0 };
		FOREACH_ALLOCATION(allocation, table)
			if (is_due(allocation))
				strings_add(&due, "%s", allocation->machine.id);
		for (size_t i = 0; i < due.count && !table->host->is_leaving; i++)
			compact(table, due.items[i]);
	}
}

int disk_compaction_start(struct sandbox_table *table, struct error *err)
{
	return fiber_spawn(keep_compacting, table, err);
}
