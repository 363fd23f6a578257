/* Runs a helper program to its end, with an empty environment. It blocks. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* `output` gets both streams. Anything but exit status 0 within a minute is an error. */
int subprocess_run(const char *const *argv, struct buffer *output, struct error *err);
