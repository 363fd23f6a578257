/* The file through which all servers of a volume agree, on one host or on many. Its lock orders
 * their requests. It holds the volume's usage and limit, and a ring of the latest changes, from
 * which each server tells its guest what to drop from its cache.
 *
 * Each call fails with -1 and errno. */
#pragma once

#include <limits.h>

#include "share/backend.h"

#define LEDGER_FILE "ledger"

/* It is stored as it is in memory, and a new ledger reads as zeros. */
struct ledger_head {
	uint64_t used, limit;    /* in bytes; a limit of 0 is none */
	uint64_t position;       /* how many changes there have been */
	int64_t countable_at_ms; /* when `used` may next be counted afresh */
};

struct ledger {
	int fd;
	struct ledger_head head; /* valid while it is locked */
	bool is_changed;
};

int ledger_open(struct ledger *ledger, int top, bool is_read_only);
int ledger_lock(struct ledger *ledger, enum tree_access access);
int ledger_save(struct ledger *ledger); /* the head, ahead of the unlock */
void ledger_unlock(struct ledger *ledger);

/* `name` is NULL for a change of the file itself. */
void ledger_add_change(struct ledger *ledger, uint64_t id, const char *name);
/* Reports the changes since the tree's position, and moves that to the end. */
void ledger_report_changes(const struct ledger *ledger, struct tree *tree);
