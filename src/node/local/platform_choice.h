/* Finds the best VMM and accelerator that work here, by starting a sandbox on each in turn. The
 * presence of /dev/kvm proves nothing: some hosts have one on which no stock kernel boots. */
#pragma once

#include "node/local/local.h"
#include "node/machine/template_cache.h"

/* `trial` comes with all but the VMM filled in, and leaves complete. */
int platform_choose(struct template_cache *cache, const struct local_options *options,
		    struct manifest *trial, struct error *err);
