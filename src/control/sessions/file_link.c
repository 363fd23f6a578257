#include "control/sessions/file_link.h"

#include <errno.h>

#include "base/clock.h"
#include "control/common/limits.h"

#define SILENCE_TIMEOUT MINUTES(10) /* removing or syncing a large tree says nothing meanwhile */

int file_link_open(struct file_link *link, struct connections *connections,
		   const struct caller *caller, const char *sandbox_id, const char *user,
		   struct error *err)
{
	struct grant grant = { .port = FILE_SERVICE_PORT, .is_passive = link->is_passive };
	if (schema_check_text(&guest_user_schema, "user", user, err) < 0 ||
	    connections_authorise(connections, caller, sandbox_id, &grant, err) < 0)
		return -1;
	link->steps.sandboxes = connections_sandboxes(connections);
	text_copy(link->steps.sandbox_id, grant.sandbox_id);
	text_copy(link->steps.key_id, caller->key_id);
	link->user = user;
	return guest_connection_open(&link->connection, connections, &grant, err);
}

int file_link_open_volume(struct file_link *link, struct volumes *volumes,
			  const struct caller *caller, const char *id_or_name, const char *user,
			  struct error *err)
{
	struct volume volume;
	if (schema_check_text(&guest_user_schema, "user", user, err) < 0 ||
	    volumes_get(volumes, caller, id_or_name, &volume, err) < 0)
		return -1;
	link->user = user;
	return volume_connection_open(&link->to_volume, volumes->keeper, &volume, err);
}

static bool is_to_volume(const struct file_link *link)
{
	return link->to_volume.stream;
}

static struct stream *stream_of(const struct file_link *link)
{
	return is_to_volume(link) ? link->to_volume.stream : link->connection.stream;
}

void file_link_clear(struct file_link *link)
{
	file_steps_clear(&link->steps);
	volume_connection_clear(&link->to_volume);
	guest_connection_clear(&link->connection);
	buffer_clear(&link->out);
}

void file_link_ask(struct file_link *link, enum file_verb verb, const char *path,
		   const struct buffer *fields)
{
	scoped(buffer) request = { 0 };
	field_put_u64(&request, FF_VERB, verb);
	field_put_text(&request, FF_USER, link->user);
	field_put_text(&request, FF_PATH, path);
	field_put_u64(&request, FF_BARE_ROOT, link->sees_bare_root);
	field_put_u64(&request, FF_PRIVILEGED, link->is_privileged);
	field_put_u64(&request, FF_DETAILED, link->is_detailed);
	if (fields)
		buffer_add(&request, buffer_bytes(fields));
	field_put(&link->out, FR_REQUEST, buffer_bytes(&request));
	link->verb = verb;
	link->subject = path_of("%.300s", path ? path : "changes");
}

int file_link_garbled(struct error *err)
{
	return error_set(err, ERR_UPSTREAM, "the guest's file service sent a malformed answer");
}

static enum error_kind kind_of(int number)
{
	static const struct {
		enum error_kind kind;
		int numbers[8];
	} kinds[] = {
		{ ERR_NOT_FOUND, { ENOENT } },
		{ ERR_FORBIDDEN, { EACCES, EPERM, EROFS } },
		{ ERR_CONFLICT, { EEXIST, ENOTEMPTY, EBUSY, EXDEV, ETXTBSY } },
		{ ERR_INVALID, { EISDIR, ENOTDIR, ENXIO, EINVAL, ELOOP, ENAMETOOLONG } },
	};
	FOREACH(row, kinds)
		FOREACH(listed, row->numbers)
			if (number && *listed == number)
				return row->kind;
	return ERR_PRECONDITION;
}

static bool is_about_archive(enum file_verb verb)
{
	bool unpacks = verb == FILE_UNPACK || verb == FILE_UNPACK_CONFINED;
	return unpacks || verb == FILE_PACK || verb == FILE_PACK_UPPER;
}

/* Only the guest knows which entry of an archive was at fault; elsewhere the words are ours. */
static int explain_failure(const struct file_link *link, struct bytes fields, struct error *err)
{
	if (field_get_u64(fields, FF_BAD_USER) && is_to_volume(link))
		return error_field(err, "user", "a volume knows users only as UID or UID:GID");
	if (field_get_u64(fields, FF_BAD_USER))
		return error_field(err, "user", "the sandbox has no user '%.200s'",
				   link->user ? link->user : "root");
	int number = (int)(field_get_u64(fields, FF_ERRNO) % 4096);
	const char *what = field_get_text(fields, FF_WHAT);
	if (what && is_about_archive(link->verb))
		error_set(err, kind_of(number), "%s", what);
	else
		error_set(err, kind_of(number), "%s: %s", link->subject.text,
			  number == ENXIO ? "Not a regular file" : strerror(number));
	text_make_printable(err->text);
	err->errnum = number;
	if (err->kind == ERR_NOT_FOUND)
		error_add_detail(err, "resource", "path");
	/* To inotify, ENOSPC means that there are too many watches. */
	if (number == ENOSPC && link->verb != FILE_WATCH && link->verb != FILE_TRACK)
		error_add_detail(err, "reason", is_to_volume(link) ? "volume_full" : "disk_full");
	return -1;
}

/* A service that has refused records has stopped reading, and has said why. */
enum flushed { FLUSHED, FLUSH_REFUSED, FLUSH_FAILED };

static enum flushed flush(struct file_link *link, struct error *err)
{
	enum flushed result = FLUSHED;
	if (file_steps_note_sent(&link->steps, buffer_bytes(&link->out), err) < 0)
		result = FLUSH_FAILED;
	else if (stream_write(stream_of(link), buffer_bytes(&link->out),
			      deadline_in(SILENCE_TIMEOUT), err) < 0)
		result = err->kind == ERR_TIMEOUT ? FLUSH_FAILED : FLUSH_REFUSED;
	buffer_drop(&link->out, SIZE_MAX);
	return result;
}

int file_link_next(struct file_link *link, struct field *record, int64_t deadline,
		   struct error *err)
{
	struct stream *stream = stream_of(link);
	if (link->out.len && flush(link, err) == FLUSH_FAILED)
		return -1;
	struct bytes rest = stream_peek(stream);
	while (!field_next(&rest, record)) {
		size_t size = field_size(stream_peek(stream));
		if (size > FIELD_OVERHEAD + FILE_RECORD_MAX)
			return file_link_garbled(err);
		if (stream_require_of(stream, size, deadline, err) < 0)
			return error_wrap(err, "the %s's file service did not finish",
					  is_to_volume(link) ? "volume" : "sandbox");
		rest = stream_peek(stream);
	}
	stream_keep(stream, rest);
	if (record->number == FR_END)
		file_steps_end(&link->steps, NULL);
	if (record->number != FR_FAILED)
		return 0;
	explain_failure(link, record->value, err);
	file_steps_end(&link->steps, err);
	return -1;
}

int file_link_more(struct file_link *link, enum file_record type, struct bytes *value,
		   struct error *err)
{
	struct field record;
	if (file_link_next(link, &record, deadline_in(SILENCE_TIMEOUT), err) < 0)
		return -1;
	if (value)
		*value = record.value;
	if (record.number == type)
		return 1;
	if (record.number != FR_END)
		return file_link_garbled(err);
	return 0;
}

int file_link_skip_rest(struct file_link *link, size_t most, struct error *err)
{
	for (size_t skipped = 0; skipped <= most; skipped++) {
		int found = file_link_more(link, FR_ENTRY, NULL, err);
		if (found <= 0)
			return found;
	}
	return file_link_garbled(err);
}

int file_link_expect(struct file_link *link, enum file_record type, struct bytes *value,
		     struct error *err)
{
	int found = file_link_more(link, type, value, err);
	if (found < 0)
		return -1;
	if (!found)
		return file_link_garbled(err);
	return 0;
}

static int flush_if_long(struct file_link *link, struct error *err)
{
	enum flushed result = link->out.len >= KIB(32) ? flush(link, err) : FLUSHED;
	if (result == FLUSHED)
		return 0;
	if (result == FLUSH_FAILED || file_link_more(link, FR_END, NULL, err) < 0)
		return -1;
	return file_link_garbled(err);
}

int file_link_repeat(struct file_link *link, struct bytes records, struct error *err)
{
	buffer_add(&link->out, records);
	return flush_if_long(link, err);
}

/* The last piece waits for the end, so that a small file is one message to the guest. */
static int put_data(void *context, struct bytes data, struct error *err)
{
	struct file_link *link = context;
	while (data.len) {
		struct bytes piece;
		bytes_split(&data, lesser(data.len, FILE_RECORD_MAX), &piece);
		field_put(&link->out, FR_DATA, piece);
		if (flush_if_long(link, err) < 0)
			return -1;
	}
	return 0;
}

struct byte_sink file_link_data_sink(struct file_link *link)
{
	return (struct byte_sink){ put_data, link };
}

void file_link_end_data(struct file_link *link)
{
	field_put(&link->out, FR_END, bytes_of("", 0));
}

int file_link_send_data(struct file_link *link, const struct byte_source *source, struct error *err)
{
	if (flow_copy(source, &(struct byte_sink){ put_data, link }, err) < 0)
		return -1;
	file_link_end_data(link);
	return 0;
}

int file_link_receive_data(struct file_link *link, const struct byte_sink *sink, struct error *err)
{
	for (;;) {
		struct bytes piece;
		int found = file_link_more(link, FR_DATA, &piece, err);
		if (found <= 0)
			return found;
		if (!piece.len)
			return file_link_garbled(err);
		if (sink->put(sink->context, piece, err) < 0)
			return -1;
	}
}
