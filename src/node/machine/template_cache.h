/* Boots each template once per size and platform, and keeps it as a suspended machine for
 * sandboxes to be cloned from. It is only a cache: whatever is missing or damaged is booted
 * again, and a sandbox links to the files that it uses. */
#pragma once

#include "node/machine/machine.h"

struct template_cache;

struct template_cache *template_cache_new(struct host *host);

/* As machine_clone and machine_load, from the template that the machine's manifest describes. */
int template_cache_clone(struct template_cache *cache, struct machine *machine, struct error *err);
int template_cache_load(struct template_cache *cache, struct machine *machine, struct error *err);
