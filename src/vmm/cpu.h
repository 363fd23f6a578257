/* What a snapshot depends on in the host's processor. */
#pragma once

#include "base/bytes.h"

struct cpu_identity {
	char text[64]; /* such as "AuthenticAMD-25-1-3fa9c2d07e41+8b1e04c7" */
};

/* Vendor, family, model and digests of the features. A snapshot runs only where all are equal. */
struct cpu_identity cpu_identity(void);

/* Whether memory that was saved on `saved` can run on `here`. Both end in an identity. One that
 * 0.1.0 stored has nothing from the `+` on, and is held to the part that it has. */
bool cpu_identity_fits(const char *saved, const char *here);

/* Bits of one CPUID register. */
struct cpu_features {
	unsigned leaf, subleaf;
	const char *reg;
	uint32_t bits;
	bool has_subleaves;
};

/* What Firecracker is told to hide from a guest that it boots. A snapshot keeps the CPUID that it
 * was saved with, so templates are keyed by cpu_mask_write. The table ends with a row of no bits.
 */
extern const struct cpu_features cpu_mask[];
void cpu_mask_write(struct buffer *out);
bool cpu_has_leaf(unsigned number, unsigned subleaf);

bool cpu_has_virtualization(void);
uint64_t cpu_tsc_khz(void);
