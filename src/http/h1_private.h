/* What the parsers of heads and of bodies share. */
#pragma once

#include "http/h1.h"

#define BLANKS " \t"

#define malformed(err, ...) error_set(err, ERR_INVALID, __VA_ARGS__)

/* Takes one line from `in`, and fails if it holds a control character. `line` lacks the CRLF. */
enum h1_result h1_split_line(struct bytes *in, struct bytes *line, struct error *err);
