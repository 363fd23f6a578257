/* Boots each template once per size and platform, and keeps it as a suspended machine for
 * sandboxes to be cloned from. It is only a cache: whatever is missing or damaged is booted
 * again, and a sandbox links to what it uses. */
#pragma once

#include "base/json.h"
#include "node/machine/machine.h"

#define TEMPLATES "templates"

struct template_cache {
	struct host *host;
	struct template_use *in_use;
	json_t *verified; /* by folder, what its files looked like when they were found sound */
};

/* Clones `machine` from the template that its manifest describes. Unless it `runs`, it is only
 * loaded. */
int template_cache_clone(struct template_cache *cache, struct machine *machine, bool runs,
			 struct error *err);

struct path template_cache_folder(const struct manifest *manifest); /* where it is, or would be */
bool template_cache_has(const struct manifest *manifest);
int template_cache_forget(const struct manifest *manifest, struct error *err);

int template_cache_forget_image(const char *digest, struct error *err); /* in every size */

/* Drops what was booted on any other platform. No clone may be under way. */
int template_cache_keep_only(const struct platform *platform, struct error *err);
