/* What the kernel knows of the share: its files as nodes, and the names that lead to them as
 * entries. A node's id is the server's, and is the kernel's too. */
#pragma once

#include <uthash.h>

#include "base/bytes.h"
#include "wire/share_protocol.h"

struct node {
	uint64_t id;
	uint64_t lookups;                   /* that the kernel has yet to forget */
	struct share_attributes attributes; /* as the server last told them */
	bool was_dropped;                   /* from the kernel's cache, since then */
	struct entry *names;                /* the latest first */
	struct entry *children;

	unsigned opens, writers; /* also those that are under way */
	bool may_have_pages;
	uint64_t first_sound_handle; /* earlier handles have lost their locks */
	struct held_lock *locks;
	UT_hash_handle hh;
};

struct entry {
	struct node *folder;
	struct node *node; /* NULL if the kernel has been told that there is no such name */
	struct entry *prev_name, *next_name; /* of that node, or among the absent */
	struct entry *prev_child, *next_child;
	UT_hash_handle hh;
	uint64_t folder_id; /* this and the name are the key */
	char name[];
};

void nodes_init(void);
struct node *node_find(uint64_t id); /* or NULL */
struct node *nodes_first(void);
#define FOREACH_NODE(each) for (struct node *each = nodes_first(); each; each = each->hh.next)

struct node *node_count_lookup(const struct share_attributes *attributes);
void node_forget(uint64_t id, uint64_t lookups);
void node_release(struct node *node); /* frees it if nothing refers to it any more */

/* False if the node has no name that leads to the root. */
bool node_path(const struct node *node, struct buffer *path);

struct entry *entry_find(const struct node *folder, const char *name); /* or NULL */
void entry_set(struct node *folder, const char *name, struct node *node);
void entry_remove(struct entry *entry); /* NULL is fine */

/* The kernel never says when it drops an absent name, so these are bounded. NULL while they fit. */
struct entry *entries_oldest_in_excess(void);
