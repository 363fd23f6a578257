/* A mount as people write it, in Docker's form: SOURCE:PATH[:OPTION]. */
#pragma once

#include "base/file.h"
#include "base/json.h"

struct mount_text {
	struct path source; /* a volume's name or id, or a local folder */
	struct path path;   /* in the sandbox */
	bool is_local, is_read_only, is_unprotected;
};

/* A source that is a local path begins with a dot or has a slash, as no volume's name does. */
bool is_local_source(const char *source);

int mount_text_parse(const char *text, struct mount_text *mount, struct error *err);
/* For a source that stands apart. `target` is PATH[:OPTION]. */
int mount_text_join(const char *source, const char *target, struct mount_text *mount,
		    struct error *err);

json_t *mount_text_view(const struct mount_text *mount); /* of a volume, as the API takes it */

/* Adds a volume to the `volume_mounts` of a request's body. A local folder is refused. */
int mount_text_add(json_t *body, const char *text, struct error *err);
