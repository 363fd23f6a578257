/* Keeps a file that has lost its last name for as long as any guest has it open. It then lies in
 * the folder `held` under its id, where another server can find it after a suspend or a fork, and
 * it still counts against the limit. A server marks a file as open with a lock on a byte of the
 * file `marks`, so that the marks of a server that dies go with it.
 *
 * Each call fails with -1 and errno. */
#pragma once

#include "share/backend.h"

struct held_files {
	int folder;
	int own_marks;
	int all_marks; /* a second description, to which our own marks show too */
};

int held_files_open(struct held_files *held, int top, bool is_read_only);
void held_files_clear(struct held_files *held);

int held_files_mark(const struct held_files *held, uint64_t id);
int held_files_claim(const struct held_files *held, uint64_t id, bool is_read_only);
void held_files_unmark(const struct held_files *held, uint64_t id); /* and give up the claim */

bool held_files_have(const struct held_files *held, uint64_t id);
struct held_name {
	char text[20];
};
struct held_name held_name_of(uint64_t id);

/* The rest need the ledger's lock for writing. The last two return the cost that they free. */
int held_files_add(const struct held_files *held, int folder, const char *name, uint64_t id);
int64_t held_files_release(const struct held_files *held, uint64_t id); /* unless it is marked */
int64_t held_files_sweep(const struct held_files *held, int64_t older_than_ms);
int64_t held_files_cost(const struct held_files *held);
