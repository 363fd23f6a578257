#include "agent/link.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "agent/loop.h"
#include "base/fd.h"
#include "wire/fields.h"

/* Edge-triggered, because a serial port with nobody on the host's side is always "hung up". */
#define LINK_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)
#define READ_SIZE KIB(256)
#define NOT_WORTH_A_COPY KIB(16)

static struct {
	const struct link_handlers *handlers;
	struct source listener, stream;
	bool connected; /* greeted, and no frame has been broken since */
	bool is_there, is_replying;
	uint64_t epoch;
	struct buffer in, out;
	size_t sent;
} daemon_link = { .listener.fd = -1, .stream.fd = -1 };

static void flush(void)
{
	struct buffer *out = &daemon_link.out;
	while (daemon_link.sent < out->len) {
		ssize_t n = write(daemon_link.stream.fd, out->at + daemon_link.sent,
				  out->len - daemon_link.sent);
		if (n <= 0)
			break;
		daemon_link.sent += (size_t)n;
	}
	if (daemon_link.sent > out->len / 2) {
		buffer_drop(out, daemon_link.sent);
		daemon_link.sent = 0;
	}
}

static void begin_frame(uint32_t tag, enum agent_message type, size_t length)
{
	daemon_link.is_replying = tag && daemon_link.connected;
	if (daemon_link.is_replying)
		frame_put_head(&daemon_link.out, tag, type, length);
}

void link_begin_reply(uint32_t tag, size_t length)
{
	begin_frame(tag, AGENT_DONE, length);
}

/* Moves `data` past what the link takes at once, without a copy. */
static void write_directly(struct bytes *data)
{
	flush();
	if (daemon_link.out.len)
		return;
	while (data->len) {
		ssize_t n = write(daemon_link.stream.fd, data->at, data->len);
		if (n <= 0)
			return;
		bytes_split(data, (size_t)n, NULL);
	}
}

void link_put(struct bytes fields)
{
	if (!daemon_link.is_replying)
		return;
	if (fields.len >= NOT_WORTH_A_COPY)
		write_directly(&fields);
	buffer_add(&daemon_link.out, fields);
}

void link_put_field(struct field field)
{
	if (daemon_link.is_replying)
		field_put_head(&daemon_link.out, field.number, field.value.len);
	link_put(field.value);
}

void link_end_reply(void)
{
	if (daemon_link.is_replying)
		frame_put_tail(&daemon_link.out, daemon_link.epoch);
	flush();
}

static void send_frame(uint32_t tag, enum agent_message type, struct bytes fields)
{
	begin_frame(tag, type, fields.len);
	link_put(fields);
	link_end_reply();
}

void link_reply(uint32_t tag, const struct buffer *fields)
{
	const struct buffer none = { 0 };
	send_frame(tag, AGENT_DONE, buffer_bytes(fields ? fields : &none));
}

void link_reply_with_data(uint32_t tag, struct bytes data)
{
	link_begin_reply(tag, FIELD_OVERHEAD + data.len);
	link_put_field((struct field){ AF_DATA, data });
	link_end_reply();
}

void link_fail(uint32_t tag, enum agent_step step, int errnum)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, AF_STEP, step);
	field_put_u64(&fields, AF_ERRNO, (uint64_t)errnum);
	send_frame(tag, AGENT_FAILED, buffer_bytes(&fields));
}

static void set_presence(bool is_there)
{
	daemon_link.is_there = is_there;
	daemon_link.handlers->presence(is_there);
}

static void set_connected(bool connected)
{
	buffer_drop(&daemon_link.out, SIZE_MAX);
	daemon_link.sent = 0;
	daemon_link.connected = connected;
	if (connected)
		daemon_link.handlers->greeted();
	set_presence(connected);
}

static void answer_greeting(struct greeting greeting)
{
	uint32_t version = lesser(greeting.newest_version, AGENT_NEWEST_VERSION);
	if (version < greeting.oldest_version || version < AGENT_OLDEST_VERSION)
		version = 0;
	daemon_link.epoch = greeting.epoch;
	set_connected(version != 0);
	greeting_put(&daemon_link.out, &(struct greeting){ greeting.epoch, version, version });
	flush();
}

static void handle_input(void)
{
	struct bytes rest = buffer_bytes(&daemon_link.in);
	struct greeting greeting;
	if (greeting_at_end(rest, &greeting)) {
		buffer_drop(&daemon_link.in, SIZE_MAX);
		answer_greeting(greeting);
		return;
	}
	while (daemon_link.connected) {
		struct frame frame;
		enum frame_status status = frame_next(&rest, daemon_link.epoch, &frame);
		if (status == FRAME_PARTIAL)
			break;
		if (status == FRAME_WHOLE)
			daemon_link.handlers->request(&frame);
		else
			set_connected(false);
	}
	/* Between connections, all that matters is what may be the start of a greeting. */
	size_t keep = daemon_link.connected ? rest.len : lesser(rest.len, GREETING_SIZE);
	buffer_drop(&daemon_link.in, daemon_link.in.len - keep);
}

/* Handles all that has arrived. False if the other end has hung up. */
static bool read_input(int fd)
{
	for (;;) {
		ssize_t n = read(fd, buffer_room(&daemon_link.in, READ_SIZE), READ_SIZE);
		if (n <= 0)
			return n < 0 && errno == EAGAIN;
		buffer_grew(&daemon_link.in, (size_t)n);
		handle_input();
	}
}

static void on_stream(struct source *stream)
{
	flush();
	bool is_there = read_input(stream->fd);
	if (!is_there && daemon_link.listener.fd >= 0) {
		set_connected(false);
		loop_close(stream);
		return;
	}
	/* A serial port's hang-up travels apart from its data, so it may be that of the connection
	 * before the one that has just greeted us. It must end nothing. */
	if (daemon_link.connected && daemon_link.is_there != is_there)
		set_presence(is_there);
}

static void use_stream(int fd)
{
	loop_close(&daemon_link.stream);
	daemon_link.stream = (struct source){ .fd = fd, .ready = on_stream };
	loop_want(&daemon_link.stream, LINK_EVENTS);
}

static void on_listener(struct source *listener)
{
	struct sockaddr_vm peer = { 0 };
	auto_fd int fd = accept4(listener->fd, (struct sockaddr *)&peer,
				 &(socklen_t){ sizeof(peer) }, SOCK_NONBLOCK | SOCK_CLOEXEC);
	/* A user inside the guest could otherwise have us run commands as root. */
	if (fd < 0 || peer.svm_cid != VMADDR_CID_HOST)
		return;
	set_connected(false);
	use_stream(fd_take(&fd));
}

static int listen_on_vsock(struct error *err)
{
	struct sockaddr_vm address = {
		.svm_family = AF_VSOCK,
		.svm_cid = VMADDR_CID_ANY,
		.svm_port = AGENT_VSOCK_PORT,
	};
	int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	daemon_link.listener = (struct source){ .fd = fd, .ready = on_listener };
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return error_sys(err, "listen on vsock");
	if (listen(fd, 8) < 0)
		return error_sys(err, "listen on vsock");
	loop_want(&daemon_link.listener, EPOLLIN);
	return 0;
}

/* The port appears some time after its driver has loaded. */
static int open_serial_port(struct error *err)
{
	for (int tries = 0; tries < 6000; tries++) {
		glob_t found;
		int fd = -1;
		if (glob("/dev/vport*p1", 0, NULL, &found) == 0)
			fd = open(found.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC);
		globfree(&found);
		if (fd >= 0) {
			use_stream(fd);
			return 0;
		}
		usleep(5000);
	}
	return error_set(err, ERR_TIMEOUT, "no virtio-serial port appeared");
}

int link_init(const struct link_handlers *handlers, struct error *err)
{
	daemon_link.handlers = handlers;
	/* The kernel hands init the parameters that it does not know as variables. */
	if (text_equal(getenv("airlock_link"), "vsock"))
		return listen_on_vsock(err);
	return open_serial_port(err);
}
