/* Runs a helper program to its end. It blocks. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* The program's environment is empty, and `output` gets both streams. Anything but exit status 0
 * within a minute is an error. */
int subprocess_run(const char *const *argv, struct buffer *output, struct error *err);

/* For a program of the user's, which keeps our environment and standard error. It reads the short
 * `question`, and `answer` gets its standard output, which no error repeats. */
int subprocess_ask(const char *const *argv, const char *question, struct buffer *answer,
		   struct error *err);
