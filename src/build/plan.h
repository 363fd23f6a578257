/* What a build is to do, in the terms of a Dockerfile, whichever form it came in. Nothing is
 * expanded yet. No I/O. */
#pragma once

#include "base/json.h"
#include "base/text.h"

#define INSTRUCTIONS_MAX 1000
#define SERVICES_MAX 16

enum keyword {
	KEYWORD_FROM,
	KEYWORD_RUN,
	KEYWORD_COPY,
	KEYWORD_ADD,
	KEYWORD_ENV,
	KEYWORD_ARG,
	KEYWORD_WORKDIR,
	KEYWORD_USER,
	KEYWORD_SHELL,
	KEYWORD_CMD,
	KEYWORD_ENTRYPOINT,
	KEYWORD_SERVICES, /* only a recipe has it */
	KEYWORD_IGNORED,
	KEYWORD_COUNT,
};

struct instruction {
	enum keyword keyword;
	char place[24]; /* as in "line 7" */
	char *shown;    /* for the log */
	char *rest;     /* what follows the flags */
	json_t *flags;  /* each name's list of values */
	json_t *list;   /* `rest` as a JSON array, if it is one */
	/* Each has a name, and either base64, or a text, its raw form and whether it expands. */
	json_t *heredocs;

	/* Only E2B's steps have these. */
	bool ends_caching;      /* from here on nothing is taken from the cache */
	struct bundle *context; /* instead of the build's */
	char *home;             /* stands in for a working directory that is not set */
	char *failure;          /* goes before an error */
};

struct plan {
	struct instruction *instructions;
	size_t count;
	char escape;
};

void plan_clear(struct plan *plan);
struct instruction *plan_add(struct plan *plan, enum keyword keyword, const char *unit,
			     size_t number, struct error *err);

void instruction_set_flag(struct instruction *instruction, const char *name, const char *value);
const char *instruction_flag(const struct instruction *instruction,
			     const char *name); /* its last value, or NULL */

/* What is started at the end of a build: each has a command, and maybe ready, env, cwd and user. */
int plan_check_services(const json_t *services, struct error *err);
