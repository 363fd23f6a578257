/* Steps of a history, as one line each for people and models. */
#pragma once

#include "base/json.h"

/* What was done, such as a command line or "write /etc/motd". It may hold a guest's text. */
void step_describe(const json_t *step, struct buffer *out);

/* How it ended, such as "exit 0" or "running". */
void step_describe_result(const json_t *step, struct buffer *out);

/* The hosts that it contacted, each once. Those that were refused are marked. */
void step_describe_egress(const json_t *step, struct buffer *out);

void shorten_description(struct buffer *text); /* to part of a line */
