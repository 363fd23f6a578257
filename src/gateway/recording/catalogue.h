/* An index of recorded traffic, which finds the exchange that a replay's request stands for. The
 * recording was written by a gateway that its guest may have taken over, so it is hostile too. */
#pragma once

#include "http/envelope.h"
#include "wire/recording.h"

#define CATALOGUE_ENTRIES_MAX 250000

/* Hashes of a request, from the coarsest to the finest. */
struct request_key {
	uint64_t route;  /* its host, port, method, path, range, and the names in its query */
	uint64_t target; /* also the values in its query */
	uint64_t body;   /* see request_key_add_body */
	bool has_whole_body;
};

struct request_key request_key_of(const char *host, uint16_t port, const struct envelope *request);
void request_key_add_body(struct request_key *key, struct bytes piece); /* empty at the end */

struct catalogue_entry {
	uint64_t offset; /* of its first record */
	struct request_key key;
	bool is_used;
	bool is_lookup;
	uint8_t code; /* of a lookup */
};

/* Zero is empty. */
struct catalogue {
	struct catalogue_entry *entries; /* in the order that they began */
	size_t count;
	struct strings unrecorded; /* what the recording says that it lacks */
};

/* What had ended before `from` counts as used. Other fibers run meanwhile. */
void catalogue_load(struct catalogue *catalogue, int fd, uint64_t from);
void catalogue_clear(struct catalogue *catalogue);

enum match {
	MATCH_NONE,
	MATCH_BUT_QUERY, /* the first unused entry of its route */
	MATCH_BUT_BODY,  /* the first unused one of its target */
	MATCH_REPEATED,  /* the last of the used ones that equal it */
	MATCH_EXACT,     /* the first of the unused ones that equal it */
};

/* Finds the best match. `entry` is NULL for MATCH_NONE. */
enum match catalogue_match(struct catalogue *catalogue, const struct request_key *key,
			   struct catalogue_entry **entry);
/* The first unused lookup of the name, or else the last. NULL if there is none. */
struct catalogue_entry *catalogue_find_lookup(struct catalogue *catalogue, const char *name);

/* Adds the NAME and VALUE fields of a record to an envelope, which borrows them. */
int traffic_read_fields(struct bytes record, struct envelope *envelope, struct error *err);
