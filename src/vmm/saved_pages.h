/* Brings a file of saved memory up to date, and writes only what differs. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define GUEST_PAGE KIB(4)

/* Remembers what the file holds, as a hash of each page that has been looked at. */
struct saved_pages;

/* `holds_original` says that the file is a copy of the memory which the guest started from. */
struct saved_pages *saved_pages_new(uint64_t memory_bytes, bool holds_original);
void saved_pages_free(struct saved_pages *saved); /* NULL is fine */

/* From here on, updates fail rather than write more than this in all. 0 is no limit. */
void saved_pages_set_limit(struct saved_pages *saved, uint64_t bytes);

bool saved_pages_knows(const struct saved_pages *saved, uint64_t offset);

struct saved_files {
	int original; /* what the guest started from, and so is in the host's cache */
	int next;     /* the file that is brought up to date */
};

/* The next two block. Several threads may call them, for different pages. */

/* Finds out what the file holds in a range. It overwrites `room`, which has that length. */
void saved_pages_learn(struct saved_pages *saved, struct saved_files files, uint64_t offset,
		       uint8_t *room, size_t length);
/* After a failure, `saved` is of no more use. */
int saved_pages_update(struct saved_pages *saved, struct saved_files files, uint64_t offset,
		       struct bytes pages, struct error *err);
