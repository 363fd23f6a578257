/* SPACE's durations: a positive decimal and one of s, m, h, d. */
#pragma once

#include "base/macros.h"

/* Rounds up to whole milliseconds. */
bool duration_parse(const char *text, int64_t *ms);
