/* The FUSE device: reads the kernel's requests, and writes replies and notifications. A request is
 * kept as it came until it is answered, since it may have to be sent to a server again. */
#pragma once

#include <linux/fuse.h>

#include "base/fd.h"

struct kernel_request {
	struct fuse_in_header head; /* `unique` is 0 in a request of our own, which gets no reply */
	_Alignas(uint64_t) uint8_t arguments[];
};

int kernel_open(void); /* returns -1 with errno set */
void kernel_close(void);
int kernel_device(void);

/* The caller frees it. It returns NULL with errno set: EAGAIN, or ENODEV after an unmount. */
struct kernel_request *kernel_read(void);
struct kernel_request *kernel_request_new(uint64_t node_id, struct bytes arguments);

void kernel_reply(const struct kernel_request *request, struct bytes result);
void kernel_fail(const struct kernel_request *request, int errnum); /* 0 is an empty reply */
/* For a reply that is to be written later. */
void kernel_put_reply(const struct kernel_request *request, struct bytes result,
		      struct buffer *message);

#define BYTES_OF(value) bytes_of(&(value), sizeof(value))

/* These wait for requests that are under way, so the thread that answers those must not call them.
 * An offset of -1 drops only the attributes. The second is false if the kernel has no such file. */
void kernel_drop_name(uint64_t folder_id, const char *name);
bool kernel_drop_file(uint64_t id, int64_t offset, int64_t length);
