#include "net/resolver.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/text.h"
#include "net/socket.h"

#define ROUNDS 2
#define TRY_TIMEOUT SECONDS(2)
#define ALIASES_MAX 8
#define CACHED_MAX 128
#define CACHED_SECONDS_MAX 60
#define STALE_USED_FOR SECONDS(1)

static struct endpoint resolvers[8];
static size_t resolver_count;
static struct throttle *query_limit;

int resolver_configure(const struct strings *addresses, struct error *err)
{
	resolver_count = lesser(addresses->count, COUNT(resolvers));
	for (size_t i = 0; i < resolver_count; i++)
		if (endpoint_parse(addresses->items[i], "53", &resolvers[i], err) < 0)
			return -1;
	return 0;
}

void resolver_set_throttle(struct throttle *limit)
{
	query_limit = limit;
}

int dns_stream_read(struct stream *stream, struct bytes *message, int64_t deadline,
		    struct error *err)
{
	for (;;) {
		struct bytes in = stream_peek(stream);
		uint64_t length;
		if (bytes_split_big_endian(&in, 2, &length) && bytes_split(&in, length, message)) {
			stream_keep(stream, in);
			return 0;
		}
		if (stream_require(stream, deadline, err) < 0)
			return -1;
	}
}

int dns_stream_write(struct stream *stream, struct bytes message, int64_t deadline,
		     struct error *err)
{
	scoped(buffer) out = { 0 };
	buffer_add_big_endian(&out, 2, message.len);
	buffer_add(&out, message);
	return stream_write(stream, buffer_bytes(&out), deadline, err);
}

static bool answers(const ldns_pkt *reply, const ldns_pkt *query)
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
	stream_keep(stream, bytes_of("", 0));
	if (stream_fill(stream, deadline, err) < 0)
		return -1;
	*message = stream_peek(stream);
	return 0;
}

/* Each try has a socket of its own, and so a port that a forger must guess. */
static ldns_pkt *ask_server(const struct endpoint *server, int transport, const ldns_pkt *query,
			    struct error *err)
{
	auto_free uint8_t *wire = NULL;
	size_t size;
	if (ldns_pkt2wire(&wire, query, &size) != LDNS_STATUS_OK)
		abort();

	bool is_tcp = transport == SOCK_STREAM;
	int64_t deadline = deadline_in(TRY_TIMEOUT);
	owned(stream) stream = dial_begin(server, transport, err);
	if (!stream || (is_tcp && dial_finish(stream, deadline, err) < 0) ||
	    (is_tcp ? dns_stream_write : stream_write)(stream, bytes_of(wire, size), deadline,
						       err) < 0)
		return NULL;
	for (struct bytes in;
	     (is_tcp ? dns_stream_read : read_datagram)(stream, &in, deadline, err) == 0;) {
		auto_packet reply = NULL;
		if (ldns_wire2pkt(&reply, in.at, in.len) == LDNS_STATUS_OK &&
		    answers(reply, query)) {
			if (ldns_pkt_tc(reply) && !is_tcp)
				return ask_server(server, SOCK_STREAM, query, err);
			return take(reply);
		}
	}
	return NULL;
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
		auto_packet reply =
			ask_server(&resolvers[try % resolver_count], SOCK_DGRAM, query, err);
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

ldns_rr_list *resolver_ask(const char *name, ldns_rr_type type, struct error *err)
{
	if (query_limit && throttle_wait(query_limit, err) < 0)
		return NULL;
	auto_packet reply = ask_any_server(name, type, err);
	if (!reply)
		return NULL;

	const ldns_rr_list *all = ldns_pkt_answer(reply);
	const ldns_rdf *owner = ldns_rr_owner(ldns_rr_list_rr(ldns_pkt_question(reply), 0));
	uint32_t ttl = INT32_MAX;
	const ldns_rr *alias;
	for (int hops = 0; type != LDNS_RR_TYPE_CNAME && (alias = find_alias(all, owner)); hops++) {
		if (hops == ALIASES_MAX) {
			error_set(err, ERR_UNAVAILABLE, "%s has a chain of over %d aliases", name,
				  ALIASES_MAX);
			return NULL;
		}
		owner = ldns_rr_rdf(alias, 0);
		ttl = lesser(ttl, ldns_rr_ttl(alias));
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

static void remember(const char *name, const struct addresses *found)
{
	struct cached *slot = cache;
	FOREACH(other, cache) {
		if (text_equal(other->name, name)) {
			slot = other;
			break;
		}
		slot = other->expires < slot->expires ? other : slot;
	}
	free(slot->name);
	*slot = (struct cached){ xstrdup(name), *found, deadline_in(SECONDS(found->ttl)) };
}

int resolver_addresses(const char *name, struct addresses *found, struct error *err)
{
	int64_t now = now_ms();
	/* Or a host whose answers have no lifetime could be dialled only as often as it is looked
	 * up. */
	int64_t grace = query_limit && throttle_is_exhausted(query_limit) ? STALE_USED_FOR : 0;
	FOREACH(slot, cache) {
		if (slot->expires + grace > now && text_equal(slot->name, name)) {
			*found = slot->addresses;
			found->ttl = (uint32_t)(greater(slot->expires - now, 0) / 1000);
			return 0;
		}
	}

	ldns_rr_list *records = resolver_ask(name, LDNS_RR_TYPE_A, err);
	if (!records)
		return -1;
	*found = (struct addresses){ .ttl = CACHED_SECONDS_MAX };
	for (size_t i = 0; i < ldns_rr_list_rr_count(records) && found->count < COUNT(found->items);
	     i++) {
		const ldns_rr *record = ldns_rr_list_rr(records, i);
		struct bytes data = bytes_of(ldns_rdf_data(ldns_rr_rdf(record, 0)),
					     ldns_rdf_size(ldns_rr_rdf(record, 0)));
		uint64_t address;
		if (bytes_split_big_endian(&data, 4, &address))
			found->items[found->count++] = (uint32_t)address;
		found->ttl = lesser(found->ttl, ldns_rr_ttl(record));
	}
	ldns_rr_list_deep_free(records);
	if (found->count)
		remember(name, found);
	return 0;
}
