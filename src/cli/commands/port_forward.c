/* port-forward: each local connection becomes a WebSocket of a `tcp` port session. */
#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/watch.h"
#include "cli/commands/commands.h"
#include "cli/requests/connect.h"
#include "command/flags.h"
#include "command/print.h"
#include "http/tunnel.h"
#include "net/socket.h"

#define FORWARDS_MAX 64
#define SESSION_RENEWED_AFTER HOURS(23)

struct forward {
	struct client *client;
	struct id sandbox;
	uint64_t port;
	struct endpoint local;
	struct watch *listener;
	struct id session;
	struct secret token;
	int64_t renew_at;
};

struct connection {
	struct forward *forward;
	struct stream *stream;
};

static int ensure_session(struct forward *forward, struct error *err)
{
	if (wall_ms() < forward->renew_at)
		return 0;
	struct path route = path_of("/v1/sandboxes/%s/port-sessions", forward->sandbox.text);
	json_auto_t *body = json_pack("{si ss}", "port", (int)forward->port, "protocol", "tcp");
	json_auto_t *session = NULL;
	if (client_post(forward->client, route.text, body, &session, err) < 0)
		return -1;
	const char *id = json_get_text(session, "id");
	const char *token = json_get_text(json_object_get(session, "attach"), "token");
	if (!id_valid(id, "port_") || !token || !text_copy(forward->session.text, id) ||
	    !text_copy(forward->token.text, token))
		return error_foreign_reply(err);
	forward->renew_at = wall_ms() + SESSION_RENEWED_AFTER;
	return 0;
}

static void revoke_session(const struct forward *forward)
{
	struct path route = path_of("/v1/sandboxes/%s/sessions/%s", forward->sandbox.text,
				    forward->session.text);
	struct client_request request = { "DELETE", route.text, .timeout = SECONDS(2) };
	client_call(forward->client, &request, NULL, &(struct error){ 0 });
}

static int open_socket(struct forward *forward, struct client_response *response, struct error *err)
{
	if (ensure_session(forward, err) < 0)
		return -1;
	struct path route =
		path_of("/v1/sessions/%s/attach?half_close=true", forward->session.text);
	return client_open_socket(forward->client, route.text, forward->token.text, response, err);
}

static void tunnel_connection(void *arg)
{
	auto_free struct connection *connection = arg;
	owned(stream) stream = connection->stream;
	scoped(client_response) response = { 0 };
	struct error err;
	if (open_socket(connection->forward, &response, &err) < 0) {
		report_error(&err);
		stream_reset(stream);
		return;
	}
	tunnel_run(response.socket, stream, TUNNEL_CLIENT);
}

static void accept_forever(void *arg)
{
	struct forward *forward = arg;
	struct error err;
	while (watch_readable(forward->listener, NEVER)) {
		struct connection *connection = xzalloc(sizeof(*connection));
		*connection = (struct connection){ forward,
						   tcp_accept(watch_fd(forward->listener), &err) };
		if (connection->stream && fiber_spawn(tunnel_connection, connection, &err) == 0)
			continue;
		stream_free(connection->stream);
		free(connection);
		fiber_sleep(20);
	}
}

/* Reads [[ADDRESS:]LOCAL:]PORT. */
static int parse_forward(const char *spec, struct forward *forward, struct error *err)
{
	const char *colon = strrchr(spec, ':');
	const char *port = colon ? colon + 1 : spec;
	if (!text_to_u64(port, &forward->port) || !forward->port || forward->port > UINT16_MAX)
		return error_set(err, ERR_INVALID, "'%s' is not [[ADDRESS:]LOCAL:]PORT", spec);

	size_t local_length = colon ? (size_t)(colon - spec) : strlen(spec);
	struct path local = path_of("%.*s", (int)local_length, spec);
	if (!strchr(local.text, ':'))
		local = path_of("127.0.0.1:%s", local.text);
	if (local.text[strlen(local.text) - 1] == ':')
		local = path_of("%s0", local.text);
	return endpoint_parse(local.text, NULL, &forward->local, err);
}

static int start_forward(struct forward *forward, const char *spec, struct error *err)
{
	if (parse_forward(spec, forward, err) < 0)
		return -1;
	int listener = tcp_listen(&forward->local, err);
	if (listener < 0)
		return -1;
	forward->listener = watch_new(listener, err);
	if (!forward->listener || ensure_session(forward, err) < 0 ||
	    fiber_spawn(accept_forever, forward, err) < 0)
		return -1;
	printf("Forwarding %s:%s to port %u\n", forward->local.host, forward->local.port,
	       (unsigned)forward->port);
	if (fflush(stdout) != 0)
		return error_sys(err, "write");
	return 0;
}

int port_forward_main(char **argv)
{
	const struct usage usage = {
		.synopsis = "port-forward SANDBOX [[ADDRESS:]LOCAL:]PORT...",
		.about = "Makes a sandbox's TCP ports local, until it is interrupted. LOCAL 0 "
			 "picks a free one.",
		.min_operands = 2,
		.max_operands = 1 + FORWARDS_MAX,
	};
	int count = flags_parse(&usage, argv) - 1;
	/* These two are static because fibers still use them when this function has returned. */
	static struct forward forwards[FORWARDS_MAX];
	static struct client *client;
	struct error err;
	struct id id;
	client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, 1);

	int result = 0;
	for (int i = 0; i < count && result == 0; i++) {
		forwards[i] = (struct forward){ client, id };
		result = start_forward(&forwards[i], argv[1 + i], &err);
	}
	if (result == 0) {
		signals_catch((const int[]){ SIGINT, SIGTERM, SIGHUP, 0 });
		signals_next(NEVER);
	}
	for (int i = 0; i < count && forwards[i].renew_at; i++)
		revoke_session(&forwards[i]);
	if (result < 0)
		return fail(&err, 1);
	return 0;
}
