#include "gateway/dns_bindings.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fiber.h"
#include "base/text.h"

#define SHORTEST_LIFE SECONDS(60)
#define LONGEST_LIFE SECONDS(300)
#define SWEEP_EVERY SECONDS(10)

/* The file is an array of these. An empty name marks a free slot. */
struct record {
	uint32_t address;
	char name[NAME_SIZE + 2];
};

struct entry {
	struct record record;
	int64_t expires; /* 0 in a free slot */
};

static struct {
	int file;
	struct entry *entries;
	size_t count;
	struct waitq added;
} table;

static off_t offset_of(size_t index)
{
	return (off_t)(index * sizeof(struct record));
}

/* An index of `table.count` appends. */
static void store(size_t index, struct entry entry)
{
	if (index == table.count) {
		table.count++;
		table.entries = xrealloc(table.entries, table.count * sizeof(entry));
	}
	table.entries[index] = entry;
	if (pwrite(table.file, &entry.record, sizeof(entry.record), offset_of(index)) < 0)
		return; /* on a full disk, the binding still holds until this gateway ends */
}

/* Returns whether any binding is left. */
static bool erase_expired(void)
{
	bool any_left = false;
	for (size_t i = 0; i < table.count; i++) {
		int64_t expires = table.entries[i].expires;
		if (!expires)
			continue;
		if (expires <= now_ms())
			store(i, (struct entry){ 0 });
		else
			any_left = true;
	}
	return any_left;
}

static void sweep_forever(void *unused)
{
	for (;;) {
		if (erase_expired())
			fiber_sleep(SWEEP_EVERY);
		else
			waitq_wait(&table.added, NEVER);
	}
}

/* A record without a valid name becomes a free slot. */
static struct entry entry_from_file(const struct record *record)
{
	struct entry entry = { .record.address = record->address,
			       .expires = deadline_in(SHORTEST_LIFE) };
	struct bytes name = bytes_of(record->name, strnlen(record->name, sizeof(record->name)));
	if (!name_normalise(name, entry.record.name))
		return (struct entry){ 0 };
	return entry;
}

int dns_bindings_open(int fd, struct error *err)
{
	table.file = fd;
	table.count = 0;
	for (size_t i = 0; i < DNS_BINDINGS_MAX; i++) {
		struct record record;
		if (pread(fd, &record, sizeof(record), offset_of(i)) != sizeof(record))
			break;
		store(i, entry_from_file(&record));
	}
	return fiber_spawn(sweep_forever, NULL, err);
}

void dns_bindings_freeze(bool is_frozen, int64_t now)
{
	for (size_t i = 0; i < table.count; i++) {
		int64_t *expires = &table.entries[i].expires;
		if (is_frozen && *expires)
			*expires = NEVER;
		else if (*expires == NEVER)
			*expires = now + SHORTEST_LIFE;
	}
}

/* Picks the binding's own slot, a free one, a new one, or else the one that expires first. */
static size_t slot_for(const struct record *record, int64_t now)
{
	size_t first = 0;
	for (size_t i = 0; i < table.count; i++) {
		const struct entry *entry = &table.entries[i];
		if (entry->record.address == record->address &&
		    text_equal(entry->record.name, record->name))
			return i;
		if (entry->expires < table.entries[first].expires)
			first = i;
	}
	bool is_free = table.count && table.entries[first].expires <= now;
	if (is_free || table.count == DNS_BINDINGS_MAX)
		return first;
	return table.count;
}

void dns_bindings_add(const char *name, uint32_t address, uint32_t ttl_seconds, int64_t now)
{
	int64_t life = greater(lesser(SECONDS(ttl_seconds), LONGEST_LIFE), SHORTEST_LIFE);
	struct entry entry = { .record.address = address, .expires = now + life };
	text_copy(entry.record.name, name);
	store(slot_for(&entry.record, now), entry);
	waitq_wake(&table.added);
}

static bool binds_address(const struct entry *entry, uint32_t address, int64_t now)
{
	return entry->record.address == address && entry->expires > now;
}

bool dns_bindings_contain(const char *name, uint32_t address, int64_t now)
{
	for (size_t i = 0; i < table.count; i++) {
		const struct entry *entry = &table.entries[i];
		if (binds_address(entry, address, now) && text_equal(entry->record.name, name))
			return true;
	}
	return false;
}

static bool is_allowed_by_name(const struct policy *policy, const struct destination *to)
{
	struct verdict verdict;
	struct error err;
	return policy_judge(policy, to, &verdict, &err) == 0 && verdict.by_name;
}

void dns_bindings_fill_name(const struct policy *policy, struct destination *to, int64_t now)
{
	struct destination named = *to;
	for (size_t i = 0; i < table.count; i++) {
		const struct entry *entry = &table.entries[i];
		if (!binds_address(entry, to->address, now))
			continue;
		text_copy(named.name, entry->record.name);
		if (is_allowed_by_name(policy, &named)) {
			*to = named;
			return;
		}
		if (!to->name[0] || policy_denies(policy, &named))
			*to = named;
	}
}
