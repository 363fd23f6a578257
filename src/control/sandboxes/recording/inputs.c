#include "control/sandboxes/recording/inputs.h"

#include <stdarg.h>
#include <zlib.h>

#include "base/cipher.h"
#include "base/file.h"
#include "base/log.h"
#include "control/egress/traffic.h"

/* Once data has filled the recording, commands and their ends still get this much. */
#define RESERVE MIB(16)

struct input_log input_log_of(const struct db *db, struct node *node, const struct sandbox *sandbox,
			      int64_t step)
{
	struct input_log log = { db, node, .limit = recording_limit(sandbox), .step = step };
	text_copy(log.sandbox_id, sandbox->id);
	return log;
}

static struct path purpose_of(enum input_kind kind)
{
	return path_of("recorded input %d", kind);
}

void input_seal(const struct db *db, enum input_kind kind, struct bytes fields, struct buffer *out)
{
	cipher_seal(db->sealing_key, purpose_of(kind).text, fields, out);
}

int input_unseal(const struct db *db, enum input_kind kind, struct bytes sealed,
		 struct buffer *fields, struct error *err)
{
	if (!cipher_unseal(db->sealing_key, purpose_of(kind).text, sealed, fields))
		return error_set(err, ERR_PRECONDITION, "the recording is damaged");
	return 0;
}

static bool is_data(enum input_kind kind)
{
	return kind == INPUT_STDIN || kind == INPUT_FILE_DATA;
}

static int append(const struct input_log *log, enum input_kind kind, struct buffer *fields,
		  struct error *err)
{
	field_put_u64(fields, IF_STEP, (uint64_t)log->step);
	scoped(buffer) sealed = { 0 };
	input_seal(log->db, kind, buffer_bytes(fields), &sealed);
	const struct input_record record = { kind, buffer_bytes(&sealed) };
	uint64_t limit = is_data(kind) ? log->limit : log->limit + RESERVE;
	return log->node->ops->record_input(log->node, log->sandbox_id, &record, limit, err);
}

void input_log_note(struct input_log *log, const char *format, ...)
{
	if (!input_log_is_on(log))
		return;
	char text[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, IF_TEXT, text);
	struct error err;
	if (append(log, INPUT_NOTE, &fields, &err) < 0 && err.kind == ERR_INTERNAL)
		log_warning("%s: %s", log->sandbox_id, err.text);
}

void input_log_add(struct input_log *log, enum input_kind kind, struct buffer *fields)
{
	if (!input_log_is_on(log) || (log->is_cut && is_data(kind)))
		return;
	struct error err;
	if (append(log, kind, fields, &err) == 0)
		return;
	log->is_cut = true;
	input_log_note(log, "some of its input: %s", err.text);
}

void output_digest_add(struct output_digest *digest, const struct output_piece *piece)
{
	uint64_t *checksum = &digest->checksums[piece->is_stderr];
	digest->bytes[piece->is_stderr] += piece->data.len;
	*checksum = crc32_z(*checksum, piece->data.at, piece->data.len);
}
