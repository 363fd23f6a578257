/* Prints a build's log, which comes in parts. */
#pragma once

#include "base/bytes.h"

/* `held` keeps the end of a part that only the next can explain, such as half a colour. */
void build_log_show(struct buffer *held, const char *part, bool is_last);
