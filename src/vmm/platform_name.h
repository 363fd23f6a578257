/* Names what saved memory needs of a host, so that a cluster can tell where it will run. The name
 * is the VMM, the accelerator and the processor's identity. For a VMM that does not restore on an
 * older kernel than it has saved on, the host's kernel follows, as in " linux-6.1". */
#pragma once

#include "base/macros.h"

void platform_print(char *name, size_t size, const char *vmm, const char *accelerator,
		    const char *cpu); /* with this host's kernel */

/* `here` may be NULL. A name without a kernel, as release 0.1.0 stored them, fits any. */
bool platform_fits(const char *saved, const char *here);
