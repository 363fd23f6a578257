/* The folder that a build or an import sends along. */
#pragma once

#include "base/flow.h"
#include "base/text.h"

struct build_context {
	const char *path; /* a folder, or else an archive; - is standard input */
	/* Patterns, of which the last that matches counts. Each is preceded by ! if it is an
	 * exception, and else by a space. */
	struct strings ignored;
};

void build_context_clear(struct build_context *context);

/* Reads DOCKERFILE.dockerignore, or else the folder's .dockerignore. */
int build_context_read_ignores(struct build_context *context, const char *dockerfile,
			       struct error *err);

int build_context_produce(void *context, const struct byte_sink *body, struct error *err);
