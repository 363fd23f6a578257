/* The filters of GET /v1/sandboxes. No I/O. */
#pragma once

#include "store/tables/sandboxes/sandboxes.h"

struct sandbox_filter {
	bool by_state, by_name;
	bool states[SANDBOX_STATE_COUNT];
	struct buffer name;
	struct strings keys, values; /* of metadata, in pairs */
};

int sandbox_filter_parse(const char *query, struct sandbox_filter *filter, struct error *err);
bool sandbox_filter_passes(const struct sandbox_filter *filter, const struct sandbox *sandbox);
void sandbox_filter_clear(struct sandbox_filter *filter);
