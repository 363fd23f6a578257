#include "fileserver/volume/metadata.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define ATTRIBUTE "user.airlock"
/* A file without the attribute has its inode number for an id, with this bit set. */
#define ID_OF_INODE (1ULL << 63)

/* It is stored as it is in memory. */
struct metadata {
	uint64_t id;
	uint32_t mode, uid, gid, device;
};

static struct metadata default_metadata(const struct stat *status)
{
	bool is_executable = !S_ISREG(status->st_mode) || status->st_mode & S_IXUSR;
	return (struct metadata){
		.id = ID_OF_INODE | status->st_ino,
		.mode = (status->st_mode & S_IFMT) | (is_executable ? 0755 : 0644),
	};
}

static int read_stored(int fd, const struct stat *status, struct metadata *metadata)
{
	if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
		return 0;
	struct metadata stored;
	ssize_t size = fgetxattr(fd, ATTRIBUTE, &stored, sizeof(stored));
	if (size < 0)
		return errno == ENODATA ? 0 : -1;
	if (size != sizeof(stored) || !stored.id ||
	    S_ISDIR(stored.mode) != S_ISDIR(status->st_mode))
		return fail_with(EIO);
	*metadata = stored;
	return 0;
}

/* A network file system would otherwise answer from its cache, and resolve names from it too. */
static int read_status(int fd, struct stat *status)
{
	struct statx ignored;
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &ignored) < 0)
		return -1;
	return fstat(fd, status);
}

int metadata_read(int fd, struct share_attributes *attributes)
{
	struct stat status;
	if (read_status(fd, &status) < 0)
		return -1;
	struct metadata metadata = default_metadata(&status);
	if (read_stored(fd, &status, &metadata) < 0)
		return -1;
	*attributes = attributes_of_status(&status);
	attributes->id = attributes->inode = metadata.id;
	attributes->mode = metadata.mode;
	attributes->uid = metadata.uid;
	attributes->gid = metadata.gid;
	attributes->device = metadata.device;
	return 0;
}

int metadata_write(int fd, const struct share_attributes *attributes)
{
	const struct metadata metadata = {
		attributes->id,
		attributes->mode,
		attributes->uid,
		attributes->gid,
		(uint32_t)attributes->device,
	};
	return fsetxattr(fd, ATTRIBUTE, &metadata, sizeof(metadata), 0);
}

uint64_t metadata_new_id(void)
{
	uint64_t id;
	arc4random_buf(&id, sizeof(id));
	id &= ~ID_OF_INODE;
	return greater(id, SHARE_ROOT_ID + 1);
}
