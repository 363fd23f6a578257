#include "agent/shares/client/nodes.h"

#include <limits.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/alloc.h"

#define ABSENT_MAX 16384
#define DEPTH_MAX (PATH_MAX / 2)

static struct node *nodes;
static struct entry *entries, *absent;
static size_t absent_count;

/* The analyser takes the bytes of a key for garbage, and loses track of the tables' links. */
// NOLINTBEGIN(clang-analyzer-core.*,clang-analyzer-unix.Malloc)
struct node *node_find(uint64_t id)
{
	struct node *node;
	HASH_FIND(hh, nodes, &id, sizeof(id), node);
	return node;
}

struct node *nodes_first(void)
{
	return nodes;
}

struct node *node_count_lookup(const struct share_attributes *attributes)
{
	struct node *node = node_find(attributes->id);
	if (!node) {
		node = xzalloc(sizeof(*node));
		*node = (struct node){ attributes->id, .attributes = *attributes };
		HASH_ADD(hh, nodes, id, sizeof(node->id), node);
	}
	node->lookups++;
	return node;
}

void nodes_init(void)
{
	node_count_lookup(&(struct share_attributes){ .id = SHARE_ROOT_ID, .mode = S_IFDIR });
}

void node_release(struct node *node)
{
	if (node->lookups || node->opens || node->id == SHARE_ROOT_ID)
		return;
	while (node->names)
		entry_remove(node->names);
	while (node->children)
		entry_remove(node->children);
	HASH_DEL(nodes, node);
	free(node);
}

void node_forget(uint64_t id, uint64_t lookups)
{
	struct node *node = node_find(id);
	if (!node)
		return;
	node->lookups -= lesser(lookups, node->lookups);
	node_release(node);
}

/* The depth is bounded, since entries that are out of date may form a cycle. */
static bool add_path(const struct node *node, struct buffer *path, int depth)
{
	if (node->id == SHARE_ROOT_ID)
		return true;
	const struct entry *entry = node->names;
	if (!entry || depth == DEPTH_MAX || !add_path(entry->folder, path, depth + 1))
		return false;
	if (path->len)
		buffer_add_text(path, "/");
	buffer_add_text(path, entry->name);
	return true;
}

bool node_path(const struct node *node, struct buffer *path)
{
	return add_path(node, path, 0);
}

struct entry *entry_find(const struct node *folder, const char *name)
{
	scoped(buffer) key = { 0 };
	buffer_add(&key, bytes_of(&folder->id, sizeof(folder->id)));
	buffer_add_text(&key, name);
	struct entry *entry;
	HASH_FIND(hh, entries, key.at, key.len, entry);
	return entry;
}

void entry_remove(struct entry *entry)
{
	if (!entry)
		return;
	HASH_DEL(entries, entry);
	DL_DELETE2(entry->folder->children, entry, prev_child, next_child);
	if (entry->node) {
		DL_DELETE2(entry->node->names, entry, prev_name, next_name);
	} else {
		DL_DELETE2(absent, entry, prev_name, next_name);
		absent_count--;
	}
	free(entry);
}

void entry_set(struct node *folder, const char *name, struct node *node)
{
	size_t length = strlen(name);
	struct entry *entry = xzalloc(sizeof(*entry) + length + 1);
	*entry = (struct entry){ folder, node, .folder_id = folder->id };
	memcpy(entry->name, name, length + 1);

	entry_remove(entry_find(folder, name));
	if (node && S_ISDIR(node->attributes.mode))
		entry_remove(node->names); /* a folder has one name */
	HASH_ADD(hh, entries, folder_id, sizeof(entry->folder_id) + length, entry);
	DL_APPEND2(folder->children, entry, prev_child, next_child);
	if (node) {
		DL_PREPEND2(node->names, entry, prev_name, next_name);
	} else {
		DL_APPEND2(absent, entry, prev_name, next_name);
		absent_count++;
	}
}
// NOLINTEND(clang-analyzer-core.*,clang-analyzer-unix.Malloc)

struct entry *entries_oldest_in_excess(void)
{
	return absent_count > ABSENT_MAX ? absent : NULL;
}
