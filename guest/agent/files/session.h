/* What the first request to a file service has settled for all that follow: whom the service acts
 * for, and how much it tells. */
#pragma once

#include "base/file.h"

/* Serves one verb, and sends all of its answer but the end. `path` is absolute. */
typedef int verb_handler(const char *path, struct bytes request, struct error *err);

/* Takes the identity that the request asks for. Returns -1 with errno set. */
int session_begin(struct bytes request);

bool session_is_privileged(void); /* see FF_PRIVILEGED */
bool session_is_detailed(void);   /* see FF_DETAILED */

/* A relative path, or one that begins with ~, starts at the user's home. */
struct path session_resolve(const char *path);
