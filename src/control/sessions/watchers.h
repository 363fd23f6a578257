/* Watchers: watches of a folder whose changes wait in the guest until a client asks for them. What
 * a watcher watches is in the database, so it outlasts a suspend, a restart of the server and a
 * move to another node. After each of those it misses changes until it has been opened again. A
 * watcher goes with its sandbox, or when it has not been asked for a day. */
#pragma once

#include "control/sessions/folder_watch.h"

struct watchers;

struct watchers *watchers_new(struct db *db, struct connections *connections);

/* Call this before each use of a sandbox. It takes up the watchers that only the database knows,
 * and says whether any needs opening again. If so, call the second. */
bool watchers_need_reopening(struct watchers *watchers, const struct sandbox *sandbox);
void watchers_reopen(struct watchers *watchers, const struct caller *caller,
		     const struct sandbox *sandbox);

int watchers_create(struct watchers *watchers, const struct caller *caller,
		    const struct sandbox *sandbox, const struct folder_watch_spec *spec,
		    struct id *id, struct error *err);
/* Visits each change since the last poll, up to the last that was made before this call. The first
 * poll after a restart or a move fails with ERR_PRECONDITION, so that no gap goes unnoticed. */
int watchers_poll(struct watchers *watchers, const struct sandbox *sandbox, const char *id,
		  folder_change_visitor *visit, void *context, struct error *err);
int watchers_remove(struct watchers *watchers, const struct sandbox *sandbox, const char *id,
		    struct error *err);
