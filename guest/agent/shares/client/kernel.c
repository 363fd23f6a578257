#include "agent/shares/client/kernel.h"

#include <sys/uio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "wire/share_protocol.h"

#define REQUEST_MAX (SHARE_DATA_MAX + KIB(4))
#define NOT_WORTH_A_COPY KIB(128)

static int device = -1;

int kernel_open(void)
{
	device = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	return device < 0 ? -1 : 0;
}

void kernel_close(void)
{
	close(device);
}

int kernel_device(void)
{
	return device;
}

struct kernel_request *kernel_read(void)
{
	static struct kernel_request *room;
	if (!room)
		room = xrealloc(NULL, REQUEST_MAX);
	ssize_t size = read(device, room, REQUEST_MAX);
	if (size < (ssize_t)sizeof(*room))
		return NULL;
	if ((size_t)size >= NOT_WORTH_A_COPY)
		return take(room);
	return memcpy(xrealloc(NULL, (size_t)size), room, (size_t)size);
}

struct kernel_request *kernel_request_new(uint64_t node_id, struct bytes arguments)
{
	struct kernel_request *request = xzalloc(sizeof(*request) + arguments.len);
	request->head.nodeid = node_id;
	request->head.len = (uint32_t)(sizeof(*request) + arguments.len);
	memcpy(request->arguments, arguments.at, arguments.len);
	return request;
}

static bool send_message(uint64_t unique, int code, struct bytes first, struct bytes second)
{
	struct fuse_out_header head = { (uint32_t)(sizeof(head) + first.len + second.len), code,
					unique };
	const struct iovec parts[] = {
		{ &head, sizeof(head) },
		{ (void *)first.at, first.len },
		{ (void *)second.at, second.len },
	};
	return writev(device, parts, COUNT(parts)) >= 0;
}

void kernel_reply(const struct kernel_request *request, struct bytes result)
{
	if (request->head.unique)
		send_message(request->head.unique, 0, result, bytes_of("", 0));
}

void kernel_fail(const struct kernel_request *request, int errnum)
{
	if (request->head.unique)
		send_message(request->head.unique, -errnum, bytes_of("", 0), bytes_of("", 0));
}

void kernel_put_reply(const struct kernel_request *request, struct bytes result,
		      struct buffer *message)
{
	const struct fuse_out_header head = { (uint32_t)(sizeof(head) + result.len), 0,
					      request->head.unique };
	buffer_add(message, BYTES_OF(head));
	buffer_add(message, result);
}

void kernel_drop_name(uint64_t folder_id, const char *name)
{
	const struct fuse_notify_inval_entry_out entry = { folder_id, (uint32_t)strlen(name) };
	send_message(0, FUSE_NOTIFY_INVAL_ENTRY, BYTES_OF(entry), bytes_of(name, strlen(name) + 1));
}

bool kernel_drop_file(uint64_t id, int64_t offset, int64_t length)
{
	const struct fuse_notify_inval_inode_out inode = { id, offset, length };
	return send_message(0, FUSE_NOTIFY_INVAL_INODE, BYTES_OF(inode), bytes_of("", 0));
}
