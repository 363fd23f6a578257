/* The folders of booted templates. Each is the folder of a suspended machine, under a name that is
 * a digest of all that its memory depends on. A folder's time of change is that of its last use. */
#pragma once

#include "node/storage/machine_files.h"

#define TEMPLATES "templates"

struct path template_folder(const struct manifest *manifest); /* where it is, or would be */
bool template_is_booted(const struct manifest *manifest);

/* Makes the folder of a suspended machine that of its manifest's template. */
int template_publish(const struct machine_files *files, struct error *err);

/* A digest that changes with any write to the files, and is far cheaper than their checksums. */
struct digest template_fingerprint(const char *folder);

int template_discard(const char *folder, struct error *err);           /* an absent one is fine */
int templates_discard_of_image(const char *digest, struct error *err); /* in every size */

/* Drops what was booted on any other platform, or has lost its image. No clone may be under way. */
int templates_keep_only(const struct platform *platform, struct error *err);
