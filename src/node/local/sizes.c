#include "node/local/sizes.h"

#include "node/local/states.h"
#include "node/machine/resize.h"

int local_set_size(struct sandbox_table *table, const char *id, const struct vm_size *size,
		   struct error *err)
{
	struct machine unallocated;
	struct machine *machine = sandbox_table_machine(table, id, &unallocated);
	enum node_state state = local_state_of(table, machine, err);
	if (state != NODE_STOPPED && state != NODE_GIVEN_UP)
		return 0;
	return machine_set_size(machine, size, err);
}

enum growth local_grow_disk(struct sandbox_table *table, const char *id, uint64_t disk_mib,
			    struct error *err)
{
	struct allocation *allocation = sandbox_table_find(table, id);
	if (!allocation || !machine_is_running(&allocation->machine))
		return guest_not_running(err);
	return machine_grow_disk(&allocation->machine, disk_mib, err);
}

enum growth local_grow_memory(struct sandbox_table *table, const char *id, uint64_t memory_mib,
			      struct error *err)
{
	struct allocation *allocation = sandbox_table_find(table, id);
	if (!allocation || !machine_is_running(&allocation->machine))
		return guest_not_running(err);
	struct machine *machine = &allocation->machine;
	const struct vm_size size = { .memory_mib = memory_mib };
	uint64_t cost_mib = capacity_cost_mib(machine->files.manifest.platform.driver, &size);
	if (cost_mib > allocation->memory_mib) {
		uint64_t more_mib = cost_mib - allocation->memory_mib;
		if (capacity_check_memory(&table->host->capacity, more_mib, err) < 0)
			return GROWTH_NEEDS_BOOT;
		sandbox_table_promise(table, allocation, cost_mib);
	}
	enum growth growth = machine_grow_memory(machine, memory_mib, err);
	sandbox_table_promise(table, allocation, machine_cost_mib(machine));
	return growth;
}
