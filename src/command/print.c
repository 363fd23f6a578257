#include "command/print.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "command/hints.h"

#define COLUMNS_MAX 16
#define COLUMN_GAP 2

void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2));
	putchar('\n');
}

void print_json_line(const json_t *value)
{
	json_dumpf(value, stdout, JSON_COMPACT);
	putchar('\n');
}

void print_line(const char *text)
{
	auto_free char *shown = xstrdup(text ? text : "");
	text_make_printable(shown);
	puts(shown);
}

struct size_text size_text_of(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	size_t unit = 0;
	for (; bytes >= 1024 && unit + 1 < COUNT(units); unit++)
		bytes /= 1024;
	struct size_text size;
	text_print(size.text, "%.*f %s", unit > 0, bytes, units[unit]);
	return size;
}

static void format_value(const json_t *value, struct buffer *text)
{
	for (size_t i = 0; i < json_array_size(value); i++) {
		const char *item = json_string_value(json_array_get(value, i));
		if (item)
			buffer_printf(text, "%s%s", i ? "," : "", item);
	}
	if (json_is_integer(value))
		buffer_printf(text, "%lld", json_integer_value(value));
	else if (json_is_boolean(value))
		buffer_add_text(text, json_is_true(value) ? "yes" : "no");
	else if (json_is_string(value))
		buffer_add_text(text, json_string_value(value));
}

static void add_cell(const json_t *row, const struct table_column *column, struct strings *cells)
{
	const json_t *value = json_object_get(row, column->key);
	if (column->inner_key)
		value = json_object_get(value, column->inner_key);
	scoped(buffer) text = { 0 };
	if (column->is_size && json_is_integer(value))
		buffer_add_text(&text, size_text_of((double)json_integer_value(value)).text);
	else
		format_value(value, &text);
	strings_add(cells, "%s", text.len ? buffer_text(&text) : "-");
	text_make_printable(cells->items[cells->count - 1]);
}

/* `cells` holds the rows one after another, each with `across` cells. */
static void print_aligned(const struct strings *cells, size_t across)
{
	size_t widths[COLUMNS_MAX] = { 0 };
	for (size_t i = 0; i < cells->count; i++) {
		size_t width = text_characters(cells->items[i]);
		widths[i % across] = greater(widths[i % across], width);
	}
	for (size_t i = 0; i < cells->count; i++) {
		const char *cell = cells->items[i];
		size_t column = i % across;
		size_t padding = widths[column] - text_characters(cell) + COLUMN_GAP;
		if (column == across - 1)
			puts(cell);
		else
			printf("%s%*s", cell, (int)padding, "");
	}
}

void print_table(const json_t *rows, const struct table_column *columns)
{
	scoped(strings) cells = { 0 };
	for (const struct table_column *column = columns; column->title; column++)
		strings_add(&cells, "%s", column->title);
	size_t across = cells.count;
	if (!across)
		return;
	for (size_t row = 0; row < json_array_size(rows); row++)
		for (size_t i = 0; i < across; i++)
			add_cell(json_array_get(rows, row), &columns[i], &cells);
	print_aligned(&cells, across);
}

void report_error(const struct error *err)
{
	scoped(buffer) message = { 0 };
	buffer_add_text(&message, err->text);
	hint_add_next_step(err, &message);
	auto_free char *shown = hint_for_cli(buffer_text(&message), NULL);
	text_make_printable(shown);
	fprintf(stderr, "airlock: %s\n", shown);
}

static PRINTF(2, 0) void print_remark(const char *label, const char *format, va_list args)
{
	char text[1024];
	vsnprintf(text, sizeof(text), format, args);
	text_make_printable(text);
	fprintf(stderr, "airlock: %s%s\n", label, text);
}

void print_notice(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	print_remark("", format, args);
	va_end(args);
}

void print_warning(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	print_remark("warning: ", format, args);
	va_end(args);
}

int fail(const struct error *err, int status)
{
	report_error(err);
	return status;
}
