#include "node/local/create.h"

#include "base/log.h"
#include "node/local/changes.h"
#include "node/storage/snapshot_files.h"
#include "node/storage/spare_marks.h"

bool local_claim(struct sandbox_table *table, struct pool *pool, const struct spare_order *order,
		 struct id *id)
{
	struct machine machine;
	if (!pool_claim(pool, order, &machine))
		return false;
	struct allocation *allocation = sandbox_table_add(table, &machine);
	allocation->is_spare = true;
	text_copy(id->text, machine.id);
	return true;
}

/* What the host gets back from a sandbox is a guess: at most what that sandbox was promised. */
static uint64_t promised_mib(const struct sandbox_table *table, const struct strings *ids)
{
	uint64_t mib = 0;
	for (size_t i = 0; i < ids->count; i++) {
		const struct allocation *allocation = sandbox_table_find(table, ids->items[i]);
		if (allocation)
			mib += allocation->memory_mib;
	}
	return mib;
}

bool local_make_room(struct sandbox_table *table, struct pool *pool, const struct vm_size *size,
		     const struct strings *leaving)
{
	const struct capacity *capacity = &table->host->capacity;
	uint64_t cost_mib = capacity_cost_mib(table->host->platform.driver, size);
	if (cost_mib > capacity->memory_mib)
		return false;
	while (capacity_available_memory_mib() < cost_mib)
		if (!pool_give_up_one(pool))
			break;
	uint64_t freed_mib = promised_mib(table, leaving);
	if (capacity->promised_mib + cost_mib > capacity->memory_mib + freed_mib)
		return false;
	return cost_mib <= capacity_available_memory_mib() + freed_mib;
}

int local_reserve(struct sandbox_table *table, const char *id, const struct vm_size *size,
		  struct error *err)
{
	if (sandbox_table_find(table, id))
		return 0;
	struct machine machine = machine_of(table->host, id);
	machine.files.manifest.platform = table->host->platform;
	machine.files.manifest.size = *size;
	if (!sandbox_table_admit(table, &machine, err))
		return -1;
	return 0;
}

static int boot_from_snapshot(struct machine *machine, const struct machine_files *snapshot,
			      struct error *err)
{
	struct vm_size *size = &machine->files.manifest.size;
	size->disk_mib = greater(size->disk_mib, snapshot->manifest.size.disk_mib);
	machine->files.source_folder = snapshot->folder;
	if (host_clone(machine->host, files_clone_disk, &machine->files, &machine->room, err) < 0)
		return -1;
	if (files_offload(files_sync, &machine->files, err) < 0)
		return -1;
	return machine_boot(machine, err);
}

static int create_from_snapshot(struct machine *machine, const struct node_source *source,
				struct error *err)
{
	struct machine_files snapshot;
	if (snapshot_files_open(source->snapshot, !source->is_fresh, &snapshot, err) < 0)
		return -1;
	if (source->only_disk || !files_have(&snapshot, VM_STATE))
		return boot_from_snapshot(machine, &snapshot, err);

	machine->files.manifest = snapshot.manifest;
	if (machine_check_cpu(&snapshot.manifest, err) < 0)
		return error_wrap(err, "snapshot %s", source->snapshot);
	if (machine_clone(machine, snapshot.folder, FROM_SNAPSHOT, err) == 0)
		return 0;
	if (err->kind == ERR_PRECONDITION)
		error_wrap(err, "snapshot %s", source->snapshot);
	return -1;
}

static int create_replay(struct machine *machine, const struct node_source *source,
			 struct error *err)
{
	struct machine_files recorded = snapshot_files(source->traffic);
	machine->files.traffic_folder = recorded.folder;
	int result = create_from_snapshot(machine, source, err);
	machine->files.traffic_folder = NULL;
	return result;
}

/* A spare that has gone bad while it waited costs only the time of a plain create. */
static bool hand_over_spare(struct allocation *allocation, const struct node_source *source)
{
	struct machine *machine = &allocation->machine;
	allocation->is_spare = false;
	spare_unmark(machine->id);
	enum memory_origin origin = source->snapshot ? FROM_SNAPSHOT : FROM_TEMPLATE;
	struct error err;
	if (machine_hand_over(machine, origin, &err) < 0) {
		log_warning("%s: its spare is of no use: %s", machine->id, err.text);
		return false;
	}
	return true;
}

static int create(struct sandbox_table *table, struct template_cache *templates, const char *id,
		  const struct node_source *source, struct error *err)
{
	if (local_reserve(table, id, &source->size, err) < 0)
		return -1;
	host_await_platform(table->host);

	/* The allocation stays, since the caller makes one change to a sandbox at a time. */
	struct allocation *allocation = sandbox_table_find(table, id);
	disk_claim_clear(&allocation->snapshot_room);
	if (allocation->is_spare && hand_over_spare(allocation, source))
		return 0;

	struct machine *machine = &allocation->machine;
	struct manifest *manifest = &machine->files.manifest;
	*manifest = (struct manifest){ .platform = table->host->platform, .size = source->size };
	text_copy(manifest->image.hex, source->image);
	machine->defers_init = source->defers_init;
	/* No command has run in a sandbox whose create is unfinished, so a second try starts
	 * afresh. */
	if (machine->instance && machine_halt(machine, err) < 0)
		return -1;
	if (source->traffic)
		return create_replay(machine, source, err);
	if (source->snapshot)
		return create_from_snapshot(machine, source, err);
	return template_cache_clone(templates, machine, err);
}

int local_create(struct sandbox_table *table, struct template_cache *templates, const char *id,
		 const struct node_source *source, struct error *err)
{
	if (create(table, templates, id, source, err) == 0)
		return 0;
	struct error also;
	if (local_change(table, id, NODE_DESTROY, &also) < 0)
		log_error("%s: %s", id, also.text);
	return -1;
}
