#include "api/native/history/output.h"

#include <inttypes.h>

#include "base/file.h"

#define USUAL_COLUMNS 80
#define USUAL_ROWS 24

/* Takes the value. */
static void put_line(struct output_writer *writer, json_t *value)
{
	json_auto_t *line = value;
	json_write(line, &writer->out);
	buffer_add_text(&writer->out, "\n");
}

void output_writer_begin(struct output_writer *writer)
{
	if (!writer->is_asciicast)
		return;
	const json_t *details = writer->step->details;
	put_line(writer,
		 json_pack("{si sI sI sI}", "version", 2, "width",
			   (json_int_t)(json_get_int(details, "columns") ?: USUAL_COLUMNS),
			   "height", (json_int_t)(json_get_int(details, "rows") ?: USUAL_ROWS),
			   "timestamp", (json_int_t)(writer->step->created_at / 1000)));
}

static void put_event(struct output_writer *writer, const char *code, const char *text)
{
	json_auto_t *data = json_text(text);
	buffer_printf(&writer->out, "[%" PRIu64 ".%03u, \"%s\", ", writer->at_ms / 1000,
		      (unsigned)(writer->at_ms % 1000), code);
	json_write(data, &writer->out);
	buffer_add_text(&writer->out, "]\n");
}

/* An event is text, so a character that two pieces share goes whole into the second. A terminal
 * ignores NUL, and adds the carriage returns that a command's output lacks. */
static void put_output_event(struct output_writer *writer, struct bytes data)
{
	struct buffer *text = &writer->cut_character;
	for (size_t i = 0; i < data.len; i++) {
		if (data.at[i] == '\n' && writer->step->kind == STEP_COMMAND)
			buffer_add_text(text, "\r");
		if (data.at[i])
			buffer_add(text, bytes_of(&data.at[i], 1));
	}
	size_t whole = text->len ? utf8_whole_length(text->at, text->len) : 0;
	scoped(buffer) event = { 0 };
	buffer_add(&event, bytes_of(text->at, whole));
	buffer_drop(text, whole);
	if (whole)
		put_event(writer, "o", buffer_text(&event));
}

static void put_output(struct output_writer *writer, struct bytes data)
{
	if (writer->is_asciicast)
		put_output_event(writer, data);
	else
		buffer_add(&writer->out, data);
}

static void put_gap(struct output_writer *writer, const char *amount)
{
	const char *line_end = writer->step->kind == STEP_TERMINAL ? "\r\n" : "\n";
	buffer_drop(&writer->cut_character, SIZE_MAX);
	struct path note = path_of("%s[airlock: %s not kept]%s", line_end, amount, line_end);
	put_output(writer, bytes_of_text(note.text));
}

static void skip_to(struct output_writer *writer, uint64_t position)
{
	if (position > writer->position)
		put_gap(writer, path_of("%" PRIu64 " bytes are", position - writer->position).text);
	writer->position = position;
}

static void put_piece(struct output_writer *writer, const struct piece *piece)
{
	writer->at_ms = greater(writer->at_ms, piece->at_ms);
	skip_to(writer, piece->position);
	writer->position = piece_end(piece);
	if (piece->kind == PIECE_GAP) {
		put_gap(writer, "some output is");
	} else if (piece->kind == PIECE_RESIZE) {
		if (writer->is_asciicast)
			put_event(writer, "r",
				  path_of("%.*s", (int)piece->data.len, piece->data.at).text);
	} else if (!writer->only_stream || piece->kind == writer->only_stream) {
		put_output(writer, piece->data);
	}
}

void output_writer_add(struct output_writer *writer, struct bytes pieces)
{
	for (struct piece piece; piece_next(&pieces, &piece);)
		put_piece(writer, &piece);
}

void output_writer_end(struct output_writer *writer)
{
	skip_to(writer, (uint64_t)writer->step->output_bytes);
}

void output_writer_clear(struct output_writer *writer)
{
	buffer_clear(&writer->out);
	buffer_clear(&writer->cut_character);
}
