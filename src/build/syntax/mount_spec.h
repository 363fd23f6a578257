/* Reads the value of a RUN's --mount flag, with BuildKit's options and defaults. No I/O. */
#pragma once

#include "build/syntax/words.h"

enum mount_type { MOUNT_BIND, MOUNT_CACHE, MOUNT_TMPFS, MOUNT_SECRET, MOUNT_SSH };

struct mount_spec {
	enum mount_type type;
	json_t *options; /* by their usual names, expanded. The texts below point into it */
	/* Only a secret that goes into a variable has no target. */
	const char *target;
	const char *source, *id, *variable; /* the last may be NULL */
	bool is_read_only, is_required, is_locked;
	uint64_t mode, uid, gid, size;
};

void mount_spec_clear(struct mount_spec *spec);

/* The options as they were written, by their usual names. Unknown ones are refused. */
json_t *mount_options_split(const char *flag, struct error *err);

int mount_spec_read(const char *flag, const struct expander *expander, struct mount_spec *spec,
		    struct error *err);
