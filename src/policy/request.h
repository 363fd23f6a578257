/* What a policy knows of one HTTP request, and the methods and paths that a selector asks for. */
#pragma once

#include "base/json.h"

struct request_facts {
	const char *method, *target;
	bool has_plain_path;
	bool overrides_method;           /* so an origin may act on another one */
	bool is_websocket;               /* so anything may follow it */
	const struct git_body *git_body; /* NULL unless it has been read */
};

/* The caller sets `overrides_method` too if a header does that. */
struct request_facts request_facts_of(const char *method, const char *target);
bool header_overrides_method(const char *name);

bool method_is_valid(const char *method);
bool method_is_known(const char *method);

/* An empty list covers all. */
struct request_filter {
	struct strings methods, paths;
};

/* Reads a selector's `methods` and `paths`. */
int request_filter_parse(const json_t *selector, struct request_filter *filter, struct error *err);
void request_filter_clear(struct request_filter *filter);
bool request_filter_is_empty(const struct request_filter *filter);

/* The first is true only if every origin reads the request so, and the second if any may. */
bool request_filter_covers(const struct request_filter *filter,
			   const struct request_facts *request);
bool request_filter_may_cover(const struct request_filter *filter,
			      const struct request_facts *request);
