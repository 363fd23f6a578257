#include "node/local/table.h"

#include "base/alloc.h"

void sandbox_table_init(struct sandbox_table *table, struct host *host)
{
	*table = (struct sandbox_table){ .host = host, .given_up = json_object() };
}

struct allocation *sandbox_table_find(const struct sandbox_table *table, const char *id)
{
	struct allocation *allocation;
	HASH_FIND_STR(table->allocations, id, allocation);
	return allocation;
}

struct instance *sandbox_table_find_instance(const struct sandbox_table *table, const char *id)
{
	struct allocation *allocation = sandbox_table_find(table, id);
	return allocation ? allocation->machine.instance : NULL;
}

struct machine *sandbox_table_machine(const struct sandbox_table *table, const char *id,
				      struct machine *unallocated)
{
	struct allocation *allocation = sandbox_table_find(table, id);
	if (allocation)
		return &allocation->machine;
	*unallocated = machine_of(table->host, id);
	return unallocated;
}

void sandbox_table_promise(struct sandbox_table *table, struct allocation *allocation, uint64_t mib)
{
	table->host->capacity.promised_mib -= allocation->memory_mib;
	table->host->capacity.promised_mib += mib;
	allocation->memory_mib = mib;
}

struct allocation *sandbox_table_add(struct sandbox_table *table, const struct machine *machine)
{
	struct allocation *allocation = xzalloc(sizeof(*allocation));
	allocation->machine = *machine;
	HASH_ADD_STR(table->allocations, machine.id, allocation);
	table->host->capacity.sandboxes++;
	sandbox_table_promise(table, allocation, machine_cost_mib(machine));
	return allocation;
}

struct allocation *sandbox_table_admit(struct sandbox_table *table, const struct machine *machine,
				       struct error *err)
{
	if (capacity_check(&table->host->capacity, machine_cost_mib(machine), err) < 0)
		return NULL;
	return sandbox_table_add(table, machine);
}

void sandbox_table_release_if_idle(struct sandbox_table *table, const char *id)
{
	struct allocation *allocation = sandbox_table_find(table, id);
	if (!allocation || allocation->machine.instance)
		return;
	table->host->capacity.sandboxes--;
	sandbox_table_promise(table, allocation, 0);
	disk_claim_clear(&allocation->machine.room);
	disk_claim_clear(&allocation->snapshot_room);
	HASH_DEL(table->allocations, allocation);
	free(allocation);
}

void sandbox_table_note_given_up(struct sandbox_table *table, const char *id, const char *why)
{
	json_object_set_new(table->given_up, id, json_string(why));
}

const char *sandbox_table_why_given_up(const struct sandbox_table *table, const char *id)
{
	return json_get_text(table->given_up, id);
}

void sandbox_table_forget_given_up(struct sandbox_table *table, const char *id)
{
	json_object_del(table->given_up, id);
}
