/* Host names, and the selectors that a policy's lists are made of. */
#pragma once

#include "base/json.h"
#include "policy/address.h"
#include "policy/git.h"

#define NAME_SIZE 254

/* Lower case, without a final dot. False unless it has two or more labels of ASCII letters,
 * digits, underscores and inner hyphens, and could not be read as an address. */
bool name_normalise(struct bytes text, char name[static NAME_SIZE]);

bool host_is_normalised(const char *host); /* such a name, or an address */

/* A pattern is a name, or `*.` and a name. */
#define PATTERN_SIZE (NAME_SIZE + 2)
int pattern_parse(const char *text, char pattern[static PATTERN_SIZE], struct error *err);
bool pattern_matches(const char *pattern, const char *name);
bool patterns_overlap(const char *one, const char *other);

#define NEIGHBOUR_DOMAIN ".sandbox.internal"
bool neighbour_name_of(const char *label, char name[static NAME_SIZE]); /* false if it is invalid */
bool name_is_neighbours(const char *name);

#define LABEL_SIZE (PATTERN_SIZE + 24)

struct selector {
	char *label;   /* as in "domain a.example"; it fits LABEL_SIZE */
	char *pattern; /* NULL if it is about addresses */
	char *sandbox; /* the id of the neighbour that `pattern` stands for, or NULL */
	struct range range;
	uint16_t *ports;
	size_t port_count;
	/* A narrow selector covers only some HTTP requests, which one of these two describes. */
	bool is_narrow;
	struct request_filter filter;
	struct git_rule git;
};

struct selectors {
	struct selector *items;
	size_t count;
};

/* Adds those that `object` lists under `key`, if any. The list has passed selectors_schema. */
int selectors_add(struct selectors *list, const json_t *object, const char *key, struct error *err);
void selectors_clear(struct selectors *list);
bool selector_lists_port(const struct selector *selector, uint16_t port);
bool selectors_overlap(const struct selector *one, const struct selector *other);

int port_parse(const json_t *value, uint16_t *port, struct error *err);

#define FOREACH_SELECTOR(each, list)                      \
	for (const struct selector *each = (list)->items; \
	     each && each < (list)->items + (list)->count; each++)
