/* Moves a process's standard output and error from their pipes into its log. */
#pragma once

#include "agent/commands/output_log.h"
#include "agent/loop.h"

struct output {
	struct output_log log;
	struct output_pipe {
		struct source source;
		struct output *output;
		enum agent_field stream;
		uint64_t left; /* bytes that still belong to the command */
		bool is_widened;
	} pipes[2];
	void (*changed)(struct output *);
};

void output_init(struct output *output, int out, int errors, void (*changed)(struct output *));
void output_clear(struct output *output);

/* Reads the pipes or stops doing so, as the log has room. */
void output_regulate(struct output *output);

/* The command has exited: what the pipes hold now is the last of its output. Children that live
 * on can keep writing, to nowhere. */
void output_finish(struct output *output);
void output_finish_terminal(struct output *output);
bool output_ended(const struct output *output);
