#include "agent/shares/client/contents.h"

#include <sys/stat.h>

#include "agent/shares/client/cache.h"
#include "agent/shares/client/handles.h"
#include "agent/shares/client/invalidator.h"
#include "agent/shares/client/locks.h"
#include "base/alloc.h"

bool flags_write(uint32_t open_flags)
{
	return (open_flags & O_ACCMODE) != O_RDONLY;
}

/* A file that is open only for writing cannot be mapped, so it can bypass the cache. That saves a
 * copy, and keeps an append in one piece. Only a cached write clears the set-id bits. */
struct fuse_open_out open_for_kernel(struct node *node, uint32_t open_flags)
{
	bool is_set_id = node->attributes.mode & (S_ISUID | S_ISGID);
	bool is_direct = (open_flags & O_ACCMODE) == O_WRONLY && !is_set_id;
	uint64_t kind =
		(flags_write(open_flags) ? HANDLE_WRITES : 0) | (is_direct ? HANDLE_IS_DIRECT : 0);
	if (!is_direct)
		node->may_have_pages = true;
	return (struct fuse_open_out){
		.fh = handle_new() | kind,
		.open_flags = FOPEN_KEEP_CACHE | (is_direct ? FOPEN_DIRECT_IO : 0),
	};
}

static uint32_t flags_of_open(const struct call *call)
{
	return ARGUMENTS(call, fuse_open_in)->flags;
}

/* A file without a name can be opened through /proc, if it is open already. */
static int encode_open(struct call *call, struct buffer *fields)
{
	const struct node *node = call_node(call);
	bool is_nameless = !node->names && node->opens > 1 && call_is_retry(call);
	field_put_u64(fields, SF_WRITES, flags_write(flags_of_open(call)));
	field_put_u64(fields, SF_RECLAIMS, is_nameless || call_has_pinned(call, node));
	return 0;
}

static void finish_open(struct call *call, const struct reply *reply)
{
	struct node *node = call_node(call);
	call_end_retry(call);
	if (reply->errnum) {
		node_remove_open(node, flags_write(flags_of_open(call)));
		call_fail(call, reply->errnum);
		return;
	}
	cache_note_attributes(node, &reply->attributes, BY_ANYONE);
	struct fuse_open_out open = open_for_kernel(node, flags_of_open(call));
	cache_reply_when_current(call, BYTES_OF(open));
}

/* The open counts from here, so that no close of the file can overtake it. */
void begin_open(struct kernel_request *request)
{
	static const struct operation open_operation = { SHARE_OPEN, encode_open, finish_open };
	const struct fuse_open_in *in = (const void *)request->arguments;
	node_add_open(node_find(request->head.nodeid), flags_write(in->flags));
	calls_add(&open_operation, request);
}

void serve_release(struct kernel_request *request)
{
	const struct fuse_release_in *in = (const void *)request->arguments;
	struct node *node = node_find(request->head.nodeid);
	locks_release_handle(node, in->fh);
	node_remove_open(node, in->fh & HANDLE_WRITES);
	kernel_fail(request, 0);
	free(request);
}

static int check_handle(const struct call *call, uint64_t handle)
{
	return handle_is_lost(call_node(call), handle) ? EIO : 0;
}

static int encode_read(struct call *call, struct buffer *fields)
{
	const struct fuse_read_in *in = ARGUMENTS(call, fuse_read_in);
	field_put_u64(fields, SF_OFFSET, in->offset);
	field_put_u64(fields, SF_SIZE, in->size);
	return check_handle(call, in->fh);
}

static void finish_read(struct call *call, const struct reply *reply)
{
	if (reply->errnum)
		kernel_fail(call->request, reply->errnum);
	else
		kernel_reply(call->request, field_get(reply->fields, SF_DATA));
}

const struct operation read_operation = { SHARE_READ, encode_read, finish_read };

static int encode_write(struct call *call, struct buffer *fields)
{
	const struct fuse_write_in *in = ARGUMENTS(call, fuse_write_in);
	bool is_of_mapping = in->write_flags & FUSE_WRITE_CACHE;
	field_put_u64(fields, SF_OFFSET, in->offset);
	field_put_u64(fields, SF_APPENDS, in->flags & O_APPEND && !is_of_mapping);
	call->data = bytes_of(in + 1, in->size);
	return check_handle(call, in->fh);
}

static void finish_write(struct call *call, const struct reply *reply)
{
	if (reply->errnum) {
		kernel_fail(call->request, reply->errnum);
		return;
	}
	const struct fuse_write_in *in = ARGUMENTS(call, fuse_write_in);
	struct node *node = call_node(call);
	cache_note_attributes(node, &reply->attributes, BY_THIS_CALL);
	const struct fuse_write_out written = { in->size };
	uint64_t offset = field_get_u64(reply->fields, SF_OFFSET);
	if (in->fh & HANDLE_IS_DIRECT && node->may_have_pages) {
		scoped(buffer) message = { 0 };
		kernel_put_reply(call->request, BYTES_OF(written), &message);
		invalidate_pages(node->id, offset, in->size, buffer_bytes(&message));
		return;
	}
	kernel_reply(call->request, BYTES_OF(written));
	/* The kernel has cached an append at the end that it knew, and another guest was first. */
	if (offset != in->offset)
		cache_drop_file(node);
}

const struct operation write_operation = { SHARE_WRITE, encode_write, finish_write };

static int encode_sync(struct call *call, struct buffer *fields)
{
	if (call->request->head.opcode == FUSE_FSYNCDIR)
		return 0;
	return check_handle(call, ARGUMENTS(call, fuse_fsync_in)->fh);
}

static void finish_sync(struct call *call, const struct reply *reply)
{
	kernel_fail(call->request, reply->errnum);
}

const struct operation sync_operation = { SHARE_SYNC, encode_sync, finish_sync };

static int encode_allocate(struct call *call, struct buffer *fields)
{
	const struct fuse_fallocate_in *in = ARGUMENTS(call, fuse_fallocate_in);
	field_put_u64(fields, SF_OFFSET, in->offset);
	field_put_u64(fields, SF_SIZE, in->length);
	field_put_u64(fields, SF_FLAGS, in->mode);
	return check_handle(call, in->fh);
}

static void finish_allocate(struct call *call, const struct reply *reply)
{
	if (!reply->errnum)
		cache_note_attributes(call_node(call), &reply->attributes, BY_THIS_CALL);
	kernel_fail(call->request, reply->errnum);
}

const struct operation allocate_operation = { SHARE_ALLOCATE, encode_allocate, finish_allocate };
