#include "base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

struct draft draft_of(int dir, const char *name)
{
	struct stat status;
	struct draft draft = { dir, name };
	bool exists = fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
	text_print(draft.passing, "%s%x-%" PRIx64, exists ? DRAFT_OF_REPLACEMENT : DRAFT_OF_NEW,
		   (unsigned)getpid(), (uint64_t)wall_ns());
	return draft;
}

int draft_commit(struct draft *draft)
{
	return renameat(draft->dir, draft->passing, draft->dir, draft->name);
}

/* Even after a commit: renaming a hard link over its twin leaves both. */
void draft_clear(struct draft *draft)
{
	int number = errno;
	if (draft->passing[0])
		unlinkat(draft->dir, draft->passing, 0);
	errno = number;
}
