/* What the local node keeps in memory about its sandboxes. A sandbox that runs, or is about to,
 * has an allocation of the host's capacity. One that is suspended or stopped is only a folder. */
#pragma once

#include <sys/stat.h>
#include <uthash.h>

#include "base/json.h"
#include "node/machine/machine.h"

struct allocation {
	struct machine machine;
	uint64_t memory_mib;
	bool is_spare; /* claimed from the pool, and not yet handed over */

	/* Kept by the disk watch, and only while the host's disk is low. */
	struct stat disk_at_last_look;
	bool disk_is_growing;

	/* Kept by the disk compaction. The count is 0 while there is nothing new to compact. */
	int64_t disk_written_ns;
	unsigned looks_since_disk_change;

	/* A fork's first child holds the room for the snapshot, which thus goes when the child
	 * does. */
	char awaited_snapshot[ID_SIZE];
	struct disk_claim snapshot_room;

	UT_hash_handle hh;
};

struct sandbox_table {
	struct host *host;
	struct allocation *allocations; /* by the machine's id */
	json_t *given_up; /* by sandbox, why it could not be taken over; until it is used again */
};

#define FOREACH_ALLOCATION(each, table) \
	for (struct allocation *each = (table)->allocations; each; each = (each)->hh.next)

void sandbox_table_init(struct sandbox_table *table, struct host *host);

/* Each returns NULL if the sandbox has none. */
struct allocation *sandbox_table_find(const struct sandbox_table *table, const char *id);
struct instance *sandbox_table_find_instance(const struct sandbox_table *table, const char *id);

/* Returns the machine of the sandbox's allocation, or else fills in `unallocated` and returns that.
 */
struct machine *sandbox_table_machine(const struct sandbox_table *table, const char *id,
				      struct machine *unallocated);

/* Both copy the machine into a new allocation. Only the first checks that there is capacity. */
struct allocation *sandbox_table_admit(struct sandbox_table *table, const struct machine *machine,
				       struct error *err);
struct allocation *sandbox_table_add(struct sandbox_table *table, const struct machine *machine);

/* Changes the memory that the host has promised to an allocation. */
void sandbox_table_promise(struct sandbox_table *table, struct allocation *allocation,
			   uint64_t mib);

/* Frees the sandbox's allocation, unless its machine still has a VMM. */
void sandbox_table_release_if_idle(struct sandbox_table *table, const char *id);

void sandbox_table_note_given_up(struct sandbox_table *table, const char *id, const char *why);
const char *sandbox_table_why_given_up(const struct sandbox_table *table,
				       const char *id); /* or NULL */
void sandbox_table_forget_given_up(struct sandbox_table *table, const char *id);
