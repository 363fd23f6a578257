/* What E2B's names for templates and snapshots stand for here. */
#pragma once

#include "api/e2b/call.h"
#include "control/templates/templates.h"
#include "store/tables/sandboxes/snapshots.h"

#define BASE_TEMPLATE "base" /* the seed, until a template has this name */

/* `name` is NAME, NAME:TAG or NAME:BUILD. `reference` becomes the native one. */
int e2b_find_template(struct e2b_call *call, const char *name, struct path *reference,
		      struct template *template, struct variant *variant, struct error *err);
struct path e2b_template_id(const struct sandbox *sandbox);

/* E2B's id for a build is ours without the prefix. */
bool e2b_parse_build_id(const char *text, struct id *id);
/* As a UUID: that of the build, for as long as its record is kept. */
struct id e2b_build_id(const struct e2b_call *call, const struct variant *variant);

/* A label has no colon, so a tag other than the default is joined to it otherwise. */
struct path e2b_snapshot_label(const char *name);
struct path e2b_snapshot_id(const struct snapshot *snapshot);
int e2b_find_snapshot(struct e2b_call *call, const char *name, struct snapshot *snapshot,
		      struct error *err);
