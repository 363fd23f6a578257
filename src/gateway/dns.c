#include "gateway/dns.h"

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/daemon_link.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "gateway/recording/player.h"
#include "gateway/recording/recorder.h"
#include "gateway/report.h"
#include "net/dns_stream.h"
#include "net/resolver.h"
#include "wire/agent_protocol.h"

#define QUERY_MAX KIB(4)
#define PLAIN_UDP_SIZE 512 /* without EDNS */
#define STREAM_TIMEOUT SECONDS(10)
#define OWN_ANSWER_TTL 5
#define OPTION_EXTENDED_ERROR 15 /* RFC 8914 */
#define EXTENDED_ERROR_BLOCKED 15

static struct throttle *lookup_throttle;

void dns_limit_rates(void)
{
	static struct throttle lookups = { "lookups", .per_second = 500, .burst = 1000 };
	static struct throttle queries = { "lookups that need the resolver", .per_second = 100,
					   .burst = 200 };
	lookup_throttle = &lookups;
	resolver_set_throttle(&queries);
}

/* Reports at most one drop a second, because a flood is what causes them. */
void dns_report_drop(void)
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

/* The gateway answers for the two public resolvers as well. Policies written for SPACE allow
 * those only so that names resolve. */
bool dns_is_ours(const struct destination *to)
{
	return to->port == 53 && text_among(address_text(to->address).text,
					    STRINGS(GUEST_ROUTER, "1.1.1.1", "8.8.8.8"));
}

/* Takes the record, and puts it under the name that the guest asked for. */
static void add_answer(ldns_pkt *reply, ldns_rr *record)
{
	const ldns_rr *question = ldns_rr_list_rr(ldns_pkt_question(reply), 0);
	ldns_rdf_deep_free(ldns_rr_owner(record));
	ldns_rr_set_owner(record, ldns_rdf_clone(ldns_rr_owner(question)));
	ldns_pkt_push_rr(reply, LDNS_SECTION_ANSWER, record);
}

/* A closed address is shown only if the policy may open it and it is in a private network. A guest
 * would not send the other closed ranges to its router. */
static bool guest_may_know(uint32_t address)
{
	if (!address_is_closed(address))
		return true;
	uint32_t first = address >> 24;
	if (first == 0 || first == 127 || first == 169 || first >= 224)
		return false;
	return policy_may_open(settings.policy, address);
}

static void add_address(ldns_pkt *reply, uint32_t address, uint32_t ttl)
{
	ldns_rr *record = ldns_rr_new();
	ldns_rr_set_type(record, LDNS_RR_TYPE_A);
	ldns_rr_set_ttl(record, ttl);
	ldns_rr_push_rdf(record, ldns_native2rdf_int32(LDNS_RDF_TYPE_A, address));
	add_answer(reply, record);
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
		add_address(reply, shown.items[i], found.ttl);
		dns_bindings_add(name, shown.items[i], found.ttl, now_ms());
	}
	return 0;
}

/* The types left out would send the guest to IPv6 or QUIC, or give it keys to hide its SNI with. */
static bool is_passed_on(ldns_rr_type type)
{
	static const ldns_rr_type passed_on[] = {
		LDNS_RR_TYPE_CNAME, LDNS_RR_TYPE_MX,  LDNS_RR_TYPE_NS,  LDNS_RR_TYPE_PTR,
		LDNS_RR_TYPE_SOA,   LDNS_RR_TYPE_SRV, LDNS_RR_TYPE_TXT, LDNS_RR_TYPE_CAA,
	};
	FOREACH(known, passed_on)
		if (*known == type)
			return true;
	return false;
}

static int add_records(ldns_pkt *reply, const char *name, ldns_rr_type type, struct error *err)
{
	if (type == LDNS_RR_TYPE_A)
		return add_addresses(reply, name, err);
	if (!is_passed_on(type))
		return 0;
	ldns_rr_list *records = resolver_ask(name, type, err);
	if (!records)
		return -1;
	struct destination lookup = { .port = 53 };
	text_copy(lookup.name, name);
	recorder_note_unrecorded("a lookup of other records than addresses", &lookup);
	for (size_t i = 0; i < ldns_rr_list_rr_count(records); i++)
		add_answer(reply, ldns_rr_list_rr(records, i));
	ldns_rr_list_free(records);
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

/* ldns escapes odd bytes with a backslash, which no valid name has. */
static int read_name(const ldns_rr *question, struct destination *to, struct error *err)
{
	auto_free char *asked = ldns_rdf2str(ldns_rr_owner(question));
	if (asked && name_normalise(bytes_of_text(asked), to->name) &&
	    ldns_rr_get_class(question) == LDNS_RR_CLASS_IN)
		return 0;
	text_copy(to->name, asked ? asked : "?");
	return error_set(err, ERR_FORBIDDEN, "that is not the full name of a host");
}

static int add_neighbour(ldns_pkt *reply, const struct destination *lookup, ldns_rr_type type,
			 struct verdict *verdict, struct error *err)
{
	if (!policy_judge_neighbour(settings.policy, lookup, verdict, err))
		return -1;
	if (type == LDNS_RR_TYPE_A)
		add_address(reply, address_of_neighbour(lookup->name), OWN_ANSWER_TTL);
	return 0;
}

/* No resolver hears of the name yet. The guest connects, and a person is asked about that. */
static void add_stand_in(ldns_pkt *reply, const char *name, ldns_rr_type type)
{
	if (type != LDNS_RR_TYPE_A)
		return;
	add_address(reply, address_stand_in(name), OWN_ANSWER_TTL);
	dns_bindings_add(name, address_stand_in(name), OWN_ANSWER_TTL, now_ms());
}

/* A replay's guest connects to a stand-in, and names the host again in its request. */
static enum played play_lookup(ldns_pkt *reply, const char *name, ldns_rr_type type,
			       struct error *err)
{
	int code;
	enum played played = player_look_up(name, type == LDNS_RR_TYPE_A, &code, err);
	if (played != PLAYED_WHOLE)
		return played;
	if (code == LDNS_RCODE_NOERROR) {
		add_stand_in(reply, name, type);
		return PLAYED_WHOLE;
	}
	if (code == LDNS_RCODE_NXDOMAIN)
		return error_set(err, ERR_NOT_FOUND, "there was no such name");
	if (code == LDNS_RCODE_REFUSED)
		return error_set(err, ERR_FORBIDDEN, "the recorded lookup was refused");
	return error_set(err, ERR_UNAVAILABLE, "the recorded lookup failed");
}

static int answer_name(ldns_pkt *reply, const char *name, ldns_rr_type type,
		       struct verdict *verdict, struct error *err)
{
	struct destination lookup = { 0 };
	text_copy(lookup.name, name);
	if (name_is_neighbours(name))
		return add_neighbour(reply, &lookup, type, verdict, err);
	enum played played = player_is_on() ? play_lookup(reply, name, type, err) : NOT_PLAYED;
	if (played != NOT_PLAYED) {
		text_copy(verdict->rule, "replay");
		return played == PLAYED_WHOLE ? 0 : -1;
	}
	if (policy_judge_lookup(settings.policy, name, verdict, err) == 0)
		return add_records(reply, name, type, err);
	if (!policy_would_ask(settings.policy, &lookup, NULL))
		return -1;
	text_copy(verdict->rule, "ask");
	add_stand_in(reply, name, type);
	return 0;
}

static int find_records(const ldns_rr *question, struct destination *to, struct verdict *verdict,
			ldns_pkt *reply, struct error *err)
{
	/* The name is read first, for the report. A bad one counts against the rate too. */
	int named = read_name(question, to, err);
	if (lookup_throttle && throttle_wait(lookup_throttle, err) < 0)
		return -1;
	if (named < 0)
		return -1;
	return answer_name(reply, to->name, ldns_rr_get_type(question), verdict, err);
}

static ldns_pkt_rcode code_of_failure(const struct error *err)
{
	if (err->kind == ERR_NOT_FOUND)
		return LDNS_RCODE_NXDOMAIN;
	return err->kind == ERR_FORBIDDEN ? LDNS_RCODE_REFUSED : LDNS_RCODE_SERVFAIL;
}

static ldns_pkt_rcode look_up(const ldns_rr *question, ldns_pkt *reply)
{
	auto_free char *type = ldns_rr_type2str(ldns_rr_get_type(question));
	struct destination to = { .port = 53 };
	struct verdict verdict = { 0 };
	struct report report = { REPORT_DNS, &to, type, NULL, &verdict };
	struct error err;
	ldns_pkt_rcode code = LDNS_RCODE_NOERROR;
	if (find_records(question, &to, &verdict, reply, &err) == 0) {
		report_allowed(&report);
	} else {
		report_failure(&report, &err);
		code = code_of_failure(&err);
	}
	if (code == LDNS_RCODE_REFUSED && ldns_pkt_edns(reply))
		explain_refusal(reply, err.text);
	if (ldns_rr_get_type(question) == LDNS_RR_TYPE_A)
		recorder_note_lookup(to.name, (int)code);
	return code;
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

static ldns_pkt_rcode answer_query(const ldns_pkt *query, ldns_pkt *reply)
{
	const ldns_rr_list *questions = ldns_pkt_question(query);
	if (ldns_pkt_get_opcode(query) != LDNS_PACKET_QUERY)
		return LDNS_RCODE_NOTIMPL;
	if (ldns_rr_list_rr_count(questions) != 1)
		return LDNS_RCODE_FORMERR;
	return look_up(ldns_rr_list_rr(questions, 0), reply);
}

static size_t reply_size_limit(const ldns_pkt *query, bool over_udp)
{
	if (!over_udp)
		return UINT16_MAX;
	size_t offered = ldns_pkt_edns_udp_size(query);
	return greater(lesser(offered, DNS_UDP_SIZE), PLAIN_UDP_SIZE);
}

void dns_answer(struct bytes wire, bool over_udp, struct buffer *out)
{
	auto_packet query = NULL;
	if (wire.len > QUERY_MAX || ldns_wire2pkt(&query, wire.at, wire.len) != LDNS_STATUS_OK)
		return;
	if (ldns_pkt_qr(query)) /* a reply, not a query */
		return;

	auto_packet reply = reply_to(query);
	ldns_pkt_rcode code = answer_query(query, reply);
	ldns_pkt_set_rcode(reply, (uint8_t)code);
	write_packet(reply, out);
	if (out->len > reply_size_limit(query, over_udp)) {
		auto_packet truncated = reply_to(query);
		ldns_pkt_set_tc(truncated, true);
		write_packet(truncated, out);
	}
}

void dns_serve_stream(struct stream *guest)
{
	struct bytes query;
	struct error err;
	while (dns_stream_read(guest, &query, deadline_in(STREAM_TIMEOUT), &err) == 0) {
		scoped(buffer) reply = { 0 };
		daemon_await_report_room();
		dns_answer(query, false, &reply);
		if (!reply.len)
			return;
		if (dns_stream_write(guest, buffer_bytes(&reply), deadline_in(STREAM_TIMEOUT),
				     &err) < 0)
			return;
	}
}
