#include "command/print.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"

void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2));
	putchar('\n');
}

void print_line(const char *text)
{
	auto_free char *shown = xstrdup(text ? text : "");
	text_make_printable(shown);
	puts(shown);
}

static void add_cell(const json_t *row, const struct table_column *column, struct strings *cells)
{
	const json_t *value = json_object_get(row, column->key);
	if (column->inner_key)
		value = json_object_get(value, column->inner_key);
	scoped(buffer) joined = { 0 };
	for (size_t i = 0; i < json_array_size(value); i++)
		if (json_is_string(json_array_get(value, i)))
			buffer_printf(&joined, "%s%s", i ? "," : "",
				      json_string_value(json_array_get(value, i)));

	if (joined.len)
		strings_add(cells, "%s", buffer_text(&joined));
	else if (json_is_integer(value))
		strings_add(cells, "%lld", json_integer_value(value));
	else if (json_is_boolean(value))
		strings_add(cells, json_is_true(value) ? "yes" : "no");
	else
		strings_add(cells, "%s",
			    json_string_length(value) ? json_string_value(value) : "-");
	text_make_printable(cells->items[cells->count - 1]);
}

void print_table(const json_t *rows, const struct table_column *columns)
{
	scoped(strings) cells = { 0 };
	size_t across = 0, widths[16] = { 0 };
	for (; columns[across].title; across++)
		strings_add(&cells, "%s", columns[across].title);
	for (size_t row = 0; row < json_array_size(rows); row++)
		for (size_t i = 0; i < across; i++)
			add_cell(json_array_get(rows, row), &columns[i], &cells);
	for (size_t i = 0; across && i < cells.count; i++)
		widths[i % across] = greater(widths[i % across], text_characters(cells.items[i]));
	for (size_t i = 0; across && i < cells.count; i++) {
		bool last = (i + 1) % across == 0;
		int padding =
			last ? 0 : (int)(widths[i % across] - text_characters(cells.items[i])) + 2;
		printf("%s%*s%s", cells.items[i], padding, "", last ? "\n" : "");
	}
}
