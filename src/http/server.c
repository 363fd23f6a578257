/* A server's connections: accepts them, bounds their number, and reads their requests. */
#include <sys/resource.h>
#include <utlist.h>

#include "base/alloc.h"
#include "http/message.h"
#include "http/server_private.h"
#include "http/tls.h"
#include "net/socket.h"

#define TLS_HANDSHAKE_RECORD 0x16
#define CONNECTIONS_MAX 8192
#define HEAD_TIMEOUT SECONDS(10)
#define IDLE_TIMEOUT MINUTES(6) /* SDKs reuse a connection for up to five */

static void set_waiting(struct connection *connection, bool waiting)
{
	struct http_server *server = connection->server;
	if (connection->is_waiting)
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on that list
		DL_DELETE(server->waiting, connection);
	connection->is_waiting = waiting;
	if (waiting)
		DL_APPEND(server->waiting, connection);
}

/* Returns whether the connection can take another request. */
static bool serve_request(struct connection *connection, int64_t idle_timeout)
{
	struct stream *stream = connection->stream;
	scoped(http_call) call = { .connection = connection };
	struct error err;
	set_waiting(connection, true);
	if (!stream_peek(stream).len && stream_require(stream, deadline_in(idle_timeout), &err) < 0)
		return false;
	if (http_read_request(stream, &call.head, deadline_in(HEAD_TIMEOUT), &err) < 0) {
		if (err.kind == ERR_TIMEOUT)
			error_set(&err, ERR_STALLED, "the request came too slowly");
		h1_head_clear(&call.head);
		if (err.kind != ERR_UNAVAILABLE)
			http_call_refuse(&call, &err);
		return false;
	}
	set_waiting(connection, false);
	return http_call_serve(&call);
}

static bool uses_tls(const struct connection *connection)
{
	enum http_privacy privacy = connection->server->privacy;
	if (connection->is_in_process || privacy == ONLY_PLAIN)
		return false;
	if (privacy == TLS_OR_PLAIN) /* no HTTP request begins as a TLS handshake does */
		return stream_peek(connection->stream).at[0] == TLS_HANDSHAKE_RECORD;
	return true;
}

static void serve_requests(struct connection *connection)
{
	struct stream *stream = connection->stream;
	struct error err;
	set_waiting(connection, true);
	if (stream_require(stream, deadline_in(HEAD_TIMEOUT), &err) < 0)
		return;
	connection->is_secure = uses_tls(connection);
	if (connection->is_secure && tls_accept(stream, connection->server->tls, &err) < 0)
		return;

	int64_t idle_timeout = HEAD_TIMEOUT;
	while (serve_request(connection, idle_timeout))
		idle_timeout = IDLE_TIMEOUT;
}

static void serve_connection(void *arg)
{
	struct connection *connection = arg;
	serve_requests(connection);
	set_waiting(connection, true);
	stream_linger(connection->stream);
	set_waiting(connection, false);
	stream_free(connection->stream);
	connection->server->connection_count--;
	free(connection);
}

/* Takes the stream, also on failure. */
static int admit(struct http_server *server, struct stream *accepted, bool is_in_process,
		 struct error *err)
{
	owned(stream) stream = accepted;
	auto_free struct connection *connection = xzalloc(sizeof(*connection));
	*connection = (struct connection){ .server = server,
					   .stream = stream,
					   .is_in_process = is_in_process };
	if (fiber_spawn(serve_connection, connection, err) < 0)
		return -1;
	server->connection_count++;
	stream = NULL;
	connection = NULL;
	return 0;
}

struct stream *http_call_loop_back(struct http_call *call, struct error *err)
{
	struct stream *ends[2];
	if (stream_pair(ends, KIB(128), err) < 0)
		return NULL;
	owned(stream) ours = ends[0];
	if (admit(call->connection->server, ends[1], true, err) < 0)
		return NULL;
	return take(ours);
}

/* Ends the connection that has waited longest for a request, and gives its fiber time to go. */
static void evict_oldest(struct http_server *server)
{
	struct connection *oldest = server->waiting;
	if (oldest) {
		set_waiting(oldest, false);
		stream_abort(oldest->stream);
	}
	fiber_sleep(oldest ? 1 : 20);
}

/* Returns false if there is no room for another connection. */
static bool accept_one(struct http_server *server)
{
	if (server->connection_count >= server->connections_max)
		return false;
	struct error err;
	struct stream *stream = tcp_accept(watch_fd(server->listener), &err);
	if (!stream || admit(server, stream, false, &err) < 0)
		return err.kind != ERR_CAPACITY;
	return true;
}

static void accept_forever(void *arg)
{
	struct http_server *server = arg;
	while (watch_readable(server->listener, NEVER))
		if (!accept_one(server))
			evict_oldest(server);
}

struct http_server *http_server_start(int listener, SSL_CTX *tls, enum http_privacy privacy,
				      const struct http_handlers *handlers, void *context,
				      struct error *err)
{
	owned(watch) watch = watch_new(listener, err);
	auto_free struct http_server *server = xzalloc(sizeof(*server));
	if (!watch || fiber_spawn(accept_forever, server, err) < 0)
		return NULL;
	/* Half of the descriptors stay for sandboxes and the store. */
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);
	*server = (struct http_server){
		.listener = take(watch),
		.tls = tls,
		.privacy = privacy,
		.handlers = handlers,
		.context = context,
		.connections_max = lesser(files.rlim_cur / 2, CONNECTIONS_MAX),
	};
	return take(server);
}
