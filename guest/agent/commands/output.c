#include "agent/commands/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/fd.h"

/* A terminal does not say how much it holds, but that is never more than this. */
#define TERMINAL_HOLDS_MAX KIB(128)

static uint8_t scratch[AGENT_CHUNK_MAX];

static void on_unwanted_output(struct source *source)
{
	ssize_t n = read(source->fd, scratch, sizeof(scratch));
	if (n == 0 || (n < 0 && errno != EAGAIN)) {
		loop_close(source);
		free(source);
	}
}

/* Closing the pipe instead would kill a background child with SIGPIPE. */
static void discard_the_rest(struct output_pipe *pipe)
{
	if (pipe->source.fd < 0)
		return;
	loop_want(&pipe->source, 0);
	struct source *sink = xzalloc(sizeof(*sink));
	*sink = (struct source){ .fd = fd_take(&pipe->source.fd), .ready = on_unwanted_output };
	loop_want(sink, EPOLLIN);
}

/* Returns true if the pipe may hold more. */
static bool read_chunk(struct output_pipe *pipe)
{
	struct source *source = &pipe->source;
	uint8_t *room = output_log_room();
	ssize_t n = read(source->fd, room, lesser(AGENT_CHUNK_MAX, pipe->left));
	if (n > 0) {
		output_log_add(&pipe->output->log, pipe->stream, bytes_of(room, (size_t)n));
		pipe->left -= (uint64_t)n;
		if (!pipe->left)
			discard_the_rest(pipe);
	} else if (n == 0 || errno != EAGAIN) {
		loop_close(source);
	}
	return n == AGENT_CHUNK_MAX && source->fd >= 0;
}

/* A busy writer gets a pipe that holds a whole reply, and so is woken once for each. */
static void on_output(struct source *source)
{
	struct output_pipe *pipe = container_of(source, struct output_pipe, source);
	for (size_t total = 0; total < AGENT_READ_MAX; total += AGENT_CHUNK_MAX) {
		if (!read_chunk(pipe))
			break;
		if (output_log_full(&pipe->output->log))
			break;
		if (!pipe->is_widened)
			fcntl(source->fd, F_SETPIPE_SZ, (int)AGENT_READ_MAX);
		pipe->is_widened = true;
	}
	pipe->output->changed(pipe->output);
}

static struct output_pipe pipe_of(struct output *output, int fd, enum agent_field stream)
{
	return (struct output_pipe){
		.source = { .fd = fd, .ready = on_output },
		.output = output,
		.stream = stream,
		.left = UINT64_MAX,
	};
}

void output_init(struct output *output, int out, int errors, void (*changed)(struct output *))
{
	output_log_init(&output->log);
	output->pipes[0] = pipe_of(output, out, AF_STDOUT);
	output->pipes[1] = pipe_of(output, errors, AF_STDERR);
	output->changed = changed;
}

void output_clear(struct output *output)
{
	FOREACH(pipe, output->pipes)
		discard_the_rest(pipe);
	output_log_clear(&output->log);
}

void output_regulate(struct output *output)
{
	FOREACH(pipe, output->pipes)
		loop_want(&pipe->source, output_log_full(&output->log) ? 0 : EPOLLIN);
}

void output_finish(struct output *output)
{
	FOREACH(pipe, output->pipes) {
		int waiting = 0;
		if (pipe->source.fd >= 0)
			ioctl(pipe->source.fd, FIONREAD, &waiting);
		if (waiting)
			pipe->left = (uint64_t)waiting;
		else
			discard_the_rest(pipe);
	}
}

void output_finish_terminal(struct output *output)
{
	struct output_pipe *pipe = &output->pipes[0];
	for (size_t total = 0; total < TERMINAL_HOLDS_MAX;) {
		ssize_t n = read(pipe->source.fd, scratch, sizeof(scratch));
		if (n <= 0)
			break;
		output_log_add(&output->log, pipe->stream, bytes_of(scratch, (size_t)n));
		total += (size_t)n;
	}
	discard_the_rest(pipe);
}

bool output_ended(const struct output *output)
{
	return output->pipes[0].source.fd < 0 && output->pipes[1].source.fd < 0;
}
