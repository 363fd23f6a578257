/* Writes one line per event to standard error. Control characters are replaced, so text from a
 * user or a guest cannot forge a line or drive a terminal. */
#pragma once

#include "base/macros.h"

PRINTF(2, 3) void log_line(const char *level, const char *format, ...);

#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warning(...) log_line("warning", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)
