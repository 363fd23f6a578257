#include "store/sql/sqlite_vfs.h"

#include <errno.h>

#include "base/file.h"
#include "store/sql/sqlite_wal_index.h"

#define WRITE_LOCK 0 /* the first of the WAL index's locks */

static sqlite3_vfs *unix_vfs;

/* What this VFS keeps for a database file. It lies behind the Unix VFS's own structure. */
struct database_file {
	sqlite3_io_methods methods; /* those of the Unix VFS, but for the WAL index's */
	const sqlite3_io_methods *unix_methods;
	const char *path;
	struct wal_index index;
};

static struct database_file *database_of(sqlite3_file *file)
{
	return (struct database_file *)((char *)file + unix_vfs->szOsFile);
}

static int status_of(int errnum)
{
	if (!errnum)
		return SQLITE_OK;
	if (errnum == ENOSPC || errnum == EDQUOT)
		return SQLITE_FULL;
	return SQLITE_IOERR_WRITE;
}

/* SQLITE_READONLY makes a reader share a read mark that is there, instead of setting its own. */
static int map_read_only(sqlite3_file *file, int region, int size, int extend, void volatile **out)
{
	int status = database_of(file)->unix_methods->xShmMap(file, region, size, false, out);
	if (status != SQLITE_OK)
		return status;
	return SQLITE_READONLY;
}

static int map_copy(sqlite3_file *file, int region, int size, int extend, void volatile **out)
{
	struct database_file *database = database_of(file);
	struct wal_index *index = &database->index;
	struct path path = path_of("%s-shm", database->path);
	*out = NULL;
	for (int next = (int)index->region_count; next <= region; next++) {
		void volatile *shared;
		int status = database->unix_methods->xShmMap(file, next, size, extend, &shared);
		if (status != SQLITE_OK || !shared)
			return status;
		if (wal_index_add_region(index, path.text, (const void *)shared, (size_t)size) < 0)
			return SQLITE_IOERR_SHMOPEN;
	}
	*out = index->regions[region].copy;
	return SQLITE_OK;
}

static int unmap_copy(sqlite3_file *file, int remove)
{
	struct database_file *database = database_of(file);
	int status = database->unix_methods->xShmUnmap(file, remove);
	wal_index_clear(&database->index);
	return status;
}

static int acquire(sqlite3_file *file, int first, int count, int flags)
{
	struct database_file *database = database_of(file);
	struct wal_index *index = &database->index;
	if (index->errnum)
		return status_of(index->errnum);
	int status = database->unix_methods->xShmLock(file, first, count, flags);
	wal_index_refresh(index);
	if (status == SQLITE_OK && first == WRITE_LOCK && flags & SQLITE_SHM_EXCLUSIVE)
		index->holds_write_lock = true;
	return status;
}

static int release(sqlite3_file *file, int first, int count, int flags)
{
	struct database_file *database = database_of(file);
	if (first == WRITE_LOCK)
		database->index.holds_write_lock = false;
	return database->unix_methods->xShmLock(file, first, count, flags);
}

static int lock_copy(sqlite3_file *file, int first, int count, int flags)
{
	wal_index_publish(&database_of(file)->index);
	if (flags & SQLITE_SHM_UNLOCK)
		return release(file, first, count, flags);
	return acquire(file, first, count, flags);
}

/* A barrier publishes nothing. SQLite stores only under an exclusive lock, and the one barrier
 * among its stores is in the middle of the header, which had better be published whole. */
static void barrier_copy(sqlite3_file *file)
{
	struct database_file *database = database_of(file);
	database->unix_methods->xShmBarrier(file);
	wal_index_refresh(&database->index);
}

static int open_file(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags,
		     int *out_flags)
{
	int status = unix_vfs->xOpen(unix_vfs, path, file, flags, out_flags);
	if (status != SQLITE_OK || !(flags & SQLITE_OPEN_MAIN_DB))
		return status;
	struct database_file *database = database_of(file);
	*database = (struct database_file){ *file->pMethods, file->pMethods, path };
	if (flags & SQLITE_OPEN_READONLY) {
		database->methods.xShmMap = map_read_only;
	} else {
		database->methods.xShmMap = map_copy;
		database->methods.xShmLock = lock_copy;
		database->methods.xShmBarrier = barrier_copy;
		database->methods.xShmUnmap = unmap_copy;
	}
	file->pMethods = &database->methods;
	return SQLITE_OK;
}

static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
	if (!text_format(out, (size_t)size, "%s", path))
		return SQLITE_CANTOPEN;
	return SQLITE_OK;
}

const char *vfs_name(void)
{
	static sqlite3_vfs vfs;
	if (!unix_vfs) {
		unix_vfs = sqlite3_vfs_find("unix");
		vfs = *unix_vfs;
		vfs.zName = "airlock";
		vfs.szOsFile += (int)sizeof(struct database_file);
		vfs.xOpen = open_file;
		vfs.xFullPathname = keep_path;
		sqlite3_vfs_register(&vfs, false);
	}
	return vfs.zName;
}

int vfs_take_error(sqlite3 *connection)
{
	sqlite3_file *file;
	sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	return status_of(wal_index_take_error(&database_of(file)->index));
}
