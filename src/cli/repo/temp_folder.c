#include "cli/repo/temp_folder.h"

#include "base/alloc.h"
#include "command/flags.h"

int temp_folder_make(struct temp_folder *folder, const char *parent, const char *prefix,
		     struct error *err)
{
	if (!parent)
		parent = own_variable("TMPDIR") ?: "/var/tmp";
	auto_free char *real = realpath(parent, NULL);
	if (!real)
		return error_sys(err, "make a folder in %s", parent);
	auto_free char *path = xformat("%s/%sXXXXXX", real, prefix);
	if (!mkdtemp(path))
		return error_sys(err, "make a folder in %s", parent);
	folder->path = take(path);
	return 0;
}

void temp_folder_clear(struct temp_folder *folder)
{
	auto_free char *path = take(folder->path);
	if (path)
		tree_remove(AT_FDCWD, path, &(struct error){ 0 });
}

int temp_folder_new_file(const struct temp_folder *folder, struct error *err)
{
	auto_free char *path = xformat("%s/file-XXXXXX", folder->path);
	int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return error_sys(err, "make a file in %s", folder->path);
	unlink(path);
	return fd;
}
