/* How paths and files appear in the API. A name that JSON cannot hold as text travels beside it,
 * as `NAME_base64`. */
#pragma once

#include "control/common/limits.h"
#include "control/sessions/guest_files.h"

extern const struct schema path_base64_schema, file_schema, change_kind_schema;

// clang-format off
/* Rows for a request's table. read_path takes the path, of which one form must be given. */
#define PATH_FIELDS(name, about)                              \
	{ name, &guest_path_schema, about, CHECK_TYPE_ONLY }, \
	{ name "_base64", &path_base64_schema, "The exact bytes of `" name "`, in place of it." }
#define USER_FIELD(type)                                                           \
	{ "user", &guest_user_schema, "The name or number of the user to act as.", \
	  CHECK_TYPE_ONLY, .preset = "root", INTO(type, user) }

/* Rows for a view, which json_set_path fills. */
#define PATH_VIEW_FIELDS(name, about, ...)     \
	{ name, STRING, about, __VA_ARGS__ },  \
	{ name "_base64", &path_base64_schema, \
	  "The exact bytes of `" name "`, if it is not plain text.", OPTIONAL }
// clang-format on

int read_path(const json_t *object, const char *key, struct path *path, struct error *err);
void json_set_path(json_t *object, const char *key, const char *path);

json_t *file_view(const struct file_info *info);
json_t *change_kinds_view(unsigned kinds);
