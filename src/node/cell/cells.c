#include "node/cell/cells.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "node/node.h"
#include "wire/fields.h"

#define REPLY_TIMEOUT MINUTES(2)
#define EXIT_TIMEOUT MINUTES(1)

struct cells {
	struct watch *socket;
	struct semaphore asking;
	unsigned replies_owed; /* more than one, if a caller has given up */
};

static int receive_one(struct cells *cells, struct packet *reply, int64_t deadline,
		       struct error *err)
{
	packet_clear(reply);
	while (packet_receive(watch_fd(cells->socket), reply) < 0) {
		if (errno != EAGAIN) {
			cells->replies_owed--;
			return error_sys(err, "read the launcher's reply");
		}
		if (!watch_readable(cells->socket, deadline))
			return error_set(err, ERR_TIMEOUT, "the launcher does not answer");
	}
	cells->replies_owed--;
	return 0;
}

/* Reads the reply to the last request, after those to callers that have given up. */
static int receive(struct cells *cells, struct packet *reply, int64_t deadline, struct error *err)
{
	while (cells->replies_owed)
		if (receive_one(cells, reply, deadline, err) < 0)
			return -1;
	return 0;
}

static int ask(struct cells *cells, const struct packet *request, struct packet *reply,
	       struct error *err)
{
	HOLD_SEMAPHORE(&cells->asking);
	if (packet_send(watch_fd(cells->socket), request) < 0)
		return error_sys(err, "ask the launcher");
	cells->replies_owed++;
	if (receive(cells, reply, deadline_in(REPLY_TIMEOUT), err) < 0)
		return -1;
	const char *refusal = field_get_text(buffer_bytes(&reply->fields), LF_ERROR);
	if (!refusal)
		return 0;
	error_set(err, ERR_INTERNAL, "%s", refusal);
	err->errnum = (int)field_get_u64(buffer_bytes(&reply->fields), LF_ERRNO);
	return -1;
}

static void request_init(struct packet *request, enum launcher_request type, const char *id)
{
	field_put_u64(&request->fields, LF_REQUEST, type);
	field_put_text(&request->fields, LF_ID, id);
}

/* Asks about one cell, and takes the `count` descriptors of the reply. */
static int ask_about(struct cells *cells, enum launcher_request type, const char *id,
		     int *const *fds, size_t count, struct error *err)
{
	scoped(packet) request = { 0 }, reply = { 0 };
	request_init(&request, type, id);
	if (ask(cells, &request, &reply, err) < 0)
		return -1;
	if (reply.fd_count != count)
		return error_set(err, ERR_INTERNAL, "the launcher's reply lacks a descriptor");
	for (size_t i = 0; i < count; i++)
		*fds[i] = fd_take(&reply.fds[i]);
	return 0;
}

static int check_version(struct cells *cells, struct error *err)
{
	scoped(packet) request = { 0 }, reply = { 0 };
	field_put_u64(&request.fields, LF_REQUEST, LAUNCHER_HELLO);
	field_put_u64(&request.fields, LF_VERSION, LAUNCHER_VERSION);
	if (ask(cells, &request, &reply, err) < 0)
		return -1;
	if (field_get_u64(buffer_bytes(&reply.fields), LF_VERSION) != LAUNCHER_VERSION)
		return error_set(err, ERR_PRECONDITION,
				 "airlock-launcher is from an older release");
	return 0;
}

struct cells *cells_connect(int launcher_socket, struct error *err)
{
	struct watch *socket = watch_new(launcher_socket, err);
	if (!socket)
		return NULL;
	struct cells *cells = xzalloc(sizeof(*cells));
	cells->socket = socket;
	if (check_version(cells, err) < 0) {
		watch_free(socket);
		free(cells);
		return NULL;
	}
	return cells;
}

int cells_list(struct cells *cells, struct strings *ids, struct error *err)
{
	for (uint64_t cursor = 0;;) {
		scoped(packet) request = { 0 }, reply = { 0 };
		field_put_u64(&request.fields, LF_REQUEST, LAUNCHER_NEXT);
		field_put_u64(&request.fields, LF_CURSOR, cursor);
		if (ask(cells, &request, &reply, err) < 0)
			return -1;
		const char *id = field_get_text(buffer_bytes(&reply.fields), LF_ID);
		if (!id)
			return 0;
		strings_add(ids, "%s", id);
		cursor = field_get_u64(buffer_bytes(&reply.fields), LF_CURSOR);
	}
}

static void put_program(struct buffer *fields, const struct cell_limits *limits,
			const struct strings *argv)
{
	field_put_u64(fields, LF_CPU_PERCENT, limits->cpu_percent);
	field_put_u64(fields, LF_MEMORY_BYTES, limits->memory_bytes);
	field_put_u64(fields, LF_FILE_BYTES, limits->file_bytes);
	field_put_u64(fields, LF_KVM, limits->kvm);
	field_put_texts(fields, LF_ARG, argv);
}

void cell_request_init(struct packet *request, const char *id, const struct cell_limits *limits,
		       const struct strings *argv)
{
	request_init(request, LAUNCHER_START, id);
	put_program(&request->fields, limits, argv);
}

void cell_fileserver_request_init(struct packet *request, const char *id,
				  const struct cell_limits *limits, const struct strings *argv,
				  const struct volume_access *volume)
{
	request_init(request, LAUNCHER_FILESERVER, id);
	put_program(&request->fields, limits, argv);
	field_put_text(&request->fields, LF_VOLUME, volume->id);
	field_put_u64(&request->fields, LF_ACCESS, volume->is_read_only ? GRANT_READ : GRANT_WRITE);
	field_put_u64(&request->fields, LF_CREATES, volume->creates);
}

int cells_remove_volume(struct cells *cells, const char *volume, struct error *err)
{
	scoped(packet) request = { 0 }, reply = { 0 };
	field_put_u64(&request.fields, LF_REQUEST, LAUNCHER_REMOVE_VOLUME);
	field_put_text(&request.fields, LF_VOLUME, volume);
	return ask(cells, &request, &reply, err);
}

int cell_request_grant(struct packet *request, const char *name, const char *path,
		       enum grant_access access, struct error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_sys(err, "open %s", path);
	packet_add_fd(request, fd);
	scoped(buffer) grant = { 0 };
	field_put_text(&grant, LF_NAME, name);
	field_put_u64(&grant, LF_ACCESS, access);
	field_put(&request->fields, LF_GRANT, buffer_bytes(&grant));
	return 0;
}

int cells_start(struct cells *cells, const struct packet *request, struct error *err)
{
	scoped(packet) reply = { 0 };
	if (ask(cells, request, &reply, err) < 0)
		return error_wrap(err, "build the cell");
	return 0;
}

void cell_gateway_request_init(struct packet *request, const char *id, const char *program,
			       uint64_t recording_bytes)
{
	request_init(request, LAUNCHER_GATEWAY, id);
	field_put_u64(&request->fields, LF_FILE_BYTES, recording_bytes);
	field_put_text(&request->fields, LF_ARG, program);
}

/* Asks again for as long as the answer is that a process has yet to end. */
static int ask_until_free(struct cells *cells, const struct packet *request, struct error *err)
{
	scoped(packet) reply = { 0 };
	int64_t started = now_ms();
	while (ask(cells, request, &reply, err) < 0) {
		int64_t waited = now_ms() - started;
		bool is_busy = err->errnum == EBUSY || err->errnum == EADDRINUSE;
		if (!is_busy || waited > EXIT_TIMEOUT)
			return -1;
		fiber_sleep(2 + waited / 10);
	}
	return 0;
}

int cells_start_gateway(struct cells *cells, const struct packet *request, struct error *err)
{
	return ask_until_free(cells, request, err);
}

int cells_open(struct cells *cells, const char *id, int *pidfd, int *run_dir, struct error *err)
{
	return ask_about(cells, LAUNCHER_OPEN, id, (int *[]){ pidfd, run_dir }, 2, err);
}

int cells_open_memory(struct cells *cells, const char *id, struct vm_memory *memory,
		      struct error *err)
{
	return ask_about(cells, LAUNCHER_MEMORY, id,
			 (int *[]){ &memory->maps, &memory->pagemap, &memory->mem }, 3, err);
}

int cells_set_yielding(struct cells *cells, const char *id, bool yields, struct error *err)
{
	scoped(packet) request = { 0 }, reply = { 0 };
	request_init(&request, LAUNCHER_WEIGH, id);
	field_put_u64(&request.fields, LF_YIELDS, yields);
	return ask(cells, &request, &reply, err);
}

int cells_raise_limits(struct cells *cells, const char *id, const struct cell_limits *limits,
		       struct error *err)
{
	scoped(packet) request = { 0 }, reply = { 0 };
	request_init(&request, LAUNCHER_RAISE_LIMITS, id);
	field_put_u64(&request.fields, LF_MEMORY_BYTES, limits->memory_bytes);
	field_put_u64(&request.fields, LF_FILE_BYTES, limits->file_bytes);
	return ask(cells, &request, &reply, err);
}

int cells_list_extents(void *cells, int file, uint64_t *cursor, struct buffer *extents,
		       struct error *err)
{
	scoped(packet) request = { 0 }, reply = { 0 };
	field_put_u64(&request.fields, LF_REQUEST, LAUNCHER_EXTENTS);
	field_put_u64(&request.fields, LF_CURSOR, *cursor);
	int copy = fcntl(file, F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return error_sys(err, "pass a file to the launcher");
	packet_add_fd(&request, copy);
	if (ask(cells, &request, &reply, err) < 0)
		return -1;
	if (reply.fd_count != 1)
		return error_set(err, ERR_INTERNAL, "the launcher's reply lacks a descriptor");
	if (fd_read_all(reply.fds[0], extents, SIZE_MAX) < 0)
		return error_sys(err, "read the launcher's reply");
	*cursor = field_get_u64(buffer_bytes(&reply.fields), LF_CURSOR);
	return 0;
}

int cells_measure(struct cells *cells, const char *id, struct node_usage *usage, struct error *err)
{
	scoped(packet) request = { 0 }, reply = { 0 };
	request_init(&request, LAUNCHER_USAGE, id);
	if (ask(cells, &request, &reply, err) < 0)
		return -1;
	struct bytes fields = buffer_bytes(&reply.fields);
	usage->cpu_usec = field_get_u64(fields, LF_CPU_USEC);
	usage->memory = field_get_u64(fields, LF_MEMORY_BYTES);
	usage->tasks = field_get_u64(fields, LF_TASKS);
	usage->sent_bytes = field_get_u64(fields, LF_GUEST_SENT);
	usage->received_bytes = field_get_u64(fields, LF_GUEST_RECEIVED);
	return 0;
}

int cells_destroy(struct cells *cells, const char *id, struct error *err)
{
	if (ask_about(cells, LAUNCHER_KILL, id, NULL, 0, err) < 0)
		return err->errnum == ENXIO ? 0 : -1;
	scoped(packet) request = { 0 };
	request_init(&request, LAUNCHER_RELEASE, id);
	if (ask_until_free(cells, &request, err) < 0)
		return error_wrap(err, "end the cell");
	return 0;
}
