#include "node/storage/machine_files.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/subprocess.h"
#include "node/storage/artifacts.h"
#include "node/storage/checksums.h"

#define FILE_IN(files, name) (files_path(files, name).text)
#define OF_ONE_RUN \
	VM_NEXT_STATE, VM_NEXT_MEMORY, SAVE_TRIED, VM_OWN_PROGRAM, GATEWAY_SOCKET, GATEWAY_LOG

struct machine_files files_of(const char *machine_id)
{
	struct machine_files files = { 0 };
	text_print(files.folder, MACHINES "/%s", machine_id);
	return files;
}

struct path files_path(const struct machine_files *files, const char *name)
{
	return path_of("%s/%s", files->folder, name);
}

bool files_have(const struct machine_files *files, const char *name)
{
	return file_exists(AT_FDCWD, FILE_IN(files, name));
}

bool files_lack(const struct machine_files *files, const char *name)
{
	return file_is_absent(AT_FDCWD, FILE_IN(files, name));
}

static int check_file(const struct machine_files *files, const char *name, struct error *err)
{
	if (files_lack(files, name))
		return error_set(err, ERR_PRECONDITION, "its file '%s' is missing from %s", name,
				 files->folder);
	if (files_have(files, name))
		return 0;
	return error_set(err, ERR_PRECONDITION, "its file '%s' in %s cannot be read: %s", name,
			 files->folder, strerror(errno));
}

int files_check(const struct machine_files *files, struct error *err)
{
	if (check_file(files, MANIFEST_FILE, err) < 0 || check_file(files, VM_DISK, err) < 0)
		return -1;
	if (files_lack(files, VM_STATE))
		return 0;
	return check_file(files, VM_STATE, err);
}

bool folder_find_base(const char *folder, struct id *name)
{
	scoped(strings) names = { 0 };
	folder_list(AT_FDCWD, folder, &names, &(struct error){ 0 });
	for (size_t i = 0; i < names.count; i++)
		if (id_valid(names.items[i], BASE_PREFIX))
			return text_copy(name->text, names.items[i]);
	return false;
}

static int drop_base(const struct machine_files *files, struct error *err)
{
	struct id base;
	if (folder_find_base(files->folder, &base))
		return tree_remove(AT_FDCWD, FILE_IN(files, base.text), err);
	return 0;
}

/* Always a new file: the old one may be a link that others share. */
static int create(const struct machine_files *files, const char *name, mode_t mode, uint64_t size,
		  struct error *err)
{
	struct path path = files_path(files, name);
	if (tree_remove(AT_FDCWD, path.text, err) < 0)
		return -1;
	auto_fd int fd = open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || fchmod(fd, mode) < 0 || (size && ftruncate(fd, (off_t)size) < 0))
		return error_sys(err, "create %s", path.text);
	return fd_take(&fd);
}

static int create_empty(const struct machine_files *files, const char *name, mode_t mode,
			uint64_t size, struct error *err)
{
	auto_fd int fd = create(files, name, mode, size, err);
	return lesser(fd, 0);
}

static int fill_from(int to, const char *path, struct error *err)
{
	auto_fd int from = open(path, O_RDONLY | O_CLOEXEC);
	if (from < 0)
		return error_sys(err, "open %s", path);
	return file_clone(from, to, err);
}

static int create_copy(const struct machine_files *files, const char *name, mode_t mode,
		       const char *source, struct error *err)
{
	auto_fd int fd = create(files, name, mode, 0, err);
	if (fd < 0)
		return -1;
	return fill_from(fd, source, err);
}

static int make_folder(struct machine_files *files, struct error *err)
{
	if (tree_remove(AT_FDCWD, files->folder, err) < 0)
		return -1;
	return folder_ensure(AT_FDCWD, files->folder, 0700, err);
}

int files_create_blank(void *files, struct error *err)
{
	struct path mke2fs, disk = files_path(files, VM_DISK);
	if (!program_find("mke2fs", &mke2fs))
		return error_set(err, ERR_PRECONDITION, "mke2fs is missing: install e2fsprogs");
	uint64_t size = MIB(((struct machine_files *)files)->manifest.size.disk_mib);
	if (make_folder(files, err) < 0 || create_empty(files, VM_DISK, 0600, size, err) < 0)
		return -1;
	/* As few blocks as possible are written, because every sandbox copies them. The features
	 * are named so that a newer e2fsprogs adds none that the guest's kernel lacks. */
	static const char features[] =
		"none,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,"
		"sparse_super,sparse_super2,large_file,huge_file,dir_nlink,"
		"extra_isize,metadata_csum";
	static const char options[] =
		"lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0";
	scoped(buffer) output = { 0 };
	return subprocess_run(STRINGS(mke2fs.text, "-q", "-F", "-t", "ext4", "-m", "0", "-I", "256",
				      "-O", features, "-E", options, disk.text),
			      &output, err);
}

static int link_from(const struct machine_files *files, const char *name, struct error *err)
{
	if (link(path_of("%s/%s", files->source_folder, name).text, FILE_IN(files, name)) < 0)
		return error_sys(err, "link %s/%s", files->source_folder, name);
	return 0;
}

/* In doubt it has, so that the clone fails rather than come out without the file. */
static bool source_has(const struct machine_files *files, const char *name)
{
	return !file_is_absent(AT_FDCWD, path_of("%s/%s", files->source_folder, name).text);
}

static int copy_from(const struct machine_files *files, const char *name, mode_t mode,
		     const char *source, struct error *err)
{
	return create_copy(files, name, mode, path_of("%s/%s", files->source_folder, source).text,
			   err);
}

/* The manifest is a copy, so that damage to the source's does not reach its whole family. */
int files_clone_disk(void *files, struct error *err)
{
	if (make_folder(files, err) < 0 ||
	    copy_from(files, MANIFEST_FILE, 0444, MANIFEST_FILE, err) < 0)
		return -1;
	return copy_from(files, VM_DISK, 0600, VM_DISK, err);
}

static int copy_evidence(const struct machine_files *files, struct error *err)
{
	if (source_has(files, DNS_BINDINGS_FILE))
		return copy_from(files, DNS_BINDINGS_FILE, 0600, DNS_BINDINGS_FILE, err);
	return 0;
}

/* Without it, a clone only takes more room in the bucket. */
static void inherit_base(const struct machine_files *files)
{
	struct id base;
	if (folder_find_base(files->source_folder, &base))
		link_from(files, base.text, &(struct error){ 0 });
}

int files_clone(void *files, struct error *err)
{
	if (files_clone_disk(files, err) < 0)
		return -1;
	if (!source_has(files, VM_STATE))
		return 0;
	if (link_from(files, VM_MEMORY, err) < 0 || link_from(files, VM_STATE, err) < 0 ||
	    (source_has(files, CHECKSUMS_FILE) && link_from(files, CHECKSUMS_FILE, err) < 0))
		return -1;
	inherit_base(files);
	return copy_evidence(files, err);
}

int files_clone_saved(void *files, struct error *err)
{
	if (copy_from(files, VM_MEMORY, 0444, VM_NEXT_MEMORY, err) < 0 ||
	    copy_from(files, VM_STATE, 0444, VM_NEXT_STATE, err) < 0)
		return -1;
	inherit_base(files);
	return copy_evidence(files, err);
}

int files_mark_stranger(void *files, struct error *err)
{
	if (files_have(files, VM_STATE))
		return create_empty(files, NEEDS_IDENTITY, 0600, 0, err);
	return 0;
}

static int write_checksums(const struct machine_files *files, const char *memory, const char *state,
			   struct error *err)
{
	const struct summed_file list[] = {
		{ MANIFEST_FILE, MANIFEST_FILE },
		{ VM_DISK, VM_DISK },
		{ memory ? VM_MEMORY : NULL, memory },
		{ VM_STATE, state },
		{ 0 },
	};
	return checksums_write(files->folder, list, err);
}

int files_seal(void *files, struct error *err)
{
	return write_checksums(files, files_have(files, VM_STATE) ? VM_MEMORY : NULL, VM_STATE,
			       err);
}

int files_verify(void *files, struct error *err)
{
	return checksums_verify(((struct machine_files *)files)->folder, err);
}

uint64_t files_bytes(const struct machine_files *files, const char *name)
{
	struct stat status;
	return stat(FILE_IN(files, name), &status) < 0 ? 0 : (uint64_t)status.st_blocks * 512;
}

static int sync_folder(const struct machine_files *files, struct error *err)
{
	return file_sync(AT_FDCWD, files->folder, err);
}

int files_sync(void *files, struct error *err)
{
	if (file_sync(AT_FDCWD, FILE_IN(files, VM_DISK), err) < 0 ||
	    file_sync(AT_FDCWD, FILE_IN(files, MANIFEST_FILE), err) < 0 ||
	    sync_folder(files, err) < 0)
		return -1;
	return file_sync(AT_FDCWD, MACHINES, err);
}

/* The mark goes first, so that half of a folder is never taken for its archive. */
int files_remove(void *arg, struct error *err)
{
	struct machine_files *files = arg;
	unlink(FILE_IN(files, ARCHIVE_MARK));
	if (tree_remove(AT_FDCWD, files->folder, err) < 0)
		return -1;
	return file_sync(AT_FDCWD, MACHINES, err);
}

int files_prepare_boot(void *arg, struct error *err)
{
	struct machine_files *files = arg;
	auto_fd int folder = open(files->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "open %s", files->folder);
	scoped(buffer) text = { 0 };
	manifest_write(&files->manifest, &text);
	if (file_replace(folder, MANIFEST_FILE, buffer_bytes(&text), 0444, err) < 0 ||
	    drop_base(files, err) < 0)
		return -1;
	return create_empty(files, VM_MEMORY, 0444, MIB(files->manifest.size.memory_mib), err);
}

int files_prepare_launch(void *arg, struct error *err)
{
	struct machine_files *files = arg;
	if (tree_remove(AT_FDCWD, FILE_IN(files, SAVE_TRIED), err) < 0 ||
	    create_empty(files, VM_NEXT_MEMORY, 0600, 0, err) < 0 ||
	    create_empty(files, VM_NEXT_STATE, 0600, 0, err) < 0)
		return -1;
	const struct platform *platform = &files->manifest.platform;
	if (!platform->driver->wants_own_copy)
		return 0;
	struct path program =
		path_of("%s/%s", artifact_path(platform->vmm.hex).text, platform->driver->program);
	return create_copy(files, VM_OWN_PROGRAM, 0555, program.text, err);
}

static bool next_memory_is_whole(const struct machine_files *files)
{
	struct stat status;
	return stat(FILE_IN(files, VM_NEXT_MEMORY), &status) == 0 &&
	       (uint64_t)status.st_size == MIB(files->manifest.size.memory_mib);
}

/* The mark comes first: a VMM that saves only changes must learn that it has to save everything. */
int files_abandon_save(void *files, struct error *err)
{
	if (!files_have(files, SAVE_TRIED) && create_empty(files, SAVE_TRIED, 0600, 0, err) < 0)
		return -1;
	if (truncate(FILE_IN(files, VM_NEXT_MEMORY), 0) < 0)
		return error_sys(err, "empty " VM_NEXT_MEMORY);
	return 0;
}

int files_prepare_save(void *files, struct error *err)
{
	bool up_to_last_save = files_lack(files, SAVE_TRIED) && next_memory_is_whole(files);
	auto_fd int next = open(FILE_IN(files, VM_NEXT_MEMORY), O_RDWR | O_CLOEXEC);
	if (next < 0)
		return error_sys(err, "open " VM_NEXT_MEMORY);
	if (create_empty(files, SAVE_TRIED, 0600, 0, err) < 0)
		return -1;
	if (up_to_last_save)
		return 0;
	if (files_abandon_save(files, err) < 0)
		return -1;
	return fill_from(next, FILE_IN(files, VM_MEMORY), err);
}

int files_finish_save(void *files, struct error *err)
{
	if (!next_memory_is_whole(files))
		return error_set(err, ERR_INTERNAL, "the saved memory has the wrong size");
	return tree_remove(AT_FDCWD, FILE_IN(files, SAVE_TRIED), err);
}

int files_commit_save(void *files, struct error *err)
{
	if (write_checksums(files, VM_NEXT_MEMORY, VM_NEXT_STATE, err) < 0)
		return -1;
	if (link(FILE_IN(files, VM_NEXT_STATE), FILE_IN(files, VM_STATE)) < 0)
		return error_sys(err, "commit the snapshot");
	if (sync_folder(files, err) == 0)
		return 0;
	unlink(FILE_IN(files, VM_STATE));
	return -1;
}

static int remove_all(const struct machine_files *files, const char *const *names,
		      struct error *err)
{
	for (; *names; names++)
		if (tree_remove(AT_FDCWD, FILE_IN(files, *names), err) < 0)
			return -1;
	return sync_folder(files, err);
}

/* A launch leaves an empty next.memory. Any other is the saved memory, and must not be removed. */
int files_settle_save(void *files, struct error *err)
{
	struct stat next = { 0 };
	if (stat(FILE_IN(files, VM_NEXT_MEMORY), &next) < 0 && errno != ENOENT)
		return error_sys(err, "settle the snapshot");
	if (next.st_size && rename(FILE_IN(files, VM_NEXT_MEMORY), FILE_IN(files, VM_MEMORY)) < 0)
		return error_sys(err, "settle the snapshot");
	if (chmod(FILE_IN(files, VM_MEMORY), 0444) < 0 || chmod(FILE_IN(files, VM_STATE), 0444) < 0)
		return error_sys(err, "settle the snapshot");
	return remove_all(files, STRINGS(OF_ONE_RUN), err);
}

int files_spend_snapshot(void *files, struct error *err)
{
	return remove_all(files, STRINGS(VM_STATE), err);
}

int files_drop_memory(void *files, struct error *err)
{
	if (files_spend_snapshot(files, err) < 0 || drop_base(files, err) < 0)
		return -1;
	return remove_all(
		files,
		STRINGS(VM_MEMORY, CHECKSUMS_FILE, DNS_BINDINGS_FILE, NEEDS_IDENTITY, OF_ONE_RUN),
		err);
}
