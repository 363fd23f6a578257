#include "net/resolver.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/text.h"
#include "net/dns_stream.h"
#include "net/socket.h"

#define ROUNDS 2
#define TRY_TIMEOUT SECONDS(2)
#define ALIASES_MAX 8
#define CACHED_MAX 128
#define CACHED_SECONDS_MAX 60
#define STALE_USED_FOR SECONDS(1)

static struct endpoint resolvers[8];
static size_t resolver_count;
static struct throttle *query_throttle;

int resolver_configure(const struct strings *addresses, struct error *err)
{
	resolver_count = lesser(addresses->count, COUNT(resolvers));
	for (size_t i = 0; i < resolver_count; i++)
		if (endpoint_parse(addresses->items[i], "53", &resolvers[i], err) < 0)
			return -1;
	return 0;
}

void resolver_set_throttle(struct throttle *throttle)
{
	query_throttle = throttle;
}

static bool is_reply_to(const ldns_pkt *reply, const ldns_pkt *query)
{
	const ldns_rr *asked = ldns_rr_list_rr(ldns_pkt_question(query), 0);
	const ldns_rr *echoed = ldns_rr_list_rr(ldns_pkt_question(reply), 0);
	return ldns_pkt_qr(reply) && ldns_pkt_id(reply) == ldns_pkt_id(query) && echoed &&
	       ldns_rr_get_type(echoed) == ldns_rr_get_type(asked) &&
	       ldns_dname_compare(ldns_rr_owner(echoed), ldns_rr_owner(asked)) == 0;
}

static int read_datagram(struct stream *stream, struct bytes *message, int64_t deadline,
			 struct error *err)
{
	stream_discard(stream);
	if (stream_fill(stream, deadline, err) == FILL_FAILED)
		return -1;
	*message = stream_peek(stream);
	return 0;
}

static int connect_and_write(struct stream *stream, struct bytes message, int64_t deadline,
			     struct error *err)
{
	if (dial_finish(stream, deadline, err) < 0)
		return -1;
	return dns_stream_write(stream, message, deadline, err);
}

struct transport {
	int socket_type;
	int (*send)(struct stream *, struct bytes query, int64_t deadline, struct error *);
	int (*receive)(struct stream *, struct bytes *reply, int64_t deadline, struct error *);
};

static const struct transport udp_transport = { SOCK_DGRAM, stream_write, read_datagram };
static const struct transport tcp_transport = { SOCK_STREAM, connect_and_write, dns_stream_read };

/* Each try has a socket of its own, and so a port that a forger must guess. */
static ldns_pkt *ask_over(const struct transport *transport, const struct endpoint *server,
			  const ldns_pkt *query, struct error *err)
{
	auto_free uint8_t *wire = NULL;
	size_t size;
	if (ldns_pkt2wire(&wire, query, &size) != LDNS_STATUS_OK)
		abort();

	int64_t deadline = deadline_in(TRY_TIMEOUT);
	owned(stream) stream = dial_begin(server, transport->socket_type, err);
	if (!stream || transport->send(stream, bytes_of(wire, size), deadline, err) < 0)
		return NULL;
	struct bytes in;
	while (transport->receive(stream, &in, deadline, err) == 0) {
		auto_packet reply = NULL;
		if (ldns_wire2pkt(&reply, in.at, in.len) != LDNS_STATUS_OK)
			continue;
		if (is_reply_to(reply, query))
			return take(reply);
	}
	return NULL;
}

static ldns_pkt *ask_server(const struct endpoint *server, const ldns_pkt *query, struct error *err)
{
	auto_packet reply = ask_over(&udp_transport, server, query, err);
	if (reply && ldns_pkt_tc(reply)) /* truncated */
		return ask_over(&tcp_transport, server, query, err);
	return take(reply);
}

static ldns_pkt *ask_any_server(const char *name, ldns_rr_type type, struct error *err)
{
	auto_packet query = NULL;
	if (ldns_pkt_query_new_frm_str(&query, name, type, LDNS_RR_CLASS_IN, LDNS_RD) !=
	    LDNS_STATUS_OK) {
		error_set(err, ERR_NOT_FOUND, "%s is too long a name", name);
		return NULL;
	}
	ldns_pkt_set_edns_udp_size(query, DNS_UDP_SIZE);

	error_set(err, ERR_UNAVAILABLE, "the server has no resolver");
	for (size_t try = 0; try < ROUNDS * resolver_count; try++) {
		uint16_t id;
		random_fill(&id, sizeof(id));
		ldns_pkt_set_id(query, id);
		auto_packet reply = ask_server(&resolvers[try % resolver_count], query, err);
		if (!reply)
			continue;
		if (ldns_pkt_get_rcode(reply) == LDNS_RCODE_NOERROR)
			return take(reply);
		if (ldns_pkt_get_rcode(reply) == LDNS_RCODE_NXDOMAIN) {
			error_set(err, ERR_NOT_FOUND, "there is no host %s", name);
			return NULL;
		}
		error_set(err, ERR_UNAVAILABLE, "the resolver answered with error %d",
			  ldns_pkt_get_rcode(reply));
	}
	error_wrap(err, "resolve %s", name);
	return NULL;
}

static bool is_record(const ldns_rr *record, const ldns_rdf *owner, ldns_rr_type type)
{
	return ldns_rr_get_type(record) == type && ldns_rr_get_class(record) == LDNS_RR_CLASS_IN &&
	       ldns_rr_rd_count(record) && ldns_dname_compare(ldns_rr_owner(record), owner) == 0;
}

static const ldns_rr *find_alias(const ldns_rr_list *records, const ldns_rdf *owner)
{
	for (size_t i = 0; i < ldns_rr_list_rr_count(records); i++)
		if (is_record(ldns_rr_list_rr(records, i), owner, LDNS_RR_TYPE_CNAME))
			return ldns_rr_list_rr(records, i);
	return NULL;
}

/* Moves `owner` to the end of its chain of aliases, and lowers `ttl` to the shortest on the way.
 * Returns false if the chain is too long. */
static bool follow_aliases(const ldns_rr_list *records, const ldns_rdf **owner, uint32_t *ttl)
{
	for (int hops = 0; hops <= ALIASES_MAX; hops++) {
		const ldns_rr *alias = find_alias(records, *owner);
		if (!alias)
			return true;
		*owner = ldns_rr_rdf(alias, 0);
		*ttl = lesser(*ttl, ldns_rr_ttl(alias));
	}
	return false;
}

ldns_rr_list *resolver_ask(const char *name, ldns_rr_type type, struct error *err)
{
	if (query_throttle && throttle_wait(query_throttle, err) < 0)
		return NULL;
	auto_packet reply = ask_any_server(name, type, err);
	if (!reply)
		return NULL;

	const ldns_rr_list *all = ldns_pkt_answer(reply);
	const ldns_rdf *owner = ldns_rr_owner(ldns_rr_list_rr(ldns_pkt_question(reply), 0));
	uint32_t ttl = INT32_MAX;
	if (type != LDNS_RR_TYPE_CNAME && !follow_aliases(all, &owner, &ttl)) {
		error_set(err, ERR_UNAVAILABLE, "%s has a chain of over %d aliases", name,
			  ALIASES_MAX);
		return NULL;
	}

	ldns_rr_list *found = ldns_rr_list_new();
	for (size_t i = 0; i < ldns_rr_list_rr_count(all); i++) {
		if (!is_record(ldns_rr_list_rr(all, i), owner, type))
			continue;
		ldns_rr *record = ldns_rr_clone(ldns_rr_list_rr(all, i));
		ldns_rr_set_ttl(record, lesser(ttl, ldns_rr_ttl(record)));
		ldns_rr_list_push_rr(found, record);
	}
	return found;
}

static struct cached {
	char *name;
	struct addresses addresses;
	int64_t expires;
} cache[CACHED_MAX];

/* Returns the name's own slot, or else the one that expires first. */
static struct cached *slot_for(const char *name)
{
	struct cached *oldest = cache;
	FOREACH(slot, cache) {
		if (text_equal(slot->name, name))
			return slot;
		if (slot->expires < oldest->expires)
			oldest = slot;
	}
	return oldest;
}

static void cache_put(const char *name, const struct addresses *found)
{
	struct cached *slot = slot_for(name);
	free(slot->name);
	*slot = (struct cached){ xstrdup(name), *found, deadline_in(SECONDS(found->ttl)) };
}

/* While queries are throttled, an answer that has just expired still counts. Otherwise a host whose
 * answers have no lifetime could be dialled only as often as it may be looked up. */
static bool cache_get(const char *name, struct addresses *found)
{
	int64_t now = now_ms();
	bool is_throttled = query_throttle && throttle_is_exhausted(query_throttle);
	int64_t grace = is_throttled ? STALE_USED_FOR : 0;
	FOREACH(slot, cache) {
		if (slot->expires + grace > now && text_equal(slot->name, name)) {
			*found = slot->addresses;
			found->ttl = (uint32_t)(greater(slot->expires - now, 0) / 1000);
			return true;
		}
	}
	return false;
}

static void read_addresses(const ldns_rr_list *records, struct addresses *found)
{
	*found = (struct addresses){ .ttl = CACHED_SECONDS_MAX };
	size_t count = ldns_rr_list_rr_count(records);
	for (size_t i = 0; i < count && found->count < COUNT(found->items); i++) {
		const ldns_rr *record = ldns_rr_list_rr(records, i);
		const ldns_rdf *field = ldns_rr_rdf(record, 0);
		struct bytes data = bytes_of(ldns_rdf_data(field), ldns_rdf_size(field));
		uint64_t address;
		if (bytes_split_big_endian(&data, 4, &address))
			found->items[found->count++] = (uint32_t)address;
		found->ttl = lesser(found->ttl, ldns_rr_ttl(record));
	}
}

int resolver_addresses(const char *name, struct addresses *found, struct error *err)
{
	if (cache_get(name, found))
		return 0;
	ldns_rr_list *records = resolver_ask(name, LDNS_RR_TYPE_A, err);
	if (!records)
		return -1;
	read_addresses(records, found);
	ldns_rr_list_deep_free(records);
	if (found->count)
		cache_put(name, found);
	return 0;
}
