/* What a cell uses, as the kernel counts it. */
#pragma once

#include "base/bytes.h"
#include "launcher/cgroup.h"

/* Adds the fields of LAUNCHER_USAGE. `proc` is the VMM's folder in /proc. */
int usage_describe(const struct cgroups *cgroups, const char *name, int proc, struct buffer *fields,
		   struct error *err);
