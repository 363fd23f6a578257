#include "agent/input.h"

#include <errno.h>
#include <unistd.h>

#include "agent/link.h"
#include "wire/fields.h"

static void on_writable(struct source *pipe)
{
	struct input *input = container_of(pipe, struct input, pipe);
	if (input->waiting.len) {
		ssize_t n = write(pipe->fd, input->waiting.at, input->waiting.len);
		if (n < 0 && errno != EAGAIN) {
			input_close(input);
			return;
		}
		input->written += (uint64_t)greater(n, 0);
		buffer_drop(&input->waiting, (size_t)greater(n, 0));
	}
	loop_want(pipe, input->waiting.len ? EPOLLOUT : 0);
	if (input->waiting.len)
		return;
	link_reply(input->tag, NULL);
	input->tag = 0;
	buffer_clear(&input->waiting);
	if (input->close_after)
		input_close(input);
}

void input_init(struct input *input, int fd)
{
	*input = (struct input){ .pipe = { .fd = fd, .ready = on_writable } };
}

void input_close(struct input *input)
{
	link_fail(input->tag, STEP_OTHER, EPIPE);
	input->tag = 0;
	buffer_clear(&input->waiting);
	loop_close(&input->pipe);
}

void input_feed(struct input *input, uint32_t tag, struct bytes request)
{
	struct bytes data = field_get(request, AF_DATA);
	bool addressed = field_get(request, AF_OFFSET).len;
	uint64_t offset = addressed ? field_get_u64(request, AF_OFFSET) : input->written;
	if (offset > input->written) {
		link_fail(tag, STEP_OTHER, ERANGE);
		return;
	}
	/* Without an offset, a request cannot be told from a repeat of the one that waits. */
	if (!addressed && input->waiting.len) {
		link_fail(tag, STEP_OTHER, EBUSY);
		return;
	}
	bytes_split(&data, lesser(data.len, input->written - offset), NULL);
	if (data.len && input->pipe.fd < 0) {
		link_fail(tag, STEP_OTHER, EPIPE);
		return;
	}
	link_fail(input->tag, STEP_OTHER, EBUSY);
	input->tag = tag;
	input->close_after = field_get_u64(request, AF_CLOSE);
	buffer_clear(&input->waiting);
	buffer_add(&input->waiting, data);
	on_writable(&input->pipe);
}
