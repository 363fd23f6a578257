/* Repeats a recording's commands, with their input, and compares how they end. */
#pragma once

#include "control/replay/run_private.h"

/* Keeps some of the pause that came before a step, for what an earlier one left running. */
void run_pause_before(const struct run *run, const struct input *input);

int run_command(struct run *run, const struct input *input, struct error *err);
int run_input(struct run *run, const struct input *input, struct error *err); /* or a signal */
int run_exit(struct run *run, const struct input *input, struct error *err);

/* Lets the processes that have no recorded end work until they are quiet. */
void run_settle(struct run *run, const struct input *last);
void run_drop_processes(struct run *run);
