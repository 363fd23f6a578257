#include "gateway/dns.h"

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/daemon_link.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "net/dns_stream.h"
#include "net/resolver.h"
#include "wire/agent_protocol.h"

#define QUERY_MAX KIB(4)
#define STREAM_TIMEOUT SECONDS(10)
#define OPTION_EXTENDED_ERROR 15 /* RFC 8914 */
#define EXTENDED_ERROR_BLOCKED 15

static struct throttle *lookup_limit;

void dns_limit_rates(void)
{
	static struct throttle lookups = { "lookups", .per_second = 500, .burst = 1000 };
	static struct throttle queries = { "lookups that need the resolver", .per_second = 100,
					   .burst = 200 };
	lookup_limit = &lookups;
	resolver_set_throttle(&queries);
}

/* At most one record a second, since a flood is what causes them. */
void dns_note_drop(void)
{
	static int64_t next_report;
	if (now_ms() < next_report)
		return;
	next_report = deadline_in(SECONDS(1));
	struct destination to = { .port = 53 };
	struct error why;
	address_parse(GUEST_ROUTER, &to.address);
	error_set(&why, ERR_RATE_LIMITED, "lookups are dropped: they come too fast");
	report_failure(&(struct report){ REPORT_DNS, &to }, &why);
}

/* Policies written for SPACE allow the last two only so that names resolve. */
bool dns_is_ours(const struct destination *to)
{
	return to->port == 53 && text_among(address_text(to->address).text,
					    STRINGS(GUEST_ROUTER, "1.1.1.1", "8.8.8.8"));
}

static void add_answer(ldns_pkt *reply, ldns_rr *record)
{
	ldns_rdf_deep_free(ldns_rr_owner(record));
	ldns_rr_set_owner(record, ldns_rdf_clone(ldns_rr_owner(
					  ldns_rr_list_rr(ldns_pkt_question(reply), 0))));
	ldns_pkt_push_rr(reply, LDNS_SECTION_ANSWER, record);
}

/* Of the closed ranges, only private networks are ones that a guest would send to its router. */
static bool guest_may_know(uint32_t address)
{
	uint32_t first = address >> 24;
	return !address_is_closed(address) ||
	       (policy_may_open(settings.policy, address) && first != 0 && first != 127 &&
		first != 169 && first < 224);
}

static int add_addresses(ldns_pkt *reply, const char *name, struct error *err)
{
	struct addresses found;
	if (resolver_addresses(name, &found, err) < 0)
		return -1;

	struct addresses shown = { 0 };
	for (size_t i = 0; i < found.count; i++)
		if (guest_may_know(found.items[i]))
			shown.items[shown.count++] = found.items[i];
	if (found.count && !shown.count)
		shown.items[shown.count++] = address_stand_in(name);

	for (size_t i = 0; i < shown.count; i++) {
		ldns_rr *record = ldns_rr_new();
		ldns_rr_set_type(record, LDNS_RR_TYPE_A);
		ldns_rr_set_ttl(record, found.ttl);
		ldns_rr_push_rdf(record, ldns_native2rdf_int32(LDNS_RDF_TYPE_A, shown.items[i]));
		add_answer(reply, record);
		dns_bindings_add(name, shown.items[i], found.ttl, now_ms());
	}
	return 0;
}

/* The types left out would send the guest to IPv6 or QUIC, or give it keys to hide its SNI with. */
static int add_records(ldns_pkt *reply, const char *name, ldns_rr_type type, struct error *err)
{
	static const ldns_rr_type passed_on[] = {
		LDNS_RR_TYPE_CNAME, LDNS_RR_TYPE_MX,  LDNS_RR_TYPE_NS,  LDNS_RR_TYPE_PTR,
		LDNS_RR_TYPE_SOA,   LDNS_RR_TYPE_SRV, LDNS_RR_TYPE_TXT, LDNS_RR_TYPE_CAA,
	};
	if (type == LDNS_RR_TYPE_A)
		return add_addresses(reply, name, err);
	FOREACH(known, passed_on) {
		if (*known != type)
			continue;
		ldns_rr_list *records = resolver_ask(name, type, err);
		if (!records)
			return -1;
		for (size_t i = 0; i < ldns_rr_list_rr_count(records); i++)
			add_answer(reply, ldns_rr_list_rr(records, i));
		ldns_rr_list_free(records);
	}
	return 0;
}

static void explain_refusal(ldns_pkt *reply, const char *why)
{
	scoped(buffer) option = { 0 };
	buffer_add_big_endian(&option, 2, OPTION_EXTENDED_ERROR);
	buffer_add_big_endian(&option, 2, 2 + strlen(why));
	buffer_add_big_endian(&option, 2, EXTENDED_ERROR_BLOCKED);
	buffer_add_text(&option, why);
	ldns_pkt_set_edns_data(reply,
			       ldns_rdf_new_frm_data(LDNS_RDF_TYPE_UNKNOWN, option.len, option.at));
}

/* Odd bytes come back escaped with a backslash, which no name has. */
static int read_name(const ldns_rr *question, struct destination *to, struct error *err)
{
	auto_free char *asked = ldns_rdf2str(ldns_rr_owner(question));
	if (asked && name_normalise(bytes_of_text(asked), to->name) &&
	    ldns_rr_get_class(question) == LDNS_RR_CLASS_IN)
		return 0;
	text_copy(to->name, asked ? asked : "?");
	return error_set(err, ERR_FORBIDDEN, "that is not the full name of a host");
}

static int find_records(const ldns_rr *question, struct destination *to, struct verdict *verdict,
			ldns_pkt *reply, struct error *err)
{
	int named = read_name(question, to, err);
	if (lookup_limit && throttle_wait(lookup_limit, err) < 0)
		return -1;
	if (named < 0 || policy_judge_lookup(settings.policy, to->name, verdict, err) < 0)
		return -1;
	return add_records(reply, to->name, ldns_rr_get_type(question), err);
}

static ldns_pkt_rcode look_up(const ldns_rr *question, ldns_pkt *reply)
{
	auto_free char *type = ldns_rr_type2str(ldns_rr_get_type(question));
	struct destination to = { .port = 53 };
	struct verdict verdict = { 0 };
	struct report report = { REPORT_DNS, &to, type, NULL, &verdict };
	struct error err;
	if (find_records(question, &to, &verdict, reply, &err) == 0) {
		report_allowed(&report);
		return LDNS_RCODE_NOERROR;
	}
	report_failure(&report, &err);
	if (err.kind != ERR_FORBIDDEN)
		return err.kind == ERR_NOT_FOUND ? LDNS_RCODE_NXDOMAIN : LDNS_RCODE_SERVFAIL;
	if (ldns_pkt_edns(reply))
		explain_refusal(reply, err.text);
	return LDNS_RCODE_REFUSED;
}

static ldns_pkt *reply_to(const ldns_pkt *query)
{
	ldns_pkt *reply = ldns_pkt_new();
	ldns_pkt_set_id(reply, ldns_pkt_id(query));
	ldns_pkt_set_qr(reply, true);
	ldns_pkt_set_rd(reply, ldns_pkt_rd(query));
	ldns_pkt_set_ra(reply, true);
	ldns_pkt_set_edns_udp_size(reply, ldns_pkt_edns(query) ? DNS_UDP_SIZE : 0);
	const ldns_rr *question = ldns_rr_list_rr(ldns_pkt_question(query), 0);
	if (question)
		ldns_pkt_push_rr(reply, LDNS_SECTION_QUESTION, ldns_rr_clone(question));
	return reply;
}

static void write_packet(const ldns_pkt *packet, struct buffer *out)
{
	auto_free uint8_t *wire = NULL;
	size_t size;
	buffer_clear(out);
	if (ldns_pkt2wire(&wire, packet, &size) == LDNS_STATUS_OK)
		buffer_add(out, bytes_of(wire, size));
}

void dns_answer(struct bytes wire, bool over_udp, struct buffer *out)
{
	auto_packet query = NULL;
	if (wire.len > QUERY_MAX || ldns_wire2pkt(&query, wire.at, wire.len) != LDNS_STATUS_OK ||
	    ldns_pkt_qr(query))
		return;

	auto_packet reply = reply_to(query);
	const ldns_rr_list *questions = ldns_pkt_question(query);
	ldns_pkt_rcode code = ldns_pkt_get_opcode(query) != LDNS_PACKET_QUERY ? LDNS_RCODE_NOTIMPL
			      : ldns_rr_list_rr_count(questions) != 1
				      ? LDNS_RCODE_FORMERR
				      : look_up(ldns_rr_list_rr(questions, 0), reply);
	ldns_pkt_set_rcode(reply, (uint8_t)code);
	write_packet(reply, out);

	size_t room = over_udp ? greater(lesser(ldns_pkt_edns_udp_size(query), DNS_UDP_SIZE), 512)
			       : UINT16_MAX;
	if (out->len > room) {
		auto_packet cut = reply_to(query);
		ldns_pkt_set_tc(cut, true);
		write_packet(cut, out);
	}
}

void dns_serve_stream(struct stream *guest)
{
	struct error err;
	for (struct bytes query;
	     dns_stream_read(guest, &query, deadline_in(STREAM_TIMEOUT), &err) == 0;) {
		scoped(buffer) reply = { 0 };
		reports_await_room();
		dns_answer(query, false, &reply);
		if (!reply.len || dns_stream_write(guest, buffer_bytes(&reply),
						   deadline_in(STREAM_TIMEOUT), &err) < 0)
			return;
	}
}
