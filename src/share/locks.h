/* A guest's locks on one file. Each of the guest's owners gets an open file description of its own,
 * so the host's kernel decides between owners, guests and hosts alike. No call waits. It fails as
 * share/tree.h does. */
#pragma once

#include "share/backend.h"
#include "wire/lock_ranges.h"

#define LOCK_OWNERS_MAX 2048 /* of one guest, in all of a share's files */

struct lock_request {
	uint64_t owner;
	bool is_flock;
	struct lock_range range;
};

struct file_locks {
	struct lock_owner *owners;
	size_t *owners_in_all;
};

int file_locks_set(struct file_locks *locks, struct tree *tree, const struct tree_file *file,
		   const struct lock_request *request);
/* `in_the_way` gets the type F_UNLCK if the lock could be had. */
int file_locks_test(struct file_locks *locks, struct tree *tree, const struct tree_file *file,
		    const struct lock_request *request, struct lock_range *in_the_way);
void file_locks_clear(struct file_locks *locks);
