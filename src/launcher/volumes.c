#include "launcher/volumes.h"

#include <sys/fsuid.h>
#include <sys/stat.h>

#include "base/file.h"
#include "launcher/installation.h"
#include "wire/launcher_protocol.h"

static const int parents[] = { LAUNCHER_OWN_VOLUMES_FD, LAUNCHER_NEW_VOLUMES_FD };

static void act_as(uid_t user)
{
	int saved = errno;
	setfsgid(user);
	setfsuid(user);
	errno = saved;
}

static int check_id(const char *id, struct error *err)
{
	if (!text_made_of(id, LOWER_HEX "-", 1, CELL_ID_MAX))
		return error_set(err, ERR_INVALID, "that volume id is malformed");
	return 0;
}

static int create(const char *id)
{
	if (mkdirat(LAUNCHER_NEW_VOLUMES_FD, id, 0700) < 0 && errno != EEXIST)
		return -1;
	return fsync(LAUNCHER_NEW_VOLUMES_FD);
}

static int find(const char *id)
{
	FOREACH(parent, parents) {
		int folder = openat(*parent, id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (folder >= 0 || errno != ENOENT)
			return folder;
	}
	return -1;
}

int volume_folder_open(const char *id, bool creates, struct error *err)
{
	if (check_id(id, err) < 0)
		return -1;
	act_as(VOLUME_UID);
	int folder = creates && create(id) < 0 ? -1 : find(id);
	act_as(0);
	return folder < 0 ? error_sys(err, "open the volume's folder") : folder;
}

static int remove_everywhere(const char *id)
{
	FOREACH(parent, parents)
		if (unlinkat(*parent, id, AT_REMOVEDIR) < 0 && errno != ENOENT)
			return -1;
	return 0;
}

int volume_folder_remove(const char *id, struct error *err)
{
	if (check_id(id, err) < 0)
		return -1;
	act_as(VOLUME_UID);
	int result = remove_everywhere(id);
	act_as(0);
	return result < 0 ? error_sys(err, "remove the volume's folder") : 0;
}
