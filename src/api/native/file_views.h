/* How paths and files appear in the API. A name that JSON cannot hold as text travels beside it,
 * as `NAME_base64`. */
#pragma once

#include "control/sessions/guest_files.h"

int member_path(const json_t *object, const char *key, struct path *path,
		struct error *err); /* required */
void json_set_path(json_t *object, const char *key, const char *path);

json_t *file_view(const struct file_info *info);
json_t *change_kinds_view(unsigned kinds);
