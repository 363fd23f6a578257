/* All that a gateway which its guest has taken over could say to the daemon. */
#include "fuzz.h"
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

static int lend(void *unused, const char *sandbox, const struct request_line *line,
		const char *secret, struct lent_secret *lent, struct error *err)
{
	ensure_printable(STRINGS(line->host, line->method, secret));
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

void fuzz(struct bytes input)
{
	static const struct node_owner owner = {
		.certify = certify, .lend_secret = lend, .confirm_secret = confirm, .report = report
	};
	struct error err;
	struct gateway_client client = { .owner = &owner, .sandbox = "sandbox" };
	scoped(peer) gateway = { input };
	scoped(buffer) answers = { 0 };
	struct stream *stream = peer_stream(&gateway);
	for (struct field message; gateway_message_await(stream, KIB(64), &message, &err) == 0 &&
				   gateway_request_serve(&client, &message, &answers, &err) == 0;)
		client.next_certificate_at = 0;
	ENSURE(fields_well_formed(buffer_bytes(&answers)));
}
