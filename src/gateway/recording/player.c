#include "gateway/recording/player.h"

#include <stdarg.h>

#include "base/fiber.h"
#include "gateway/recording/catalogue.h"
#include "wire/gateway_protocol.h"

#define EXCHANGE_SIZE 8
#define PATH_SHOWN_MAX 160
/* A stream in both directions waits for the reply before it ends its request. */
#define BODY_SILENCE SECONDS(5)
#define GUEST_AWAITED_FOR MINUTES(5)
#define GUEST_LOOKED_AT_EVERY 100

static struct {
	bool is_on, may_go_live, is_loaded;
	int fd;
	uint64_t from;
	struct catalogue catalogue;
	struct waitq loaded;
	size_t next_expected; /* the entries before this have been made, or reported as missing */
	size_t notes_reported;
	struct buffer findings;
	size_t finding_count;
} player;

static void load(void *unused)
{
	catalogue_load(&player.catalogue, player.fd, player.from);
	player.is_loaded = true;
	waitq_wake(&player.loaded);
}

int player_start(int fd, const struct traffic_terms *terms, struct error *err)
{
	player.is_on = true;
	player.may_go_live = terms->mode == TRAFFIC_REPLAYED_THEN_LIVE;
	player.fd = fd;
	player.from = terms->from;
	return fiber_spawn(load, NULL, err);
}

bool player_is_on(void)
{
	return player.is_on;
}

bool player_may_go_live(void)
{
	return player.may_go_live;
}

static void await_catalogue(void)
{
	while (!player.is_loaded)
		waitq_wait_regardless(&player.loaded);
}

/* Mild findings get only half of the room, so that they cannot crowd out a refusal. */
PRINTF(2, 3) static void add_finding(enum finding_kind kind, const char *format, ...)
{
	bool is_grave = kind == FINDING_REFUSED || kind == FINDING_WENT_LIVE;
	if (player.finding_count >= (is_grave ? FINDINGS_MAX : FINDINGS_MAX / 2))
		return;
	char text[FINDING_TEXT_SIZE];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, GF_KIND, kind);
	field_put_text(&fields, GF_REASON, text);
	field_put(&player.findings, GF_FINDING, buffer_bytes(&fields));
	player.finding_count++;
}

static enum played miss(const char *what, struct error *err)
{
	if (player.may_go_live) {
		add_finding(FINDING_WENT_LIVE,
			    "%s was not recorded, so the network is live from here", what);
		player.is_on = false;
		return NOT_PLAYED;
	}
	add_finding(FINDING_REFUSED, "%s was not recorded, and was refused", what);
	error_set(err, ERR_FORBIDDEN, "this sandbox is a replay, and %s was not recorded", what);
	return PLAYED_FAILED;
}

struct description {
	char text[FINDING_TEXT_SIZE];
};

/* The query is left out, because it may hold a credential. */
static struct description describe(const char *method, const char *host, const char *target)
{
	struct description description;
	text_print(description.text, "%.32s %.100s%.*s", method, host,
		   (int)lesser(strcspn(target, "?"), PATH_SHOWN_MAX), target);
	return description;
}

int player_let_out(const char *what, const struct destination *to, struct error *err)
{
	if (!player.is_on)
		return 0;
	struct description description;
	text_print(description.text, "%s to %s:%u", what, destination_host(to).text, to->port);
	return miss(description.text, err) == NOT_PLAYED ? 0 : -1;
}

enum played player_look_up(const char *name, bool is_of_address, int *code, struct error *err)
{
	await_catalogue();
	if (!player.is_on)
		return NOT_PLAYED;
	struct catalogue_entry *entry = catalogue_find_lookup(&player.catalogue, name);
	if (entry) {
		entry->is_used |= is_of_address;
		*code = entry->code;
		return PLAYED_WHOLE;
	}
	/* A client asks for several types at once, and only those of addresses are recorded. */
	if (!is_of_address) {
		*code = 0;
		return PLAYED_WHOLE;
	}
	struct description description;
	text_print(description.text, "a lookup of %s", name);
	return miss(description.text, err);
}

static int read_body(struct channel *guest, struct request_key *key, struct error *err)
{
	while (!key->has_whole_body) {
		struct bytes data;
		if (guest->ops->read_body(guest, &data, deadline_in(BODY_SILENCE), err) < 0)
			return err->kind == ERR_TIMEOUT ? 0 : -1;
		request_key_add_body(key, data);
	}
	return 0;
}

static int send_head(struct channel *guest, struct bytes fields, struct error *err)
{
	scoped(envelope) reply = { .has_body = field_get_u64(fields, TF_HAS_BODY) };
	uint64_t status = field_get_u64(fields, TF_STATUS);
	if (status < 200 || status > 999)
		return error_set(err, ERR_PRECONDITION, "the recording is damaged");
	reply.head.status = (int)status;
	if (traffic_read_fields(fields, &reply, err) < 0)
		return -1;
	return guest->ops->write_head(guest, &reply, err);
}

static int send_end(struct channel *guest, struct bytes fields, struct error *err)
{
	scoped(envelope) trailers = { 0 };
	if (traffic_read_fields(fields, &trailers, err) < 0)
		return -1;
	return guest->ops->write_end(guest, trailers.head.field_count ? &trailers : NULL, err);
}

/* The recorded guest gave up on the reply, so this one gets the time to do that too. */
static void await_leaving(struct channel *guest)
{
	int64_t deadline = deadline_in(GUEST_AWAITED_FOR);
	while (!guest->ops->peer_has_left(guest) && now_ms() < deadline)
		if (!fiber_sleep(GUEST_LOOKED_AT_EVERY))
			return;
}

/* Finds the next record of the reply to the exchange. */
static bool next_of_reply(struct record_reader *reader, uint64_t exchange, struct field *record)
{
	for (struct record_head head; record_reader_next(reader, &head); fiber_share()) {
		if (head.kind < TRAFFIC_REPLY || head.kind > TRAFFIC_BROKEN)
			continue;
		uint64_t owner;
		if (!record_reader_read(reader, &head, EXCHANGE_SIZE, &record->value) ||
		    !bytes_split_uint(&record->value, EXCHANGE_SIZE, &owner) || owner != exchange)
			continue;
		record->number = head.kind;
		return record_reader_read(reader, &head, head.length, &record->value) &&
		       bytes_split(&record->value, EXCHANGE_SIZE, NULL);
	}
	return false;
}

static enum played send_reply(struct channel *guest, uint64_t exchange, struct error *err)
{
	scoped(record_reader) reader = { player.fd, exchange };
	bool has_head = false;
	error_set(err, ERR_UNAVAILABLE, "the recorded reply stops short");
	for (struct field record; next_of_reply(&reader, exchange, &record);) {
		if (record.number == TRAFFIC_BROKEN) {
			guest->ops->flush(guest, &(struct error){ 0 });
			if (field_get_u64(record.value, TF_GUEST_LEFT))
				await_leaving(guest);
			return PLAYED_BROKEN;
		}
		if (has_head == (record.number == TRAFFIC_REPLY))
			return PLAYED_BROKEN;
		if (record.number == TRAFFIC_END)
			return send_end(guest, record.value, err) < 0 ? PLAYED_BROKEN
								      : PLAYED_WHOLE;
		int sent = has_head ? guest->ops->write_body(guest, record.value, err)
				    : send_head(guest, record.value, err);
		if (sent < 0)
			return PLAYED_BROKEN;
		has_head = true;
	}
	guest->ops->flush(guest, &(struct error){ 0 });
	return PLAYED_BROKEN;
}

static const char *const differences[] = {
	[MATCH_BUT_QUERY] = "has another query than the recorded one",
	[MATCH_BUT_BODY] = "has another body than the recorded one",
	[MATCH_REPEATED] = "was made more often than recorded",
};

enum played player_answer(struct channel *guest, const struct destination *to,
			  const struct envelope *request, struct error *err)
{
	await_catalogue();
	if (!player.is_on)
		return NOT_PLAYED;
	struct host_text host = destination_host(to);
	struct description description =
		describe(request->head.method, host.text, request->head.target);
	struct request_key key = request_key_of(host.text, to->port, request);

	/* Going live is decided by the head alone, since a body that has been read is gone. */
	struct catalogue_entry *entry;
	enum match match = catalogue_match(&player.catalogue, &key, &entry);
	if (match == MATCH_NONE || (match == MATCH_REPEATED && player.may_go_live))
		return miss(description.text, err);
	if (read_body(guest, &key, err) < 0)
		return PLAYED_FAILED;
	match = catalogue_match(&player.catalogue, &key, &entry);
	if (match == MATCH_NONE) {
		add_finding(FINDING_REFUSED, "%s was not recorded, and was refused",
			    description.text);
		return error_set(err, ERR_FORBIDDEN,
				 "this sandbox is a replay, and %s was not recorded",
				 description.text);
	}
	if (match != MATCH_EXACT)
		add_finding(FINDING_CHANGED, "%s %s", description.text, differences[match]);
	entry->is_used = true;
	return send_reply(guest, entry->offset, err);
}

static void add_missing(const struct catalogue_entry *entry)
{
	scoped(record_reader) reader = { player.fd, entry->offset };
	struct record_head head;
	struct bytes fields;
	if (!record_reader_next(&reader, &head) ||
	    !record_reader_read(&reader, &head, head.length, &fields) ||
	    !bytes_split(&fields, EXCHANGE_SIZE, NULL))
		return;
	struct description description = describe(field_get_text(fields, TF_METHOD) ?: "",
						  field_get_text(fields, TF_HOST) ?: "",
						  field_get_text(fields, TF_TARGET) ?: "");
	add_finding(FINDING_MISSING, "%s was recorded, but not made", description.text);
}

/* A request that was not made counts as used, so that a later step does not get its reply. */
static void find_missing(uint64_t until)
{
	for (; player.next_expected < player.catalogue.count; player.next_expected++) {
		struct catalogue_entry *entry = &player.catalogue.entries[player.next_expected];
		if (entry->offset >= until)
			return;
		if (!entry->is_used && !entry->is_lookup && player.finding_count < FINDINGS_MAX)
			add_missing(entry);
		entry->is_used = true;
	}
}

void player_report(uint64_t until, struct buffer *fields)
{
	await_catalogue();
	if (player.is_on)
		find_missing(until);
	const struct strings *notes = &player.catalogue.unrecorded;
	while (player.notes_reported < notes->count && player.finding_count < FINDINGS_MAX / 2)
		add_finding(FINDING_UNRECORDED, "%s", notes->items[player.notes_reported++]);
	buffer_add(fields, buffer_bytes(&player.findings));
	buffer_clear(&player.findings);
	player.finding_count = 0;
}
