#include "fileserver/guest.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/socket.h>

#include "fileserver/volume/ledger.h"
#include "share/session.h"
#include "wire/fileserver_protocol.h"

/* inotify says nothing of what other hosts write to a shared file system. */
#define LEDGER_READ_EVERY 250
#define READ_SIZE KIB(256)

struct server {
	struct share_session *session;
	int guest; /* or -1 */
	bool is_parked;
	struct buffer in, out;
};

static void hang_up(struct server *server)
{
	share_session_disconnect(server->session);
	fd_close(&server->guest);
	server->is_parked = false;
	buffer_clear(&server->in);
	buffer_clear(&server->out);
}

/* This waits for a slow guest, which holds up nobody else: no lock on the volume is held. */
static bool flush(struct server *server)
{
	if (fd_write_all(server->guest, buffer_bytes(&server->out)) < 0)
		return false;
	buffer_drop(&server->out, SIZE_MAX);
	return true;
}

static bool serve_requests(struct server *server)
{
	struct bytes rest = buffer_bytes(&server->in);
	for (;;) {
		enum share_step step = share_session_serve(server->session, &rest, &server->out);
		if (step == SHARE_BROKEN)
			return false;
		if (step == SHARE_NEEDS_MORE)
			break;
		if (server->out.len >= SHARE_DATA_MAX && !flush(server))
			return false;
	}
	buffer_drop(&server->in, server->in.len - rest.len);
	return flush(server);
}

static void read_from_guest(struct server *server)
{
	ssize_t length = read(server->guest, buffer_room(&server->in, READ_SIZE), READ_SIZE);
	if (length <= 0) {
		hang_up(server);
		return;
	}
	/* The guest repeats these requests on its next connection. */
	if (server->is_parked)
		return;
	buffer_grew(&server->in, (size_t)length);
	if (!serve_requests(server))
		hang_up(server);
}

static void park(struct server *server)
{
	if (server->guest < 0)
		return;
	share_session_disconnect(server->session);
	server->is_parked = true;
	shutdown(server->guest, SHUT_WR);
}

static void take_command(struct server *server, int listener)
{
	auto_fd int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	char command;
	if (connection < 0 || read(connection, &command, 1) != 1)
		return;
	if (command == FILESERVER_PARK)
		park(server);
	bool has_locks = share_session_has_locks(server->session);
	char answer = has_locks ? FILESERVER_HAS_LOCKS : FILESERVER_HAS_NO_LOCKS;
	if (write(connection, &answer, 1) != 1 || command != FILESERVER_SERVE)
		return;
	hang_up(server);
	server->guest = fd_take(&connection);
}

static void report_changes(struct server *server, int inotify)
{
	char events[KIB(4)];
	while (read(inotify, events, sizeof(events)) > 0)
		continue;
	share_session_poll(server->session, &server->out);
	if (!flush(server))
		hang_up(server);
}

int serve_guest(int listener, int inotify, struct tree *tree)
{
	if (inotify_add_watch(inotify, "/" FILESERVER_VOLUME "/" LEDGER_FILE, IN_MODIFY) < 0)
		return -1;
	struct server server = { share_session_new(tree), -1 };
	for (;;) {
		bool is_serving = server.guest >= 0 && !server.is_parked;
		enum { LISTENER, GUEST, LEDGER };
		struct pollfd sources[] = {
			[LISTENER] = { listener, POLLIN },
			[GUEST] = { server.guest, POLLIN },
			[LEDGER] = { is_serving ? inotify : -1, POLLIN },
		};
		if (poll(sources, COUNT(sources), is_serving ? LEDGER_READ_EVERY : -1) < 0 &&
		    errno != EINTR)
			return -1;
		if (sources[LISTENER].revents)
			take_command(&server, listener);
		else if (sources[GUEST].revents)
			read_from_guest(&server);
		else if (is_serving)
			report_changes(&server, inotify);
	}
}
