#include "agent/system/stale_files.h"

#include <fnmatch.h>
#include <ftw.h>
#include <unistd.h>

#include "base/macros.h"

#define OPEN_FOLDERS_MAX 16

/* Other files stay, because images rely on what their builds have put in /run. That includes empty
 * pid files, which are made for daemons that lack the right to create them. */
static bool is_stale(const char *name, const struct stat *status)
{
	static const char *const patterns[] = { "*.pid", "pid", "*.lock" };
	if (S_ISSOCK(status->st_mode))
		return true;
	if (!S_ISREG(status->st_mode) || !status->st_size)
		return false;
	FOREACH(pattern, patterns)
		if (fnmatch(*pattern, name, 0) == 0)
			return true;
	return false;
}

static int visit(const char *path, const struct stat *status, int type, struct FTW *place)
{
	if (type == FTW_F && is_stale(path + place->base, status))
		unlink(path);
	return 0;
}

void stale_files_remove(const char *folder)
{
	nftw(folder, visit, OPEN_FOLDERS_MAX, FTW_PHYS);
}
