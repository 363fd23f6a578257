#include "agent/stream.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <utlist.h>

#include "agent/commands/cgroups.h"
#include "agent/files/service.h"
#include "agent/input.h"
#include "agent/link.h"
#include "agent/shares/shares.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "wire/fields.h"

struct guest_stream {
	uint64_t id;
	struct input input;
	struct source output;
	uint32_t open_tag, pull_tag;

	uint16_t port;
	bool connecting;
	size_t addresses_tried;

	/* What the daemon was last sent, kept until it asks for what follows. */
	struct bytes held; /* in `from_port` if it is of a port, else in `ring` */
	struct ring ring;
	struct buffer from_port;
	uint64_t held_from;
	size_t wanted;
	bool ended;
	struct guest_stream *prev, *next;
};

static struct guest_stream *streams;

/* A server may listen on any one of these alone. */
static const char *const own_addresses[] = { "127.0.0.1", "::1", GUEST_ADDRESS };

static struct guest_stream *find(struct bytes request)
{
	struct guest_stream *stream;
	uint64_t id = field_get_u64(request, AF_STREAM);
	DL_SEARCH_SCALAR(streams, stream, id, id);
	return stream;
}

static void discard(struct guest_stream *stream, int errnum)
{
	link_fail(stream->open_tag, STEP_OTHER, errnum);
	link_fail(stream->pull_tag, STEP_OTHER, errnum);
	input_close(&stream->input);
	loop_close(&stream->output);
	ring_clear(&stream->ring);
	buffer_clear(&stream->from_port);
	DL_DELETE(streams, stream);
	free(stream);
}

static ssize_t read_piece(struct guest_stream *stream)
{
	if (stream->port == FILE_SERVICE_PORT)
		return ring_take(&stream->ring, stream->output.fd, stream->wanted, &stream->held);
	uint8_t *room = buffer_room(&stream->from_port, stream->wanted);
	ssize_t n = read(stream->output.fd, room, stream->wanted);
	stream->held = bytes_of(room, (size_t)greater(n, 0));
	return n;
}

/* Answers the pull that waits, or has the loop call again once there is something to answer with.
 */
static void serve_pull(struct guest_stream *stream)
{
	if (!stream->held.len && !stream->ended) {
		ssize_t n = read_piece(stream);
		if (n < 0 && errno != EAGAIN) {
			discard(stream, ECONNRESET);
			return;
		}
		stream->ended = n == 0;
	}
	if (!stream->held.len && !stream->ended) {
		loop_want(&stream->output, EPOLLIN);
		buffer_clear(&stream->from_port);
		return;
	}
	loop_want(&stream->output, 0);
	link_reply_with_data(stream->pull_tag, stream->held);
	stream->pull_tag = 0;
}

static int begin_connect(const struct sockaddr *address, socklen_t size)
{
	auto_fd int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0)
		return -1;
	if (connect(fd, address, size) < 0 && errno != EINPROGRESS)
		return -1;
	return fd_take(&fd);
}

/* `address` is one of own_addresses. */
static int dial(const char *address, uint16_t port)
{
	struct sockaddr_in v4 = { AF_INET, htons(port) };
	if (inet_pton(AF_INET, address, &v4.sin_addr) == 1)
		return begin_connect((struct sockaddr *)&v4, sizeof(v4));
	struct sockaddr_in6 v6 = { AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	return begin_connect((struct sockaddr *)&v6, sizeof(v6));
}

static void dial_next(struct guest_stream *stream)
{
	loop_close(&stream->output);
	while (stream->output.fd < 0 && stream->addresses_tried < COUNT(own_addresses))
		stream->output.fd = dial(own_addresses[stream->addresses_tried++], stream->port);
	if (stream->output.fd < 0)
		discard(stream, ECONNREFUSED);
	else
		loop_want(&stream->output, EPOLLOUT);
}

static void finish_dialing(struct guest_stream *stream)
{
	int errnum = ECONNREFUSED;
	getsockopt(stream->output.fd, SOL_SOCKET, SO_ERROR, &errnum,
		   &(socklen_t){ sizeof(errnum) });
	if (errnum) {
		dial_next(stream);
		return;
	}
	stream->connecting = false;
	loop_want(&stream->output, 0);
	input_init(&stream->input, fcntl(stream->output.fd, F_DUPFD_CLOEXEC, 0));
	link_reply(stream->open_tag, NULL);
	stream->open_tag = 0;
}

static void on_output(struct source *output)
{
	struct guest_stream *stream = container_of(output, struct guest_stream, output);
	if (stream->connecting)
		finish_dialing(stream);
	else
		serve_pull(stream);
}

/* Makes the ends that a process of ours gets: for its input, and for the ring's socket. */
static int open_ends(struct guest_stream *stream, int *its_input, int *its_output)
{
	if (fd_open_pipe(its_input, &stream->input.pipe.fd) < 0)
		return -1;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	stream->output.fd = ends[0];
	*its_output = ends[1];
	return 0;
}

/* Each stream gets a process of its own, so that a file system which hangs holds up nothing else,
 * and so that the kernel checks the user's rights. */
static int start_file_service(struct guest_stream *stream)
{
	auto_fd int cgroup = cgroup_open_for_files();
	if (cgroup < 0)
		return -1;
	auto_fd int its_input = -1, its_output = -1;
	if (open_ends(stream, &its_input, &its_output) < 0)
		return -1;
	if (ring_open(&stream->ring) < 0)
		return -1;

	pid_t pid = cgroup_fork(cgroup);
	if (pid < 0)
		return -1;
	if (pid == 0)
		file_service_run(its_input, its_output, &stream->ring);
	ring_keep_from_children(&stream->ring);
	return 0;
}

static int connect_share(struct guest_stream *stream, struct bytes request)
{
	auto_fd int its_input = -1, its_output = -1;
	if (open_ends(stream, &its_input, &its_output) < 0)
		return -1;
	auto_fd int memory = ring_open_for_another(&stream->ring);
	if (memory < 0)
		return -1;
	int fds[] = {
		[CONNECTION_INPUT] = fd_take(&its_input),
		[CONNECTION_RING_SOCKET] = fd_take(&its_output),
		[CONNECTION_RING_MEMORY] = fd_take(&memory),
	};
	return shares_connect(request, fds);
}

static void create(uint32_t tag, struct bytes request)
{
	struct guest_stream *stream = xzalloc(sizeof(*stream));
	*stream = (struct guest_stream){
		.id = field_get_u64(request, AF_STREAM),
		.output = { .fd = -1, .ready = on_output },
		.open_tag = tag,
		.port = (uint16_t)field_get_u64(request, AF_PORT),
	};
	input_init(&stream->input, -1);
	DL_APPEND(streams, stream);

	if (stream->port != FILE_SERVICE_PORT) {
		stream->connecting = true;
		dial_next(stream);
		return;
	}
	bool is_of_share = field_get_u64(request, AF_SHARE);
	if ((is_of_share ? connect_share(stream, request) : start_file_service(stream)) < 0) {
		discard(stream, errno);
		return;
	}
	stream->open_tag = 0;
	link_reply(tag, NULL);
}

/* The request is repeated if the link broke before it was answered. */
void guest_stream_open(uint32_t tag, struct bytes request)
{
	struct guest_stream *stream = find(request);
	if (!stream)
		create(tag, request);
	else if (stream->connecting)
		stream->open_tag = tag;
	else
		link_reply(tag, NULL);
}

static struct guest_stream *find_open(uint32_t tag, struct bytes request)
{
	struct guest_stream *stream = find(request);
	if (stream && !stream->connecting)
		return stream;
	link_fail(tag, STEP_OTHER, ENOTCONN);
	return NULL;
}

void guest_stream_pull(uint32_t tag, struct bytes request)
{
	struct guest_stream *stream = find_open(tag, request);
	if (!stream)
		return;
	if (field_get_u64(request, AF_OFFSET) > stream->held_from) {
		stream->held_from += stream->held.len;
		stream->held.len = 0;
	}
	uint64_t length = field_get_u64(request, AF_LENGTH);
	stream->wanted = lesser(greater(length, 1), AGENT_READ_MAX);
	stream->pull_tag = tag;
	serve_pull(stream);
}

void guest_stream_push(uint32_t tag, struct bytes request)
{
	struct guest_stream *stream = find_open(tag, request);
	if (stream)
		input_feed(&stream->input, tag, request);
}

void guest_stream_close(uint32_t tag, struct bytes request)
{
	struct guest_stream *stream = find(request);
	if (stream)
		discard(stream, ENOTCONN);
	link_reply(tag, NULL);
}

void guest_streams_keep_only(uint32_t tag, struct bytes request)
{
	for (struct guest_stream *stream = streams, *next; stream; stream = next) {
		next = stream->next;
		if (!fields_have_u64(request, AF_STREAM, stream->id))
			discard(stream, ENOTCONN);
	}
	link_reply(tag, NULL);
}

void guest_streams_forget_requests(void)
{
	for (struct guest_stream *stream = streams; stream; stream = stream->next)
		stream->open_tag = stream->pull_tag = stream->input.tag = 0;
}
