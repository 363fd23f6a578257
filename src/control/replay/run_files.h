/* Repeats a recording's writes of files, and compares how they end. */
#pragma once

#include "control/replay/run_private.h"

bool run_has_write(const struct run *run, int64_t step);
int run_file_data(struct run *run, const struct input *input, struct error *err);
int run_file_end(struct run *run, const struct input *input, struct error *err);
void run_drop_writes(struct run *run);
