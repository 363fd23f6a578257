/* SQLite's Unix VFS, with two changes. A path stays relative, because the daemon may not search the
 * folders above its own. And no connection writes through the mapping of the WAL index: one that is
 * opened read-only leaves the index alone, and any other works on a copy (sqlite_wal_index.h). */
#pragma once

#include <sqlite3.h>

const char *vfs_name(void); /* registers the VFS on the first call */

/* Returns SQLITE_OK, or why the connection's last call could not update the WAL index. SQLite takes
 * such an update for granted, so it may have reported a commit that nobody can see. Call this after
 * every use of a connection, which takes no further lock until then. */
int vfs_take_error(sqlite3 *connection);
