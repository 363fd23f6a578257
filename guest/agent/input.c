#include "agent/input.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/link.h"
#include "wire/fields.h"

static void forget_waiting(struct input *input)
{
	buffer_clear(&input->kept);
	input->waiting = buffer_bytes(&input->kept);
}

/* Moves `data` past what the pipe takes. False if the pipe has closed. */
static bool write_some(struct input *input, struct bytes *data)
{
	if (!data->len)
		return true;
	ssize_t n = write(input->pipe.fd, data->at, data->len);
	if (n < 0 && errno == EAGAIN)
		return true;
	if (n < 0) {
		input_close(input);
		return false;
	}
	input->written += (uint64_t)n;
	bytes_split(data, (size_t)n, NULL);
	return true;
}

static void on_writable(struct source *pipe)
{
	struct input *input = container_of(pipe, struct input, pipe);
	if (!write_some(input, &input->waiting))
		return;
	loop_want(pipe, input->waiting.len ? EPOLLOUT : 0);
	if (input->waiting.len)
		return;
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, AF_OFFSET, input->written);
	link_reply(input->tag, &fields);
	input->tag = 0;
	forget_waiting(input);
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
	forget_waiting(input);
	if (input->pipe.fd >= 0)
		shutdown(input->pipe.fd, SHUT_WR); /* it may be a socket that is still read */
	loop_close(&input->pipe);
}

/* Finds the part of a request's data that has not been written yet. Returns 0 or an errno. */
static int find_new_data(const struct input *input, struct bytes request, struct bytes *data)
{
	*data = field_get(request, AF_DATA);
	bool has_offset = field_get(request, AF_OFFSET).len;
	if (has_offset) {
		uint64_t offset = field_get_u64(request, AF_OFFSET);
		if (offset > input->written)
			return ERANGE;
		bytes_split(data, lesser(data->len, input->written - offset), NULL);
	} else if (input->waiting.len) {
		/* Without an offset, a request cannot be told from a repeat of the one that waits.
		 */
		return EBUSY;
	}
	if (data->len && input->pipe.fd < 0)
		return EPIPE;
	return 0;
}

void input_feed(struct input *input, uint32_t tag, struct bytes request)
{
	struct bytes data;
	int refusal = find_new_data(input, request, &data);
	if (refusal) {
		link_fail(tag, STEP_OTHER, refusal);
		return;
	}
	/* This request takes the place of any that waits. */
	link_fail(input->tag, STEP_OTHER, EBUSY);
	input->tag = tag;
	input->close_after = field_get_u64(request, AF_CLOSE);
	forget_waiting(input);
	if (!write_some(input, &data))
		return;
	buffer_add(&input->kept, data);
	input->waiting = buffer_bytes(&input->kept);
	on_writable(&input->pipe);
}
