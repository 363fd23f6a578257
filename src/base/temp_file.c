#include "base/temp_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

struct temp_file temp_file_for(int dir, const char *name)
{
	struct stat status;
	struct temp_file temp = { dir, name };
	bool exists = fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
	text_print(temp.temp_name, "%s%x-%" PRIx64, exists ? TEMP_FILE_REPLACEMENT : TEMP_FILE_NEW,
		   (unsigned)getpid(), (uint64_t)wall_ns());
	return temp;
}

int temp_file_commit(struct temp_file *temp)
{
	return renameat(temp->dir, temp->temp_name, temp->dir, temp->name);
}

/* This unlinks even after a commit, because renaming a hard link over another to the same file
 * leaves both. */
void temp_file_clear(struct temp_file *temp)
{
	int saved = errno;
	if (temp->temp_name[0])
		unlinkat(temp->dir, temp->temp_name, 0);
	errno = saved;
}
