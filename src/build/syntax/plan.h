/* What a build is to do, in the terms of a Dockerfile, whichever form it came in. Variables are not
 * expanded yet. No I/O. */
#pragma once

#include "base/json.h"
#include "base/text.h"

#define INSTRUCTIONS_MAX 1000
#define MOUNTS_MAX 64 /* of one RUN */
#define SERVICES_MAX 16

/* These numbers are part of the build cache's keys, so a new keyword goes at the end. */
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
	KEYWORD_ONBUILD,
	KEYWORD_COUNT,
};

struct instruction {
	enum keyword keyword;
	char place[24]; /* as in "line 7" */
	char *shown;    /* for the log */
	char *rest;     /* what follows the flags */
	json_t *flags;  /* each name's list of values */
	json_t *list;   /* `rest` as a JSON array, if it is one */
	/* Each heredoc has a `name`, and either `base64`, or `text`, `raw` and `expands`. */
	json_t *heredocs;

	/* Only E2B's steps have these. */
	bool ends_caching;      /* from here on nothing is taken from the cache */
	struct bundle *context; /* instead of the build's */
	char *home;             /* stands in for a working directory that is not set */
	char *failure;          /* a prefix for this instruction's errors */
};

struct plan {
	struct instruction *instructions;
	size_t count;
	char escape;
	bool runs_triggers; /* the ONBUILD instructions of its bases; only a Dockerfile does */
};

void plan_clear(struct plan *plan);
struct instruction *plan_add(struct plan *plan, enum keyword keyword, const char *unit,
			     size_t number, struct error *err);

/* A flag's value is the last one given, or NULL. */
void instruction_set_flag(struct instruction *instruction, const char *name, const char *value);
const char *instruction_flag(const struct instruction *instruction, const char *name);

/* Validates the services that a build starts at its end. */
int plan_check_services(const json_t *services, struct error *err);
