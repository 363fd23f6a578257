#include "gateway/dns_bindings.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fiber.h"
#include "base/text.h"

#define SHORTEST_LIFE SECONDS(60)
#define LONGEST_LIFE SECONDS(300)

/* The file is an array of these. An empty name is a free place. */
struct record {
	uint32_t address;
	char name[NAME_SIZE + 2];
};

static struct {
	int file;
	struct entry {
		struct record record;
		int64_t expires;
	} *entries;
	size_t count;
	struct waitq added;
} evidence;

static void store(size_t index, struct entry entry)
{
	if (index == evidence.count)
		evidence.entries = xrealloc(evidence.entries, ++evidence.count * sizeof(entry));
	evidence.entries[index] = entry;
	/* On a full disk it is good for as long as we live. */
	if (pwrite(evidence.file, &entry.record, sizeof(entry.record),
		   (off_t)(index * sizeof(entry.record))) < 0)
		return;
}

static void erase_expired(void *unused)
{
	for (;;) {
		bool any_left = false;
		for (size_t i = 0; i < evidence.count; i++) {
			if (evidence.entries[i].expires && evidence.entries[i].expires <= now_ms())
				store(i, (struct entry){ 0 });
			any_left = any_left || evidence.entries[i].expires;
		}
		if (any_left)
			fiber_sleep(SECONDS(10));
		else
			waitq_wait(&evidence.added, NEVER);
	}
}

int dns_bindings_open(int fd, struct error *err)
{
	evidence.file = fd;
	evidence.count = 0;
	for (struct record found;
	     evidence.count < DNS_BINDINGS_MAX &&
	     pread(fd, &found, sizeof(found), (off_t)(evidence.count * sizeof(found))) ==
		     sizeof(found);) {
		struct entry entry = { { found.address }, deadline_in(SHORTEST_LIFE) };
		bool sound = name_normalise(
			bytes_of(found.name, strnlen(found.name, sizeof(found.name))),
			entry.record.name);
		store(evidence.count, sound ? entry : (struct entry){ 0 });
	}
	return fiber_spawn(erase_expired, NULL, err);
}

void dns_bindings_freeze(bool is_held, int64_t now)
{
	for (size_t i = 0; i < evidence.count; i++) {
		int64_t *expires = &evidence.entries[i].expires;
		if (is_held && *expires)
			*expires = NEVER;
		else if (*expires == NEVER)
			*expires = now + SHORTEST_LIFE;
	}
}

/* Its own earlier place; else a free one; else a new one; else the one that expires first. */
static size_t place_for(const struct record *record, int64_t now)
{
	size_t first = 0;
	for (size_t i = 0; i < evidence.count; i++) {
		const struct entry *entry = &evidence.entries[i];
		if (entry->record.address == record->address &&
		    text_equal(entry->record.name, record->name))
			return i;
		if (entry->expires < evidence.entries[first].expires)
			first = i;
	}
	bool is_free = evidence.count && evidence.entries[first].expires <= now;
	return is_free || evidence.count == DNS_BINDINGS_MAX ? first : evidence.count;
}

void dns_bindings_add(const char *name, uint32_t address, uint32_t ttl_seconds, int64_t now)
{
	struct entry entry = { { address },
			       now + greater(lesser(SECONDS(ttl_seconds), LONGEST_LIFE),
					     SHORTEST_LIFE) };
	text_copy(entry.record.name, name);
	store(place_for(&entry.record, now), entry);
	waitq_wake(&evidence.added);
}

bool dns_bindings_contain(const char *name, uint32_t address, int64_t now)
{
	for (const struct entry *entry = evidence.entries;
	     entry && entry < evidence.entries + evidence.count; entry++)
		if (entry->record.address == address && entry->expires > now &&
		    text_equal(entry->record.name, name))
			return true;
	return false;
}

/* A name that admits the flow comes first; then one that it is to be refused for. */
void dns_bindings_fill_name(const struct policy *policy, struct destination *to, int64_t now)
{
	struct destination named = *to;
	for (size_t i = 0; i < evidence.count; i++) {
		const struct entry *entry = &evidence.entries[i];
		if (entry->record.address != to->address || entry->expires <= now)
			continue;
		text_copy(named.name, entry->record.name);
		struct verdict verdict;
		struct error err;
		bool admits = policy_judge(policy, &named, &verdict, &err) == 0 && verdict.by_name;
		if (admits || !to->name[0] || policy_denies_name(policy, named.name, to->port))
			*to = named;
		if (admits)
			return;
	}
}
