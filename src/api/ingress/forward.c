#include "api/ingress/forward.h"

#include "base/alloc.h"
#include "base/task.h"
#include "http/message.h"
#include "http/tls.h"
#include "net/relay.h"

#define INTERIM_REPLIES_MAX 16
#define RECONNECT_AFTER 100
#define DEBUGGER_LIST_MAX KIB(256)

struct exchange {
	struct http_call *call;
	const struct forwarding *how;
	struct guest_connection connection;
	struct h1_channel guest, *client;
	struct task upload;
	bool has_replied;
};

static void exchange_clear(struct exchange *exchange)
{
	task_clear(&exchange->upload);
	h1_channel_clear(&exchange->guest);
	guest_connection_clear(&exchange->connection);
}

bool came_by_https(const struct http_call *call)
{
	return http_call_is_secure(call) ||
	       h1_has_item(http_call_head(call), "X-Forwarded-Proto", "https");
}

/* A guest that stops reading may still have a reply; a client that breaks off ends it all. */
static void upload(void *arg)
{
	struct exchange *exchange = arg;
	if (channel_pass_body(&exchange->client->channel, &exchange->guest.channel,
			      &(struct error){ 0 }) == CHANNEL_READ_FAILED)
		stream_reset(exchange->connection.stream);
}

static int pass_head(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	struct channel *client = &exchange->client->channel;
	if (rewrite_reply(exchange->how, http_call_head(exchange->call), reply, err) < 0 ||
	    client->ops->write_head(client, reply, err) < 0)
		return -1;
	exchange->has_replied = reply->head.status >= 200 || reply->head.status == 101;
	if (reply->head.status < 200)
		return client->ops->flush(client, err);
	return 0;
}

static int await_reply(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	struct channel *guest = &exchange->guest.channel;
	for (int interim = 0; interim < INTERIM_REPLIES_MAX; interim++) {
		envelope_clear(reply);
		if (guest->ops->read_reply(guest, reply, deadline_in(CHANNEL_STALL_TIMEOUT), err) <
		    0)
			return -1;
		if (reply->head.status >= 200 || reply->head.status == 101)
			return 0;
		if (reply->head.status == 100 && pass_head(exchange, reply, err) < 0)
			return -1;
	}
	return error_set(err, ERR_UPSTREAM, "too many interim replies");
}

static int pass_debugger_list(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	struct channel *client = &exchange->client->channel;
	scoped(buffer) list = { 0 }, rewritten = { 0 };
	if (http_read_all(exchange->connection.stream, &exchange->guest.in, DEBUGGER_LIST_MAX,
			  &list, deadline_in(MINUTES(1)), err) < 0)
		return -1;
	rewrite_debugger_urls(exchange->how, h1_get(http_call_head(exchange->call), "Host"),
			      came_by_https(exchange->call), buffer_bytes(&list), &rewritten);
	auto_free char *length = xformat("%zu", rewritten.len);
	if (envelope_set(reply, "Content-Length", length, err) < 0 ||
	    pass_head(exchange, reply, err) < 0 ||
	    client->ops->write_body(client, buffer_bytes(&rewritten), err) < 0)
		return -1;
	return client->ops->write_end(client, NULL, err);
}

static int send_request(struct exchange *exchange, const struct envelope *request,
			struct error *err)
{
	struct channel *guest = &exchange->guest.channel;
	if (guest->ops->write_head(guest, request, err) < 0)
		return -1;
	if (request->has_body)
		return task_start(&exchange->upload, upload, exchange, err);
	return guest->ops->write_end(guest, NULL, err);
}

static int run_exchange(struct exchange *exchange, const struct envelope *request,
			struct error *err)
{
	struct channel *guest = &exchange->guest.channel;
	scoped(envelope) reply = { 0 };
	if (send_request(exchange, request, err) < 0 || await_reply(exchange, &reply, err) < 0)
		return -1;
	if (exchange->how->is_cdp && reply.has_body && text_after(exchange->how->target, "/json"))
		return pass_debugger_list(exchange, &reply, err);
	if (reply.head.status == 101 && !h1_get(&request->head, "Upgrade"))
		return error_set(err, ERR_UPSTREAM, "it switched protocols unasked");
	if (pass_head(exchange, &reply, err) < 0)
		return -1;
	if (reply.head.status != 101)
		return channel_pass_body(guest, &exchange->client->channel, err);
	http_call_ignore_hangup(exchange->call);
	relay(exchange->client->stream, exchange->connection.stream, (struct relay_options){ 0 });
	return 0;
}

static int connect_to_guest(struct exchange *exchange, struct connections *connections,
			    struct error *err)
{
	const struct forwarding *how = exchange->how;
	for (int64_t deadline = deadline_in(how->patience_ms);
	     guest_connection_open(&exchange->connection, connections, &how->grant, err) < 0;)
		if (err->kind != ERR_UPSTREAM || now_ms() >= deadline ||
		    !fiber_sleep(RECONNECT_AFTER))
			return -1;
	if (how->speaks_tls)
		return tls_connect(exchange->connection.stream, tls_trusting_client_context(),
				   "localhost", err);
	return 0;
}

int forward_call(struct http_call *call, struct connections *connections,
		 const struct forwarding *how, struct error *err)
{
	scoped(envelope) request = { 0 };
	scoped(exchange) exchange = { call, how };
	http_call_interrupt_on_hangup(call);
	if (rewrite_request(how, http_call_head(call), came_by_https(call), &request, err) < 0 ||
	    connect_to_guest(&exchange, connections, err) < 0)
		return -1;
	exchange.guest = h1_channel_on(exchange.connection.stream);
	exchange.client = http_call_take(call);
	if (run_exchange(&exchange, &request, err) == 0 || exchange.has_replied)
		return 0;
	error_wrap(err, "no proper reply from the sandbox's port %u", how->grant.port);
	return error_as(err, ERR_UPSTREAM);
}

int forward_connection(struct http_call *call, struct connections *connections,
		       const struct grant *grant, struct error *err)
{
	scoped(guest_connection) connection = { 0 };
	if (guest_connection_open(&connection, connections, grant, err) < 0)
		return -1;
	struct stream *client = http_call_switch(call, 200, err);
	if (client)
		relay(client, connection.stream, (struct relay_options){ 0 });
	return 0;
}
