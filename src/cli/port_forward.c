/* port-forward: each local connection becomes a WebSocket of a `tcp` port session. */
#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/watch.h"
#include "cli/commands.h"
#include "cli/connect.h"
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

struct caller {
	struct forward *forward;
	struct stream *stream;
};

static int ensure_session(struct forward *forward, struct error *err)
{
	if (wall_ms() < forward->renew_at)
		return 0;
	json_auto_t *body = json_pack("{si ss}", "port", (int)forward->port, "protocol", "tcp"),
		    *session = NULL;
	if (client_call(
		    forward->client,
		    &(struct client_request){
			    "POST",
			    path_of("/v1/sandboxes/%s/port-sessions", forward->sandbox.text).text,
			    body },
		    &session, err) < 0)
		return -1;
	const char *id = json_get_text(session, "id"),
		   *token = json_get_text(json_object_get(session, "attach"), "token");
	if (!id_valid(id, "port_") || !token || !text_copy(forward->session.text, id) ||
	    !text_copy(forward->token.text, token))
		return error_foreign_reply(err);
	forward->renew_at = wall_ms() + SESSION_RENEWED_AFTER;
	return 0;
}

static void carry(void *arg)
{
	auto_free struct caller *caller = arg;
	owned(stream) stream = caller->stream;
	struct forward *forward = caller->forward;
	scoped(client_response) response = { 0 };
	struct error err;
	if (ensure_session(forward, &err) == 0 &&
	    client_open_socket(
		    forward->client,
		    path_of("/v1/sessions/%s/attach?half_close=true", forward->session.text).text,
		    forward->token.text, &response, &err) == 0) {
		tunnel_run(response.socket, stream, TUNNEL_CLIENT);
		return;
	}
	print_error(&err);
	stream_reset(stream);
}

static void accept_forever(void *arg)
{
	struct forward *forward = arg;
	struct error err;
	while (watch_readable(forward->listener, NEVER)) {
		struct caller *caller = xzalloc(sizeof(*caller));
		*caller = (struct caller){ forward, tcp_accept(watch_fd(forward->listener), &err) };
		if (caller->stream && fiber_spawn(carry, caller, &err) == 0)
			continue;
		stream_free(caller->stream);
		free(caller);
		fiber_sleep(20);
	}
}

static int start_forward(struct forward *forward, const char *wish, struct error *err)
{
	const char *colon = strrchr(wish, ':');
	struct path local = path_of("%.*s", colon ? (int)(colon - wish) : (int)strlen(wish), wish);
	if (!text_to_u64(colon ? colon + 1 : wish, &forward->port) || !forward->port ||
	    forward->port > UINT16_MAX)
		return error_set(err, ERR_INVALID, "'%s' is not [[ADDRESS:]LOCAL:]PORT", wish);
	if (!strchr(local.text, ':'))
		local = path_of("127.0.0.1:%s", local.text);
	if (local.text[strlen(local.text) - 1] == ':')
		local = path_of("%s0", local.text);
	int listener = endpoint_parse(local.text, NULL, &forward->local, err) < 0
			       ? -1
			       : tcp_listen(&forward->local, err);
	forward->listener = listener < 0 ? NULL : watch_new(listener, err);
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
	/* Fibers that use these are still there when we return. */
	static struct forward forwards[FORWARDS_MAX];
	static struct client *client;
	struct error err;
	struct id id;
	client = connect_to_sandbox(argv[0], &id, &err);
	int result = client ? 0 : -1;
	for (int i = 0; i < count && result == 0; i++) {
		forwards[i] = (struct forward){ client, id };
		result = start_forward(&forwards[i], argv[1 + i], &err);
	}
	if (result == 0) {
		signals_catch((const int[]){ SIGINT, SIGTERM, SIGHUP, 0 });
		signals_next(NEVER);
	}
	for (int i = 0; i < count && forwards[i].renew_at; i++) {
		struct path path =
			path_of("/v1/sandboxes/%s/sessions/%s", id.text, forwards[i].session.text);
		client_call(client,
			    &(struct client_request){ "DELETE", path.text, .timeout = SECONDS(2) },
			    NULL, &(struct error){ 0 });
	}
	return result < 0 ? fail(&err, 1) : 0;
}
