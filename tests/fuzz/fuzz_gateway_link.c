/* All that a gateway which its guest has taken over could say to the daemon. */
#include "fuzz.h"
#include "node/gateway/neighbours.h"
#include "node/gateway/requests.h"

static void ensure_printable(const char *const *texts)
{
	for (; *texts; texts++)
		for (const char *at = *texts; *at; at++)
			ENSURE(*at >= ' ' && *at <= '~');
}

static int certify(void *unused, const char *sandbox, const char *host, struct certificate *leaf,
		   struct error *err)
{
	buffer_add_text(&leaf->certificate, host);
	return *host ? 0 : error_set(err, ERR_FORBIDDEN, "no host");
}

static int lend(void *unused, const char *sandbox, const struct secret_order *order,
		struct lent_secret *lent, struct error *err)
{
	const struct request_line *line = &order->request;
	ensure_printable(STRINGS(line->host, line->method, order->secret));
	*lent = (struct lent_secret){ bytes_of_text(line->path), "name", "id" };
	return line->port ? 0 : error_set(err, ERR_RATE_LIMITED, "not now");
}

static int confirm(void *unused, const char *sandbox, const char *secret_id, const char *host,
		   struct error *err)
{
	ensure_printable(STRINGS(secret_id, host));
	return *host ? 0 : error_set(err, ERR_FORBIDDEN, "no host");
}

static void report(void *unused, const char *sandbox, const struct egress_event *event)
{
	ENSURE(event->kind && event->count <= UINT32_MAX);
	ensure_printable(STRINGS(event->host, event->method, event->path, event->rule,
				 event->reason, event->secret_name, event->secret_id));
}

static int ask(void *unused, const char *sandbox, const struct request_line *line,
	       struct id *approval, struct error *err)
{
	ensure_printable(STRINGS(line->host, line->method, line->path));
	text_copy(approval->text, "id");
	return line->port ? 0 : error_set(err, ERR_FORBIDDEN, "no port");
}

static int withdraw(void *unused, const char *sandbox, const char *approval, struct error *err)
{
	ensure_printable(STRINGS(approval));
	return *approval ? 0 : error_set(err, ERR_FORBIDDEN, "no id");
}

static int poll_approval(void *unused, const char *sandbox, const char *approval, bool *is_granted,
			 struct error *err)
{
	*is_granted = true;
	return withdraw(unused, sandbox, approval, err);
}

REPLACED(neighbour_dial_soon);
int fake_neighbour_dial_soon(const struct neighbour_order *order, struct error *err)
{
	ensure_printable(STRINGS(order->host));
	return 0;
}

void fuzz(struct bytes input)
{
	static const struct node_owner owner = {
		.certify = certify,
		.lend_secret = lend,
		.confirm_secret = confirm,
		.report = report,
		.ask = ask,
		.poll = poll_approval,
		.withdraw = withdraw,
	};
	struct error err;
	struct gateway_client client = gateway_client_of("sandbox");
	client.owner = &owner;
	scoped(peer) gateway = { input };
	scoped(buffer) answers = { 0 };
	struct stream *stream = peer_stream(&gateway);
	for (struct field message; gateway_message_await(stream, KIB(64), &message, &err) == 0 &&
				   gateway_request_serve(&client, &message, &answers, &err) == 0;) {
		client = gateway_client_of("sandbox"); /* so that no pace slows the fuzzer */
		client.owner = &owner;
	}
	ENSURE(fields_well_formed(buffer_bytes(&answers)));
}
