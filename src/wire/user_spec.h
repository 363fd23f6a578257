/* Resolves the name of a user by an image's own files, in its guest or in the imager. */
#pragma once

#include <pwd.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef FILE *file_opener(const char *path); /* NULL if the image lacks the file */

/* `spec` is USER or USER:GROUP, each a name or a number, and may end with OR_ELSE_ROOT. NULL is
 * root. A number needs no entry. The answer lasts until the next call. */
const struct passwd *user_spec_resolve(const char *spec, file_opener *open_file);

bool user_id_read(const char *text, uint32_t *id); /* of a user or a group */
