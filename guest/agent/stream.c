#include "agent/stream.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <utlist.h>

#include "agent/cgroups.h"
#include "agent/files/service.h"
#include "agent/input.h"
#include "agent/link.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "wire/fields.h"

struct conduit {
	uint64_t id;
	struct input input;
	struct source output;
	uint32_t open_tag, pull_tag;

	uint16_t port;
	bool connecting;
	size_t addresses_tried;

	/* What the daemon was last sent, kept until it asks for what follows. */
	struct bytes held; /* in one of these two */
	struct shelf shelf;
	struct buffer from_port;
	uint64_t held_from;
	size_t wanted;
	bool ended;
	struct conduit *prev, *next;
};

static struct conduit *conduits;

/* A server may listen on any one of these alone. */
static const char *const own_addresses[] = { "127.0.0.1", "::1", GUEST_ADDRESS };

static struct conduit *find(struct bytes request)
{
	struct conduit *conduit;
	uint64_t id = field_get_u64(request, AF_STREAM);
	DL_SEARCH_SCALAR(conduits, conduit, id, id);
	return conduit;
}

static void discard(struct conduit *conduit, int number)
{
	link_fail(conduit->open_tag, STEP_OTHER, number);
	link_fail(conduit->pull_tag, STEP_OTHER, number);
	input_close(&conduit->input);
	loop_close(&conduit->output);
	shelf_clear(&conduit->shelf);
	buffer_clear(&conduit->from_port);
	DL_DELETE(conduits, conduit);
	free(conduit);
}

static ssize_t read_piece(struct conduit *conduit)
{
	if (conduit->port == FILE_SERVICE_PORT)
		return shelf_take(&conduit->shelf, conduit->output.fd, conduit->wanted,
				  &conduit->held);
	uint8_t *room = buffer_room(&conduit->from_port, conduit->wanted);
	ssize_t n = read(conduit->output.fd, room, conduit->wanted);
	conduit->held = bytes_of(room, (size_t)greater(n, 0));
	return n;
}

static void serve_pull(struct conduit *conduit)
{
	const struct bytes *held = &conduit->held;
	if (!held->len && !conduit->ended) {
		ssize_t n = read_piece(conduit);
		conduit->ended = n == 0;
		if (n < 0 && errno != EAGAIN) {
			discard(conduit, ECONNRESET);
			return;
		}
	}
	bool has_news = held->len || conduit->ended;
	loop_want(&conduit->output, has_news ? 0 : EPOLLIN);
	if (has_news)
		link_reply_with_data(conduit->pull_tag, *held);
	else
		buffer_clear(&conduit->from_port);
	conduit->pull_tag = has_news ? 0 : conduit->pull_tag;
}

static int dial(const char *address, uint16_t port)
{
	struct sockaddr_in v4 = { AF_INET, htons(port) };
	struct sockaddr_in6 v6 = { AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	bool is_v4 = inet_pton(AF_INET, address, &v4.sin_addr) == 1;
	auto_fd int fd =
		socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
	    (connect(fd, is_v4 ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6,
		     is_v4 ? sizeof(v4) : sizeof(v6)) < 0 &&
	     errno != EINPROGRESS))
		return -1;
	return fd_take(&fd);
}

static void dial_next(struct conduit *conduit)
{
	loop_close(&conduit->output);
	while (conduit->output.fd < 0 && conduit->addresses_tried < COUNT(own_addresses))
		conduit->output.fd = dial(own_addresses[conduit->addresses_tried++], conduit->port);
	if (conduit->output.fd < 0)
		discard(conduit, ECONNREFUSED);
	else
		loop_want(&conduit->output, EPOLLOUT);
}

static void finish_dialing(struct conduit *conduit)
{
	int number = ECONNREFUSED;
	getsockopt(conduit->output.fd, SOL_SOCKET, SO_ERROR, &number,
		   &(socklen_t){ sizeof(number) });
	if (number) {
		dial_next(conduit);
		return;
	}
	conduit->connecting = false;
	loop_want(&conduit->output, 0);
	input_init(&conduit->input, fcntl(conduit->output.fd, F_DUPFD_CLOEXEC, 0));
	link_reply(conduit->open_tag, NULL);
	conduit->open_tag = 0;
}

static void on_output(struct source *output)
{
	struct conduit *conduit = container_of(output, struct conduit, output);
	(conduit->connecting ? finish_dialing : serve_pull)(conduit);
}

/* A process for each, so that a file system which hangs holds up nothing else, and so that the
 * kernel checks the user's rights. */
static int start_file_service(struct conduit *conduit)
{
	int ends[2];
	auto_fd int its_input = -1, cgroup = cgroup_open_for_files();
	if (cgroup < 0 || fd_open_pipe(&its_input, &conduit->input.pipe.fd) < 0 ||
	    shelf_open(&conduit->shelf) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	auto_fd int its_output = ends[1];
	conduit->output.fd = ends[0];
	pid_t pid = cgroup_fork(cgroup);
	if (pid == 0)
		file_service_run(its_input, its_output, &conduit->shelf);
	shelf_keep_from_children(&conduit->shelf);
	return lesser(pid, 0);
}

void conduit_open(uint32_t tag, struct bytes request)
{
	struct conduit *conduit = find(request);
	bool is_new = !conduit;
	if (is_new) {
		uint16_t port = (uint16_t)field_get_u64(request, AF_PORT);
		conduit = xzalloc(sizeof(*conduit));
		*conduit = (struct conduit){
			.id = field_get_u64(request, AF_STREAM),
			.output = { .fd = -1, .ready = on_output },
			.port = port,
			.connecting = port != FILE_SERVICE_PORT,
		};
		input_init(&conduit->input, -1);
		DL_APPEND(conduits, conduit);
	}
	conduit->open_tag = tag;
	if (conduit->connecting) {
		if (is_new)
			dial_next(conduit);
	} else if (is_new && start_file_service(conduit) < 0) {
		discard(conduit, errno);
	} else {
		conduit->open_tag = 0;
		link_reply(tag, NULL);
	}
}

static struct conduit *find_open(uint32_t tag, struct bytes request)
{
	struct conduit *conduit = find(request);
	if (conduit && !conduit->connecting)
		return conduit;
	link_fail(tag, STEP_OTHER, ENOTCONN);
	return NULL;
}

void conduit_pull(uint32_t tag, struct bytes request)
{
	struct conduit *conduit = find_open(tag, request);
	if (!conduit)
		return;
	if (field_get_u64(request, AF_OFFSET) > conduit->held_from) {
		conduit->held_from += conduit->held.len;
		conduit->held.len = 0;
	}
	conduit->wanted = lesser(greater(field_get_u64(request, AF_LENGTH), 1), AGENT_READ_MAX);
	conduit->pull_tag = tag;
	serve_pull(conduit);
}

void conduit_push(uint32_t tag, struct bytes request)
{
	struct conduit *conduit = find_open(tag, request);
	if (conduit)
		input_feed(&conduit->input, tag, request);
}

void conduit_close(uint32_t tag, struct bytes request)
{
	struct conduit *conduit = find(request);
	if (conduit)
		discard(conduit, ENOTCONN);
	link_reply(tag, NULL);
}

static bool is_listed(struct bytes request, uint64_t id)
{
	uint64_t listed;
	for (struct field field; field_next(&request, &field);)
		if (field.number == AF_STREAM && bytes_split_uint(&field.value, 8, &listed) &&
		    listed == id)
			return true;
	return false;
}

void conduits_keep_only(uint32_t tag, struct bytes request)
{
	for (struct conduit *conduit = conduits, *next; conduit; conduit = next) {
		next = conduit->next;
		if (!is_listed(request, conduit->id))
			discard(conduit, ENOTCONN);
	}
	link_reply(tag, NULL);
}

void conduits_void_requests(void)
{
	for (struct conduit *conduit = conduits; conduit; conduit = conduit->next)
		conduit->open_tag = conduit->pull_tag = conduit->input.tag = 0;
}
