#include "gateway/recording/catalogue.h"

#include <sys/stat.h>
#include <zlib.h>

#include "base/array.h"
#include "base/encoding.h"
#include "base/fiber.h"

#define EXCHANGE_SIZE 8
#define NOTES_MAX 64

static uint64_t hash_of(const struct buffer *text)
{
	struct digest digest = digest_of(buffer_bytes(text));
	digest.hex[2 * sizeof(uint64_t)] = 0;
	return strtoull(digest.hex, NULL, 16);
}

static void add_without_values(struct buffer *text, const char *target)
{
	size_t length = strcspn(target, "?");
	buffer_add(text, bytes_of(target, length));
	for (const char *rest = target + length; *rest; rest += strcspn(rest + 1, "&") + 1)
		buffer_add(text, bytes_of(rest, strcspn(rest + 1, "=&") + 1));
}

/* A reply to another range would be wrong data, so the range is never taken loosely. */
struct request_key request_key_of(const char *host, uint16_t port, const struct envelope *request)
{
	const struct h1_head *head = &request->head;
	struct request_key key = { .has_whole_body = !request->has_body };
	scoped(buffer) text = { 0 };
	buffer_printf(&text, "%s\n%u\n%s\n%s\n", host, port, head->method,
		      h1_get(head, "Range") ?: "");
	add_without_values(&text, head->target);
	key.route = hash_of(&text);
	buffer_printf(&text, "\n%s", head->target);
	key.target = hash_of(&text);
	return key;
}

/* The length goes in the upper half, and a checksum in the lower. */
void request_key_add_body(struct request_key *key, struct bytes piece)
{
	if (!piece.len) {
		key->has_whole_body = true;
		return;
	}
	uint32_t length = (uint32_t)(key->body >> 32) + (uint32_t)piece.len;
	key->body = (uint64_t)length << 32 | crc32_z((uint32_t)key->body, piece.at, piece.len);
}

static uint64_t key_of_name(const char *name)
{
	scoped(buffer) text = { 0 };
	buffer_add_text(&text, name);
	return hash_of(&text);
}

int traffic_read_fields(struct bytes record, struct envelope *envelope, struct error *err)
{
	const char *name = NULL;
	for (struct bytes rest = record; rest.len;) {
		const struct bytes from_here = rest;
		struct field field;
		if (!field_next(&rest, &field))
			return error_set(err, ERR_PRECONDITION, "the recording is damaged");
		if (field.number == TF_NAME)
			name = field_get_text(from_here, TF_NAME);
		const char *value =
			field.number == TF_VALUE ? field_get_text(from_here, TF_VALUE) : NULL;
		if (name && value && envelope_add(envelope, name, value, err) < 0)
			return -1;
	}
	return 0;
}

static void add_note(struct catalogue *catalogue, const char *text)
{
	struct strings *notes = &catalogue->unrecorded;
	if (!strings_contain(notes, text))
		strings_add(notes, "%s", text);
}

/* Only these are bounded, so that they cannot hide that the recording is incomplete. */
static void add_recorded_note(struct catalogue *catalogue, const char *text)
{
	if (!text || catalogue->unrecorded.count >= NOTES_MAX)
		return;
	char cut[FINDING_TEXT_SIZE];
	text_copy(cut, text);
	add_note(catalogue, cut);
}

static void add_entry(struct catalogue *catalogue, const struct catalogue_entry *entry)
{
	if (catalogue->count < CATALOGUE_ENTRIES_MAX)
		*array_add(catalogue->entries, catalogue->count) = *entry;
	else
		add_note(catalogue, "requests and lookups beyond the first 250,000");
}

static void add_request(struct catalogue *catalogue, uint64_t offset, struct bytes fields)
{
	const char *host = field_get_text(fields, TF_HOST);
	scoped(envelope) request = { .has_body = field_get_u64(fields, TF_HAS_BODY) };
	request.head.method = field_get_text(fields, TF_METHOD);
	request.head.target = field_get_text(fields, TF_TARGET);
	if (!host || !request.head.method || !request.head.target)
		return;
	if (traffic_read_fields(fields, &request, &(struct error){ 0 }) < 0)
		return;
	uint16_t port = (uint16_t)field_get_u64(fields, TF_PORT);
	add_entry(catalogue,
		  &(struct catalogue_entry){ offset, request_key_of(host, port, &request) });
}

static void add_lookup(struct catalogue *catalogue, uint64_t offset, struct bytes fields,
		       bool is_past)
{
	const struct catalogue_entry entry = {
		.offset = offset,
		.key.route = key_of_name(field_get_text(fields, TF_HOST) ?: ""),
		.is_used = is_past,
		.is_lookup = true,
		.code = (uint8_t)field_get_u64(fields, TF_STATUS),
	};
	add_entry(catalogue, &entry);
}

static int compare_offset(const void *offset, const void *entry)
{
	uint64_t wanted = *(const uint64_t *)offset;
	uint64_t own = ((const struct catalogue_entry *)entry)->offset;
	return (wanted > own) - (wanted < own);
}

static void add_to_exchange(struct catalogue *catalogue, uint64_t exchange,
			    const struct field *record, bool is_past)
{
	if (!catalogue->count)
		return;
	struct catalogue_entry *entry = bsearch(&exchange, catalogue->entries, catalogue->count,
						sizeof(*entry), compare_offset);
	if (!entry)
		return;
	if (record->number == TRAFFIC_REQUEST_BODY)
		request_key_add_body(&entry->key, record->value);
	else
		entry->is_used = is_past;
}

static void add_record(struct catalogue *catalogue, uint64_t offset, struct field record,
		       bool is_past)
{
	uint64_t exchange;
	if (!bytes_split_uint(&record.value, EXCHANGE_SIZE, &exchange))
		return;
	switch (record.number) {
	case TRAFFIC_REQUEST:
		add_request(catalogue, offset, record.value);
		break;
	case TRAFFIC_LOOKUP:
		add_lookup(catalogue, offset, record.value, is_past);
		break;
	case TRAFFIC_REQUEST_BODY:
	case TRAFFIC_END:
	case TRAFFIC_BROKEN:
		add_to_exchange(catalogue, exchange, &record, is_past);
		break;
	case TRAFFIC_UNRECORDED:
		add_recorded_note(catalogue, field_get_text(record.value, TF_VALUE));
		break;
	case TRAFFIC_FULL:
		add_note(catalogue, "the traffic after the recording was full");
		break;
	default:
		break;
	}
}

void catalogue_load(struct catalogue *catalogue, int fd, uint64_t from)
{
	scoped(record_reader) reader = { fd };
	struct record_head head;
	for (; record_reader_next(&reader, &head); fiber_share()) {
		if (head.kind == TRAFFIC_REPLY || head.kind == TRAFFIC_REPLY_BODY)
			continue;
		struct field record = { head.kind };
		if (!record_reader_read(&reader, &head, head.length, &record.value))
			break;
		add_record(catalogue, head.offset, record, head.offset < from);
	}
	struct stat status;
	if (fstat(fd, &status) < 0 || (uint64_t)status.st_size != head.offset)
		add_note(catalogue, "the traffic after a damaged place in the recording");
}

void catalogue_clear(struct catalogue *catalogue)
{
	free(catalogue->entries);
	strings_clear(&catalogue->unrecorded);
	*catalogue = (struct catalogue){ 0 };
}

/* A body that was refused, or is still being sent, has not been read to its end. */
static bool bodies_agree(const struct request_key *one, const struct request_key *other)
{
	return !one->has_whole_body || !other->has_whole_body || one->body == other->body;
}

static enum match match_of(const struct catalogue_entry *entry, const struct request_key *key)
{
	if (entry->is_lookup || entry->key.route != key->route)
		return MATCH_NONE;
	bool has_target = entry->key.target == key->target;
	if (has_target && bodies_agree(&entry->key, key))
		return entry->is_used ? MATCH_REPEATED : MATCH_EXACT;
	if (entry->is_used)
		return MATCH_NONE;
	return has_target ? MATCH_BUT_BODY : MATCH_BUT_QUERY;
}

/* An entry whose body is not known equals every request of its target. Once it is used, it must not
 * keep them from the entries that follow it, so it ranks below any other match. */
static unsigned rank_of(const struct catalogue_entry *entry, enum match match)
{
	return match == MATCH_REPEATED && !entry->key.has_whole_body ? 1 : 2 * match;
}

enum match catalogue_match(struct catalogue *catalogue, const struct request_key *key,
			   struct catalogue_entry **entry)
{
	enum match best = MATCH_NONE;
	unsigned best_rank = 0;
	*entry = NULL;
	for (size_t i = 0; i < catalogue->count && best != MATCH_EXACT; i++) {
		enum match match = match_of(&catalogue->entries[i], key);
		unsigned rank = rank_of(&catalogue->entries[i], match);
		if (rank > best_rank || (rank == best_rank && match == MATCH_REPEATED)) {
			best = match;
			best_rank = rank;
			*entry = &catalogue->entries[i];
		}
	}
	return best;
}

struct catalogue_entry *catalogue_find_lookup(struct catalogue *catalogue, const char *name)
{
	uint64_t route = key_of_name(name);
	struct catalogue_entry *found = NULL;
	for (size_t i = 0; i < catalogue->count && (!found || found->is_used); i++)
		if (catalogue->entries[i].is_lookup && catalogue->entries[i].key.route == route)
			found = &catalogue->entries[i];
	return found;
}
