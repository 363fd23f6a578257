/* A guest's query, and then what the operator's resolver answers to it. */
#include <sys/mman.h>

#include "base/alloc.h"
#include "fuzz.h"
#include "gateway/dns.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "gateway/report.h"

/* An answer from its cache would keep the next input's from being read. */
#include "net/resolver.c" // NOLINT(bugprone-suspicious-include)

struct settings settings;
struct flow_counters counters;
static struct peer *resolver;

REPLACED(dial_begin);
struct stream *fake_dial_begin(const struct endpoint *endpoint, int type, struct error *err)
{
	peer_stream(resolver);
	return take(resolver->stream);
}

REPLACED(dial_finish);
int fake_dial_finish(struct stream *stream, int64_t deadline, struct error *err)
{
	return 0;
}

/* A datagram socket has no end, but a time-out. */
REPLACED(stream_fill);
enum fill_result fake_stream_fill(struct stream *stream, int64_t deadline, struct error *err)
{
	if (stream_require(stream, deadline, err) < 0)
		return error_as(err, ERR_TIMEOUT);
	return FILL_READ;
}

/* A stream holds many queries. Each ends in one report, which judges what was sent for it alone. */
REPLACED(report_allowed);
void fake_report_allowed(const struct report *report)
{
	ENSURE(pattern_matches("*.allowed.test", report->to->name));
	buffer_clear(&resolver->heard);
}

REPLACED(report_failure);
void fake_report_failure(const struct report *report, const struct error *why)
{
	ENSURE(pattern_matches("*.allowed.test", report->to->name) || !resolver->heard.len);
	buffer_clear(&resolver->heard);
}

static void set_up(void)
{
	struct error err;
	json_auto_t *source =
		json_pack("{s{s{s[{ss}]}} s[{ss}]}", "policy", "egress", "allow", "wildcard_domain",
			  "*.allowed.test", "eligible", "cidr", "10.9.0.0/16");
	scoped(strings) addresses = { 0 };
	strings_add(&addresses, "127.0.0.1");
	settings.policy = policy_parse(source, &err);
	ENSURE(settings.policy && resolver_configure(&addresses, &err) == 0 &&
	       dns_bindings_open(memfd_create("bindings", MFD_CLOEXEC), &err) == 0);
}

static void ensure_harmless(struct bytes wire)
{
	auto_packet reply = NULL;
	if (ldns_wire2pkt(&reply, wire.at, wire.len) != LDNS_STATUS_OK)
		return;
	const ldns_rr_list *answers = ldns_pkt_answer(reply);
	for (size_t i = 0; i < ldns_rr_list_rr_count(answers); i++) {
		const ldns_rr *record = ldns_rr_list_rr(answers, i);
		ENSURE(ldns_rr_get_type(record) != LDNS_RR_TYPE_AAAA);
		if (ldns_rr_get_type(record) != LDNS_RR_TYPE_A)
			continue;
		uint32_t address = ldns_rdf2native_int32(ldns_rr_rdf(record, 0));
		ENSURE(!address_is_closed(address) || address_is_stand_in(address) ||
		       address >> 16 == IPV4(10, 9, 0, 0) >> 16);
	}
}

static void ask_once(struct bytes query, bool over_udp)
{
	scoped(buffer) reply = { 0 };
	dns_answer(query, over_udp, &reply);
	ENSURE(reply.len <= (over_udp ? 1232 : UINT16_MAX));
	ensure_harmless(buffer_bytes(&reply));
}

static void ask_in_a_stream(struct bytes queries)
{
	scoped(peer) guest = { queries };
	dns_serve_stream(peer_stream(&guest));
	for (struct bytes rest = buffer_bytes(&guest.heard), reply; rest.len;
	     ensure_harmless(reply)) {
		uint64_t length;
		ENSURE(bytes_split_big_endian(&rest, 2, &length) &&
		       bytes_split(&rest, length, &reply));
	}
}

void fuzz(struct bytes input)
{
	if (!settings.policy)
		set_up();
	FOREACH(slot, cache)
		slot->expires = 0;
	unsigned way = next_byte(&input) % 3;
	struct bytes query = next_part(&input);
	scoped(peer) upstream = { input };
	resolver = &upstream;
	if (way == 2)
		ask_in_a_stream(query);
	else
		ask_once(query, way == 0);
	resolver = NULL;
}
