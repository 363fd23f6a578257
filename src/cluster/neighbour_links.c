#include "cluster/neighbour_links.h"

#include <openssl/crypto.h>

#include "base/alloc.h"
#include "base/cipher.h"
#include "http/message.h"

#define GRANT_FIELD "Airlock-Neighbour"
#define WAKE_TIMEOUT MINUTES(2)

struct remote_visit {
	struct neighbour_connection connection;
	struct node_links *links;
	struct node_link *link;
};

/* The field's value is SOURCE TARGET PORT SIGNATURE. */
static char *write_grant(const struct master_key *key, const struct grant *grant)
{
	auto_free char *text =
		xformat("%s %s %u", grant->neighbour_id, grant->sandbox_id, grant->port);
	const struct mac signing_key =
		mac_of(bytes_of(key->bytes, sizeof(key->bytes)), GRANT_FIELD);
	const struct mac mac = mac_of(mac_bytes(&signing_key), text);
	struct digest signature;
	hex_encode(mac_bytes(&mac), signature.hex);
	return xformat("%s %s", text, signature.hex);
}

bool neighbour_links_read_grant(const struct neighbour_links *links, const struct h1_head *request,
				struct grant *grant)
{
	const char *value = h1_get(request, GRANT_FIELD);
	if (!value || !text_equal(request->method, "CONNECT"))
		return false;
	auto_free char *copy = xstrdup(value);
	char *rest = copy;
	text_copy(grant->neighbour_id, strsep(&rest, " "));
	text_copy(grant->sandbox_id, strsep(&rest, " ") ?: "");
	grant->port = (uint16_t)strtoul(strsep(&rest, " ") ?: "", NULL, 10);
	auto_free char *expected = write_grant(links->master_key, grant);
	return strlen(expected) == strlen(value) && !CRYPTO_memcmp(expected, value, strlen(value));
}

int neighbour_links_status_of(const struct error *refusal)
{
	if (refusal->kind == ERR_FORBIDDEN)
		return 403;
	return refusal->kind == ERR_RATE_LIMITED ? 429 : 502;
}

static enum error_kind kind_of_status(int status)
{
	if (status == 403)
		return ERR_FORBIDDEN;
	return status == 429 ? ERR_RATE_LIMITED : ERR_UPSTREAM;
}

static int ask_to_connect(const struct master_key *key, struct stream *stream,
			  const struct grant *grant, struct error *err)
{
	auto_free char *value = write_grant(key, grant);
	auto_free char *authority = xformat("node" NEIGHBOUR_DOMAIN ":%u", grant->port);
	scoped(buffer) fields = { 0 }, reason = { 0 };
	h1_put_field(&fields, GRANT_FIELD, value);
	const struct http_request request = { "CONNECT", authority, authority,
					      buffer_bytes(&fields) };
	scoped(h1_head) reply = { 0 };
	int64_t deadline = deadline_in(WAKE_TIMEOUT);
	if (http_ask(stream, &request, &reply, deadline, err) < 0)
		return -1;
	if (reply.status == 200)
		return 0;
	if (http_read_all(stream, &reply.body, KIB(4), &reason, deadline, err) < 0)
		return -1;
	return error_set(err, kind_of_status(reply.status), "%s", buffer_text(&reason));
}

static void hang_up(struct neighbour_connection *connection)
{
	struct remote_visit *visit = container_of(connection, struct remote_visit, connection);
	node_links_give_back(visit->links, visit->link, false);
	free(visit);
}

static int dial(struct neighbour_router *router, const struct grant *grant,
		struct neighbour_connection **connection, struct error *err)
{
	struct neighbour_links *own = container_of(router, struct neighbour_links, router);
	struct id node;
	enum location location = locate_sandbox(own->locator, grant->sandbox_id, &node, err);
	if (location == LOCATING_FAILED)
		return -1;
	if (location == NOT_LOCATED)
		return error_set(err, ERR_UNAVAILABLE, "the neighbour has no node");
	if (text_equal(node.text, own->own_node_id))
		return 0;

	struct node_link *link = node_links_take(own->links, node.text, err);
	if (!link)
		return error_set(err, ERR_UNAVAILABLE, "the neighbour's node cannot be reached");
	if (ask_to_connect(own->master_key, link->stream, grant, err) < 0) {
		node_links_give_back(own->links, link, false);
		return -1;
	}
	struct remote_visit *visit = xzalloc(sizeof(*visit));
	*visit = (struct remote_visit){ { link->stream, hang_up }, own->links, link };
	*connection = &visit->connection;
	return 0;
}

void neighbour_links_init(struct neighbour_links *links)
{
	links->router.dial = dial;
}
