/* What envd's handlers share. When one is called, the sandbox runs and is the caller's. */
#pragma once

#include "api/e2b/call.h"
#include "control/sessions/broadcast.h"
#include "control/sessions/guest_files.h"

/* As with envd, the user sets only the owner of new files, and where relative paths start. */
int envd_open_files(struct e2b_call *call, struct file_link *link, struct error *err);

/* The variables that every process of the sandbox gets, over its template's. */
json_t *envd_identity(const struct sandbox *sandbox);
json_t *envd_environment(const struct sandbox *sandbox); /* those, and the sandbox's own */

/* filesystem.c */
json_t *envd_entry_view(const struct file_info *info);
json_t *envd_metadata_view(const struct file_info *info); /* NULL if it has none */
int envd_read_path(const struct e2b_call *call, const char *key, const char **path,
		   struct error *err);
#define METADATA_PREFIX "user.e2b."

/* output.c */
enum output_start { FROM_ITS_START, FROM_MIDWAY };
int envd_stream_output(struct e2b_call *call, struct listener *listener, enum output_start start,
		       struct error *err);

/* signatures.c. The token that has signed the call's URL. */
struct sandbox_token;
int envd_find_signer(struct e2b_call *call, struct sandbox_token *token, struct error *err);

/* watches.c. A suspend or a restart closes the sandbox's watchers; this opens them again. */
void envd_reopen_watchers(struct e2b_call *call);
