/* The folder that a build or an import sends along. */
#pragma once

#include "base/flow.h"
#include "base/text.h"

struct context {
	const char *path;       /* a folder, or else an archive; - is standard input */
	struct strings ignored; /* patterns, of which the last that fits counts; ! takes back */
};

void context_clear(struct context *context);

/* From DOCKERFILE.dockerignore, or else the folder's .dockerignore. */
int context_read_ignores(struct context *context, const char *dockerfile, struct error *err);

int context_produce(void *context, const struct byte_sink *body, struct error *err);
