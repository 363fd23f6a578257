/* Prints a build's log, which comes in parts. */
#pragma once

#include "base/bytes.h"

/* `held` keeps an unfinished end of a part, such as half an escape sequence, for the next call. */
void build_log_show(struct buffer *held, const char *part, bool is_last);
