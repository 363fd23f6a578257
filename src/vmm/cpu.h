/* What a snapshot depends on in the host's processor. */
#pragma once

#include "base/macros.h"

struct cpu_identity {
	char text[64]; /* such as "AuthenticAMD-25-1-3fa9c2d07e41" */
};

/* Vendor, family, model and a digest of the features. A snapshot runs only where all are equal. */
struct cpu_identity cpu_identity(void);

bool cpu_has_virtualization(void);
uint64_t cpu_tsc_khz(void);
