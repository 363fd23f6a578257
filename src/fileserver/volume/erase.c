#include "fileserver/volume/erase.h"

#include <dirent.h>
#include <stdio.h>

#include "fileserver/volume/held.h"
#include "fileserver/volume/metadata.h"

static void close_stream(DIR **stream)
{
	int saved = errno;
	if (*stream)
		closedir(*stream);
	errno = saved;
}

typedef int name_handler(int top, int folder, const char *name);

/* Returns how many names there were. */
static long for_each_name(int top, int parent, const char *path, name_handler *handle)
{
	int folder = tree_open_beneath(parent, path, O_RDONLY | O_DIRECTORY);
	__attribute__((cleanup(close_stream))) DIR *stream = folder < 0 ? NULL : fdopendir(folder);
	if (!stream)
		return -1;
	long count = 0;
	for (const struct dirent *entry; (entry = readdir(stream));) {
		if (!tree_name_is_valid(entry->d_name))
			continue;
		if (handle(top, folder, entry->d_name) < 0 && errno != ENOENT)
			return -1;
		count++;
	}
	return count;
}

/* A folder moves to the top in place of a recursion, which a guest could make of any depth. */
static int remove_or_move_up(int top, int folder, const char *name)
{
	if (unlinkat(folder, name, 0) == 0)
		return 0;
	if (errno != EISDIR)
		return -1;
	return renameat(folder, name, top, held_name_of(metadata_new_id()).text);
}

static int remove_from_top(int top, int folder, const char *name)
{
	if (unlinkat(top, name, 0) == 0)
		return 0;
	if (errno != EISDIR || for_each_name(top, top, name, remove_or_move_up) < 0)
		return -1;
	return unlinkat(top, name, AT_REMOVEDIR);
}

int folder_erase(int top)
{
	for (;;) {
		long count = for_each_name(top, top, "", remove_from_top);
		if (count <= 0)
			return (int)count;
	}
}
