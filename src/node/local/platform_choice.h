/* Finds the best VMM and accelerator that work here, by starting a sandbox on each in turn. The
 * presence of /dev/kvm proves nothing: some hosts have one on which no stock kernel boots. */
#pragma once

#include "node/local/options.h"
#include "node/machine/template_cache.h"

/* Stores the platform's files as artifacts, and fills in the manifest of the sandbox that ran. */
int platform_choose(struct host *host, struct template_cache *templates,
		    const struct local_options *options, const char *image,
		    struct manifest *manifest, struct error *err);
