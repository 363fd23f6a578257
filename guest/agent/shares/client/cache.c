#include "agent/shares/client/cache.h"

#include <sys/stat.h>

#include "agent/shares/client/invalidator.h"
#include "agent/shares/client/mount.h"

#define WATCHED_HOLDS_S (7 * 24 * 3600)
#define UNWATCHED_HOLDS_NS 400000000
#define BLOCK_SIZE                                                                    \
	KIB(128) /* programs size their buffers by it, and each write is a round trip \
		  */

static struct timespec holds_for = { WATCHED_HOLDS_S };
static size_t rechecks; /* under way */

void cache_set_watched(bool is_watched)
{
	if (!is_watched && holds_for.tv_sec)
		cache_drop_everything();
	holds_for.tv_sec = is_watched ? WATCHED_HOLDS_S : 0;
	holds_for.tv_nsec = is_watched ? 0 : UNWATCHED_HOLDS_NS;
}

bool have_same_contents(const struct share_attributes *a, const struct share_attributes *b)
{
	return a->size == b->size && a->modified.tv_sec == b->modified.tv_sec &&
	       a->modified.tv_nsec == b->modified.tv_nsec;
}

void cache_drop_file(struct node *node)
{
	node->was_dropped = true;
	const struct entry *entry = node->names;
	invalidate_file(node->id, entry ? entry->folder_id : 0);
}

/* This finds the changes that nobody has reported. A drop makes the kernel ignore the attributes
 * that are on their way to it, so a change that has been reported must not cause a second one. */
void cache_note_attributes(struct node *node, const struct share_attributes *attributes,
			   enum author author)
{
	bool has_changed = !have_same_contents(&node->attributes, attributes);
	if (author == BY_ANYONE && has_changed && node->may_have_pages && !node->was_dropped)
		cache_drop_file(node);
	node->attributes = *attributes;
	node->was_dropped = false;
}

struct fuse_attr_out cache_attributes_for_kernel(const struct share_attributes *attributes)
{
	return (struct fuse_attr_out){
		.attr_valid = (uint64_t)holds_for.tv_sec,
		.attr_valid_nsec = (uint32_t)holds_for.tv_nsec,
		.attr = {
			.ino = attributes->inode,
			.size = attributes->size,
			.blocks = attributes->blocks,
			.atime = (uint64_t)attributes->accessed.tv_sec,
			.mtime = (uint64_t)attributes->modified.tv_sec,
			.ctime = (uint64_t)attributes->changed.tv_sec,
			.atimensec = (uint32_t)attributes->accessed.tv_nsec,
			.mtimensec = (uint32_t)attributes->modified.tv_nsec,
			.ctimensec = (uint32_t)attributes->changed.tv_nsec,
			.mode = attributes->mode,
			.nlink = attributes->links,
			.uid = the_mount.is_folder ? the_mount.uid : attributes->uid,
			.gid = the_mount.is_folder ? the_mount.gid : attributes->gid,
			.rdev = (uint32_t)attributes->device,
			.blksize = BLOCK_SIZE,
		},
	};
}

static struct fuse_entry_out entry_for_kernel(uint64_t id)
{
	return (struct fuse_entry_out){
		.nodeid = id,
		.entry_valid = (uint64_t)holds_for.tv_sec,
		.entry_valid_nsec = (uint32_t)holds_for.tv_nsec,
	};
}

struct fuse_entry_out cache_add_name(struct node *folder, const char *name,
				     const struct share_attributes *attributes, enum author author)
{
	struct node *node = node_count_lookup(attributes);
	entry_set(folder, name, node);
	cache_note_attributes(node, attributes, author);

	struct fuse_attr_out shown = cache_attributes_for_kernel(attributes);
	struct fuse_entry_out entry = entry_for_kernel(node->id);
	entry.attr_valid = shown.attr_valid;
	entry.attr_valid_nsec = shown.attr_valid_nsec;
	entry.attr = shown.attr;
	return entry;
}

static void drop_entry(struct entry *entry)
{
	invalidate_name(entry->folder_id, entry->name);
	entry_remove(entry);
}

struct fuse_entry_out cache_add_absent_name(struct node *folder, const char *name)
{
	entry_set(folder, name, NULL);
	struct entry *oldest = entries_oldest_in_excess();
	if (oldest)
		drop_entry(oldest);
	return entry_for_kernel(0);
}

static int encode_recheck(struct call *call, struct buffer *fields)
{
	field_put_text(fields, SF_NAME, call_name(call, 0));
	return 0;
}

/* After a lost connection everything is checked again. */
static void finish_recheck(struct call *call, const struct reply *reply)
{
	rechecks--;
	const struct node *folder = call_node(call);
	struct entry *entry = folder ? entry_find(folder, call_name(call, 0)) : NULL;
	if (!entry || reply->errnum == ENOTCONN)
		return;
	if (entry->node && entry->node->id != reply->attributes.id)
		drop_entry(entry);
}

static const struct operation recheck = { SHARE_LOOK_UP, encode_recheck, finish_recheck };

/* Dropping a name makes getcwd fail below it, and removes what is mounted on it. So the name of a
 * folder or of an open file is dropped only once it is known to have changed. */
static void suspect_entry(struct entry *entry)
{
	const struct node *node = entry->node;
	if (!node || (!S_ISDIR(node->attributes.mode) && !node->opens)) {
		drop_entry(entry);
		return;
	}
	rechecks++;
	calls_add_own(&recheck, entry->folder_id, bytes_of(entry->name, strlen(entry->name) + 1));
}

void cache_suspect_name(struct node *folder, const char *name)
{
	struct entry *entry = entry_find(folder, name);
	/* An unknown name is not dropped: a lookup that is under way gets the new file. A listing
	 * that is under way must be cached before the folder is dropped. */
	if (entry)
		suspect_entry(entry);
	else
		invalidator_await_folder(folder->id);
	cache_drop_file(folder);
}

void cache_drop_everything(void)
{
	FOREACH_NODE(node)
	{
		node->was_dropped = true;
		invalidate_file(node->id, 0);
		for (struct entry *entry = node->children, *next; entry; entry = next) {
			next = entry->next_child;
			suspect_entry(entry);
		}
	}
}

static void apply_change(struct bytes change)
{
	struct node *node = node_find(field_get_u64(change, SF_ID));
	const char *name = field_get_text(change, SF_NAME);
	if (node && name && field_get_u64(change, SF_CONTENTS)) {
		const struct entry *entry = entry_find(node, name);
		node = entry ? entry->node : NULL;
		name = NULL;
	}
	if (node && name)
		cache_suspect_name(node, name);
	else if (node)
		cache_drop_file(node);
}

void cache_apply_changes(struct bytes changes)
{
	for (struct field field; field_next(&changes, &field);) {
		if (field.number == SF_EVERYTHING)
			cache_drop_everything();
		else if (field.number == SF_CHANGE)
			apply_change(field.value);
	}
}

/* The kernel writes a changed page before it drops it. */
void cache_write_back(void)
{
	FOREACH_NODE(node)
	if (node->writers && node->may_have_pages)
		cache_drop_file(node);
}

struct held_message {
	int fd;
	uint8_t bytes[];
};

static void send_held_message(struct call *call, const struct reply *reply)
{
	const struct held_message *held = ARGUMENTS(call, held_message);
	size_t length = call->request->head.len - sizeof(*call->request) - sizeof(*held);
	invalidator_send(held->fd, bytes_of(held->bytes, length));
}

void cache_send_when_current(int fd, struct bytes message)
{
	/* Replies come in order, so the ping's comes after those of the rechecks. */
	static const struct operation await_rechecks = { SHARE_PING, NULL, send_held_message };
	if (!rechecks) {
		invalidator_send(fd, message);
		return;
	}
	scoped(buffer) held = { 0 };
	buffer_add(&held, BYTES_OF(fd));
	buffer_add(&held, message);
	calls_add_own(&await_rechecks, SHARE_ROOT_ID, buffer_bytes(&held));
}

void cache_reply_when_current(const struct call *call, struct bytes result)
{
	if (!call->request->head.unique)
		return;
	scoped(buffer) message = { 0 };
	kernel_put_reply(call->request, result, &message);
	cache_send_when_current(kernel_device(), buffer_bytes(&message));
}
