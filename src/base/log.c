#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"

#define MESSAGE_SIZE 1024

static bool is_json;

void log_as_json(void)
{
	is_json = true;
}

static void put_value(struct buffer *line, const char *value, bool quoted)
{
	char shown[MESSAGE_SIZE];
	text_copy(shown, value);
	text_make_printable(shown);
	if (!quoted) {
		buffer_add_text(line, shown);
		return;
	}
	buffer_add_text(line, "\"");
	for (const char *at = shown; *at; at++) {
		if (*at == '"' || *at == '\\')
			buffer_add_text(line, "\\");
		buffer_add(line, bytes_of(at, 1));
	}
	buffer_add_text(line, "\"");
}

static bool is_empty(const struct log_field *field)
{
	return !field->value || !*field->value;
}

static void put_json_field(struct buffer *line, const struct log_field *field)
{
	if (is_empty(field))
		return;
	buffer_printf(line, ",\"%s\":", field->name);
	put_value(line, field->value, !field->is_number);
}

static void put_text_field(struct buffer *line, const struct log_field *field)
{
	if (is_empty(field))
		return;
	buffer_printf(line, " %s=", field->name);
	put_value(line, field->value, strpbrk(field->value, " \"") != NULL);
}

void log_event(const char *level, const char *request_id, const char *message,
	       const struct log_field *fields)
{
	scoped(buffer) line = { 0 };
	struct timestamp time = timestamp_of(wall_ms());
	if (is_json) {
		buffer_printf(&line, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":", time.text,
			      level);
		put_value(&line, message, true);
		put_json_field(&line, &(struct log_field){ "request_id", request_id });
		for (; fields && fields->name; fields++)
			put_json_field(&line, fields);
		buffer_add_text(&line, "}");
	} else {
		buffer_printf(&line, "%s %s: ", time.text, level);
		if (request_id)
			buffer_printf(&line, "request %s: ", request_id);
		put_value(&line, message, false);
		for (; fields && fields->name; fields++)
			put_text_field(&line, fields);
	}
	buffer_add_text(&line, "\n");
	fputs(buffer_text(&line), stderr);
}

void log_line(const char *level, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	log_event(level, NULL, message, NULL);
}

void log_for_request(const char *level, const char *id, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	log_event(level, id, message, NULL);
}
