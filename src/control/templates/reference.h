/* The names by which callers refer to templates. No I/O. */
#pragma once

#include "base/json.h"

#define SEED_TEMPLATE "seed"
#define LATEST_TAG "latest"
#define DEFAULT_TAG "default" /* E2B's name for it: each stands in where the other is missing */

/* `name`, `name:tag` or `name@sha256:HEX`. */
struct template_ref {
	char name[256], tag[129], hex_prefix[DIGEST_SIZE];
};

int template_ref_parse(const char *text, struct template_ref *ref, struct error *err);

/* `tags` may be NULL. */
int template_check_name(const char *name, const json_t *tags, struct error *err);
