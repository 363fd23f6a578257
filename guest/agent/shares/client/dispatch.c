#include "agent/shares/client/dispatch.h"

#include "agent/shares/client/contents.h"
#include "agent/shares/client/locks.h"
#include "agent/shares/client/mount.h"
#include "agent/shares/client/names.h"
#include "base/alloc.h"

#define AGENT_PID 1
#define MINOR_VERSION 31
#define PAGE_BYTES 4096
#define BACKGROUND_MAX 16

/* There is no write-back cache: the kernel would then trust its own size over the server's. */
static void serve_init(struct kernel_request *request)
{
	const struct fuse_init_in *in = (const void *)request->arguments;
	const uint32_t wanted = FUSE_ASYNC_READ | FUSE_ASYNC_DIO | FUSE_BIG_WRITES |
				FUSE_MAX_PAGES | FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS |
				FUSE_PARALLEL_DIROPS | FUSE_DO_READDIRPLUS | FUSE_READDIRPLUS_AUTO |
				FUSE_CACHE_SYMLINKS;
	const struct fuse_init_out out = {
		.major = FUSE_KERNEL_VERSION,
		.minor = MINOR_VERSION,
		.max_readahead = in->max_readahead,
		.flags = in->flags & wanted,
		.max_background = BACKGROUND_MAX,
		.congestion_threshold = BACKGROUND_MAX,
		.max_write = SHARE_DATA_MAX,
		.time_gran = 1,
		.max_pages = SHARE_DATA_MAX / PAGE_BYTES,
	};
	kernel_reply(request, BYTES_OF(out));
	share_set_read_ahead();
	free(request);
}

static void serve_forget(struct kernel_request *request)
{
	const struct fuse_forget_in *in = (const void *)request->arguments;
	node_forget(request->head.nodeid, in->nlookup);
	free(request);
}

static void serve_batch_forget(struct kernel_request *request)
{
	const struct fuse_batch_forget_in *in = (const void *)request->arguments;
	const struct fuse_forget_one *each = (const void *)(in + 1);
	for (uint32_t i = 0; i < in->count; i++)
		node_forget(each[i].nodeid, each[i].nlookup);
	free(request);
}

static void serve_interrupt(struct kernel_request *request)
{
	const struct fuse_interrupt_in *in = (const void *)request->arguments;
	calls_interrupt(in->unique);
	free(request);
}

static void (*const local_handlers[])(struct kernel_request *) = {
	[FUSE_INIT] = serve_init,           [FUSE_FORGET] = serve_forget,
	[FUSE_INTERRUPT] = serve_interrupt, [FUSE_BATCH_FORGET] = serve_batch_forget,
	[FUSE_FLUSH] = serve_flush,         [FUSE_RELEASE] = serve_release,
};

static const struct operation *const operations[] = {
	[FUSE_LOOKUP] = &look_up_operation,  [FUSE_GETATTR] = &describe_operation,
	[FUSE_SETATTR] = &set_operation,     [FUSE_READLINK] = &read_link_operation,
	[FUSE_READDIR] = &list_operation,    [FUSE_READDIRPLUS] = &list_operation,
	[FUSE_CREATE] = &make_operation,     [FUSE_MKDIR] = &make_operation,
	[FUSE_MKNOD] = &make_operation,      [FUSE_SYMLINK] = &make_operation,
	[FUSE_LINK] = &link_operation,       [FUSE_STATFS] = &space_operation,
	[FUSE_UNLINK] = &remove_operation,   [FUSE_RMDIR] = &remove_operation,
	[FUSE_RENAME] = &rename_operation,   [FUSE_RENAME2] = &rename_operation,
	[FUSE_READ] = &read_operation,       [FUSE_WRITE] = &write_operation,
	[FUSE_FSYNC] = &sync_operation,      [FUSE_FSYNCDIR] = &sync_operation,
	[FUSE_SETLK] = &lock_operation,      [FUSE_SETLKW] = &lock_operation,
	[FUSE_GETLK] = &test_lock_operation, [FUSE_FALLOCATE] = &allocate_operation,
};

/* Returns 0 or an errno. After ENOSYS the kernel asks no more, and so it opens folders by itself,
 * and caches their listings. */
static int refusal_of(const struct fuse_in_header *head)
{
	bool is_call = head->opcode < COUNT(operations) && operations[head->opcode];
	if (!is_call && head->opcode != FUSE_OPEN)
		return ENOSYS;
	/* The reply would have to come through the agent, which waits for it. */
	if (head->pid == AGENT_PID)
		return EDEADLK;
	return node_find(head->nodeid) ? 0 : ESTALE;
}

void dispatch(struct kernel_request *request)
{
	uint32_t opcode = request->head.opcode;
	if (opcode < COUNT(local_handlers) && local_handlers[opcode]) {
		local_handlers[opcode](request);
		return;
	}
	int errnum = refusal_of(&request->head);
	if (errnum) {
		kernel_fail(request, errnum);
		free(request);
	} else if (opcode == FUSE_OPEN) {
		begin_open(request);
	} else {
		calls_add(operations[opcode], request);
	}
}
