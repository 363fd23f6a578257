#include "node/remote/bases.h"

#include <errno.h>
#include <sys/stat.h>

#include "node/storage/template_files.h"

static bool link_base(const char *name, const char *from_folder, const char *to_folder)
{
	struct path from = path_of("%s/%s", from_folder, name);
	struct path to = path_of("%s/%s", to_folder, name);
	return link(from.text, to.text) == 0 || errno == EEXIST;
}

/* If this fails, the base is only downloaded again. */
static void remember(const char *name, const char *folder)
{
	struct error ignored;
	if (folder_ensure(AT_FDCWD, BASES, 0700, &ignored) == 0)
		link_base(name, folder, BASES);
}

void base_forget(const char *name)
{
	unlink(path_of(BASES "/%s", name).text);
}

/* Nothing here waits, so no other call replaces or names the template's memory meanwhile. */
static bool link_to_template(const struct machine_files *files, struct id *name)
{
	struct path template = template_folder(&files->manifest);
	if (!folder_find_base(template.text, name)) {
		*name = id_new(BASE_PREFIX);
		struct path memory = path_of("%s/" VM_MEMORY, template.text);
		struct path base = path_of("%s/%s", template.text, name->text);
		if (link(memory.text, base.text) < 0)
			return false;
	}
	return link_base(name->text, template.text, files->folder);
}

bool base_choose(const struct machine_files *files, struct id *name)
{
	bool has_base = folder_find_base(files->folder, name);
	if (!has_base && !link_to_template(files, name))
		return false;
	remember(name->text, files->folder);
	return true;
}

int base_get(struct transfers *transfers, const char *name, const char *folder, struct error *err)
{
	if (link_base(name, BASES, folder))
		return 0;
	scoped(transfer_lock) lock = { 0 };
	if (transfer_lock_take(&lock, transfers, name, err) < 0)
		return -1;
	if (link_base(name, BASES, folder))
		return 0; /* another call has downloaded it meanwhile */

	scoped(bucket_download) download = bucket_download_of(transfers, name);
	if (bucket_download_begin(&download, err) < 0)
		return -1;
	if (bucket_download_finish(&download, err) < 0)
		return -1;
	if (!link_base(name, download.files.folder, folder))
		return error_sys(err, "link %s", name);
	remember(name, folder);
	return 0;
}

int bases_drop_unused(struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, BASES, &names, err) < 0)
		return err->errnum == ENOENT ? 0 : -1;
	for (size_t i = 0; i < names.count; i++) {
		struct stat status;
		if (lstat(path_of(BASES "/%s", names.items[i]).text, &status) < 0)
			continue;
		if (S_ISREG(status.st_mode) && status.st_nlink == 1)
			base_forget(names.items[i]);
	}
	return 0;
}
