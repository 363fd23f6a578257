/* What commands print: results on standard output, and errors and warnings on standard error. Text
 * that may come from the server is stripped of control characters. */
#pragma once

#include "base/json.h"

/* As with `docker run`, Airlock's own failures stay apart from a command's exit status. */
enum { EXIT_AIRLOCK = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

void print_json(const json_t *value);
void print_json_line(const json_t *value); /* on one line */
void print_line(const char *text);         /* NULL prints an empty line */

struct size_text {
	char text[32];
};
struct size_text size_text_of(double bytes); /* such as "1.5 GiB" */

struct table_column {
	const char *title, *key;
	const char *inner_key; /* for a member of that member; may be NULL */
	bool is_size;          /* a number of bytes, which is shown with a unit */
};
/* `columns` ends with one that has no title. */
void print_table(const json_t *rows, const struct table_column *columns);

void report_error(const struct error *err); /* with advice in the command line's terms */
PRINTF(1, 2) void print_notice(const char *format, ...);
PRINTF(1, 2) void print_warning(const char *format, ...);

/* Prints the error, and returns `status` for the command to exit with. */
int fail(const struct error *err, int status);
