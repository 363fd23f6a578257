#include "node/storage/machine_files.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fiber.h"
#include "base/subprocess.h"
#include "node/storage/artifacts.h"
#include "node/storage/checksums.h"
#include "wire/storage_layout.h"

#define FILE_IN(files, name) (files_path(files, name).text)
#define FILE_IN_SOURCE(files, name) (path_of("%s/%s", (files)->source_folder, name).text)

/* The files that mean nothing once the VMM has ended. */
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

bool machine_id_is_temporary(const char *machine_id)
{
	static const char *const prefixes[] = {
		"discard-", "draft+",    "draft-", "imager-",
		"staged-",  "template-", "trial-", "volume-",
	};
	FOREACH(prefix, prefixes)
		if (text_after(machine_id, *prefix))
			return true;
	return false;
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
	if (!files_have(files, name))
		return error_set(err, ERR_PRECONDITION, "its file '%s' in %s cannot be read: %s",
				 name, files->folder, strerror(errno));
	return 0;
}

int files_check(const struct machine_files *files, struct error *err)
{
	if (check_file(files, MANIFEST_FILE, err) < 0)
		return -1;
	if (check_file(files, VM_DISK, err) < 0)
		return -1;
	if (files_lack(files, VM_STATE))
		return 0;
	return check_file(files, VM_STATE, err);
}

uint64_t files_bytes(const struct machine_files *files, const char *name)
{
	struct stat status;
	if (stat(FILE_IN(files, name), &status) < 0)
		return 0;
	return (uint64_t)status.st_blocks * 512;
}

bool folder_find_base(const char *folder, struct id *name)
{
	scoped(strings) names = { 0 };
	struct error ignored;
	folder_list(AT_FDCWD, folder, &names, &ignored);
	for (size_t i = 0; i < names.count; i++)
		if (id_valid(names.items[i], BASE_PREFIX))
			return text_copy(name->text, names.items[i]);
	return false;
}

int folder_swap_in(const char *from, const char *to)
{
	unsigned flags = file_exists(AT_FDCWD, to) ? RENAME_EXCHANGE : 0;
	return renameat2(AT_FDCWD, from, AT_FDCWD, to, flags);
}

int files_set_aside(const struct machine_files *files, const char *machine_id, struct error *err)
{
	if (folder_ensure(AT_FDCWD, UNCLAIMED, 0700, err) < 0)
		return -1;
	struct path place = path_of(UNCLAIMED "/%s", machine_id);
	if (rename(files->folder, place.text) < 0)
		return error_sys(err, "move it to %s", place.text);
	return 0;
}

int files_discard(const struct machine_files *files, struct error *err)
{
	struct machine_files discarded = files_of(id_new("discard-").text);
	if (rename(files->folder, discarded.folder) < 0)
		return errno == ENOENT ? 0 : error_sys(err, "remove %s", files->folder);
	return files_offload(files_remove, &discarded, err);
}

struct step_job {
	files_step *step;
	const struct machine_files *files;
};

static int run_step(void *arg, struct error *err)
{
	const struct step_job *job = arg;
	return job->step(job->files, err);
}

int files_offload(files_step *step, const struct machine_files *files, struct error *err)
{
	return fiber_offload(run_step, &(struct step_job){ step, files }, err);
}

/* Returns a descriptor of a new file. An old one is not reused, as it may be a shared link. */
static int create(const struct machine_files *files, const char *name, mode_t mode,
		  struct error *err)
{
	struct path path = files_path(files, name);
	if (tree_remove(AT_FDCWD, path.text, err) < 0)
		return -1;
	auto_fd int fd = open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || fchmod(fd, mode) < 0)
		return error_sys(err, "create %s", path.text);
	return fd_take(&fd);
}

static int create_sparse(const struct machine_files *files, const char *name, mode_t mode,
			 uint64_t size, struct error *err)
{
	auto_fd int fd = create(files, name, mode, err);
	if (fd < 0)
		return -1;
	if (size && ftruncate(fd, (off_t)size) < 0)
		return error_sys(err, "create %s", FILE_IN(files, name));
	return 0;
}

static int create_empty(const struct machine_files *files, const char *name, struct error *err)
{
	return create_sparse(files, name, 0600, 0, err);
}

/* Every copy of a disk or of memory is made here. */
static int fill_from(int to, const char *path, struct error *err)
{
	auto_fd int from = open(path, O_RDONLY | O_CLOEXEC);
	if (from < 0)
		return error_sys(err, "open %s", path);
	return file_clone(from, to, err);
}

static int create_copy(const struct machine_files *files, const char *name, mode_t mode,
		       const char *original, struct error *err)
{
	auto_fd int fd = create(files, name, mode, err);
	if (fd < 0)
		return -1;
	return fill_from(fd, original, err);
}

static int create_folder(const struct machine_files *files, struct error *err)
{
	if (tree_remove(AT_FDCWD, files->folder, err) < 0)
		return -1;
	return folder_ensure(AT_FDCWD, files->folder, 0700, err);
}

static int sync_folder(const struct machine_files *files, struct error *err)
{
	return file_sync(AT_FDCWD, files->folder, err);
}

static int remove_file(const struct machine_files *files, const char *name, struct error *err)
{
	return tree_remove(AT_FDCWD, FILE_IN(files, name), err);
}

static int remove_durably(const struct machine_files *files, const char *const *names,
			  struct error *err)
{
	for (; *names; names++)
		if (remove_file(files, *names, err) < 0)
			return -1;
	return sync_folder(files, err);
}

static int remove_base(const struct machine_files *files, struct error *err)
{
	struct id base;
	if (!folder_find_base(files->folder, &base))
		return 0;
	return remove_file(files, base.text, err);
}

int files_create_blank(const struct machine_files *files, struct error *err)
{
	/* Few blocks are written, because every sandbox copies them. sparse_super2 would save some
	 * more, but the kernel cannot resize such a disk. The features are named so that a newer
	 * e2fsprogs adds none that the guest's kernel lacks. */
	static const char features[] =
		"none,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,meta_bg,"
		"sparse_super,large_file,huge_file,dir_nlink,extra_isize,metadata_csum";
	static const char options[] = "lazy_itable_init=1,lazy_journal_init=1,nodiscard";
	struct path mke2fs;
	if (!program_find("mke2fs", &mke2fs))
		return error_set(err, ERR_PRECONDITION, "mke2fs is missing: install e2fsprogs");
	if (create_folder(files, err) < 0)
		return -1;
	if (create_sparse(files, VM_DISK, 0600, MIB(files->manifest.size.disk_mib), err) < 0)
		return -1;

	struct path disk = files_path(files, VM_DISK);
	scoped(buffer) output = { 0 };
	return subprocess_run(STRINGS(mke2fs.text, "-q", "-F", "-t", "ext4", "-m", "0", "-I", "256",
				      "-O", features, "-E", options, disk.text),
			      &output, err);
}

/* True if in doubt, so that a clone fails rather than come out without the file. */
static bool source_has(const struct machine_files *files, const char *name)
{
	return !file_is_absent(AT_FDCWD, FILE_IN_SOURCE(files, name));
}

static int copy_from_source(const struct machine_files *files, const char *name, mode_t mode,
			    struct error *err)
{
	return create_copy(files, name, mode, FILE_IN_SOURCE(files, name), err);
}

/* A source that is still outside the loop file (loopfs/move.h) cannot be linked to. */
static int link_from_source(const struct machine_files *files, const char *name, struct error *err)
{
	if (link(FILE_IN_SOURCE(files, name), FILE_IN(files, name)) == 0)
		return 0;
	if (errno == EXDEV)
		return copy_from_source(files, name, 0444, err);
	return error_sys(err, "link %s/%s", files->source_folder, name);
}

/* If this fails, the next checksum only takes longer. */
static void share_cache(const struct machine_files *files, const char *name)
{
	struct error ignored;
	if (!source_has(files, name))
		return;
	remove_file(files, name, &ignored);
	link_from_source(files, name, &ignored);
}

int files_share_sums(const struct machine_files *files, struct error *err)
{
	share_cache(files, DISK_SUMS);
	share_cache(files, MEMORY_SUMS);
	return 0;
}

/* Takes over what belongs with the source's memory: its sums, its base and its DNS bindings. */
static int inherit_with_memory(const struct machine_files *files, struct error *err)
{
	share_cache(files, MEMORY_SUMS);
	struct id base;
	struct error ignored; /* without its base, a clone only takes more room in the bucket */
	if (folder_find_base(files->source_folder, &base))
		link_from_source(files, base.text, &ignored);
	if (!source_has(files, DNS_BINDINGS_FILE))
		return 0;
	return copy_from_source(files, DNS_BINDINGS_FILE, 0600, err);
}

static int copy_traffic(const struct machine_files *files, struct error *err)
{
	struct path original = path_of("%s/" TRAFFIC_FILE, files->traffic_folder);
	if (file_is_absent(AT_FDCWD, original.text))
		return 0;
	return create_copy(files, TRAFFIC_FILE, 0600, original.text, err);
}

/* The manifest is copied, not linked, so that damage to one does not reach all related clones. */
int files_clone_disk(const struct machine_files *files, struct error *err)
{
	if (create_folder(files, err) < 0)
		return -1;
	if (copy_from_source(files, MANIFEST_FILE, 0444, err) < 0)
		return -1;
	if (files->traffic_folder && copy_traffic(files, err) < 0)
		return -1;
	share_cache(files, DISK_SUMS);
	return copy_from_source(files, VM_DISK, 0600, err);
}

int files_clone(const struct machine_files *files, struct error *err)
{
	if (files_clone_disk(files, err) < 0)
		return -1;
	if (!source_has(files, VM_STATE))
		return 0;
	if (link_from_source(files, VM_MEMORY, err) < 0)
		return -1;
	if (link_from_source(files, VM_STATE, err) < 0)
		return -1;
	if (source_has(files, CHECKSUMS_FILE) && link_from_source(files, CHECKSUMS_FILE, err) < 0)
		return -1;
	return inherit_with_memory(files, err);
}

/* Every later save builds on this one, so no page of it may have been lost on its way to disk. */
static int check_write_back(const char *path, struct error *err)
{
	auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE) < 0)
		return error_sys(err, "write %s", path);
	return 0;
}

int files_clone_saved(const struct machine_files *files, struct error *err)
{
	if (create_copy(files, VM_MEMORY, 0444, FILE_IN_SOURCE(files, VM_NEXT_MEMORY), err) < 0)
		return -1;
	if (check_write_back(FILE_IN_SOURCE(files, VM_NEXT_MEMORY), err) < 0)
		return -1;
	if (create_copy(files, VM_STATE, 0444, FILE_IN_SOURCE(files, VM_NEXT_STATE), err) < 0)
		return -1;
	return inherit_with_memory(files, err);
}

int files_require_identity(const struct machine_files *files, struct error *err)
{
	if (!files_have(files, VM_STATE))
		return 0;
	return create_empty(files, NEEDS_IDENTITY, err);
}

int files_confirm_identity(const struct machine_files *files, struct error *err)
{
	return remove_file(files, NEEDS_IDENTITY, err);
}

int files_sync(const struct machine_files *files, struct error *err)
{
	if (file_sync(AT_FDCWD, FILE_IN(files, VM_DISK), err) < 0)
		return -1;
	if (file_sync(AT_FDCWD, FILE_IN(files, MANIFEST_FILE), err) < 0)
		return -1;
	if (sync_folder(files, err) < 0)
		return -1;
	return file_sync(AT_FDCWD, MACHINES, err);
}

int files_seal(const struct machine_files *files, struct error *err)
{
	static const struct summed_file all[] = {
		{ MANIFEST_FILE, MANIFEST_FILE },
		{ VM_DISK, VM_DISK },
		{ VM_MEMORY, VM_MEMORY },
		{ VM_STATE, VM_STATE },
	};
	const size_t without_memory = 2;
	size_t count = files_have(files, VM_STATE) ? COUNT(all) : without_memory;
	return checksums_write(files->folder, all, count, err);
}

int files_verify(const struct machine_files *files, struct error *err)
{
	return checksums_verify(files->folder, err);
}

/* The folder of a machine that is still outside the loop file is a link to there. */
static int remove_link_target(const struct machine_files *files, struct error *err)
{
	struct path target = { 0 };
	if (readlink(files->folder, target.text, sizeof(target.text) - 1) < 0)
		return 0;
	if (!text_after(target.text, OUTSIDE_MACHINES_FROM_INSIDE))
		return 0;
	return tree_remove(AT_FDCWD, path_of(MACHINES "/%s", target.text).text, err);
}

int files_remove(const struct machine_files *files, struct error *err)
{
	/* The mark goes first, so that half of a folder is never taken to equal its archive. */
	unlink(FILE_IN(files, ARCHIVE_MARK));
	if (remove_link_target(files, err) < 0)
		return -1;
	if (tree_remove(AT_FDCWD, files->folder, err) < 0)
		return -1;
	return file_sync(AT_FDCWD, MACHINES, err);
}

static int write_manifest(const struct machine_files *files, struct error *err)
{
	auto_fd int folder = open(files->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "open %s", files->folder);
	scoped(buffer) text = { 0 };
	manifest_write(&files->manifest, &text);
	return file_replace(folder, MANIFEST_FILE, buffer_bytes(&text), 0444, err);
}

static int extend_disk(const struct machine_files *files, struct error *err)
{
	off_t size = (off_t)MIB(files->manifest.size.disk_mib);
	struct stat status;
	auto_fd int disk = open(FILE_IN(files, VM_DISK), O_RDWR | O_CLOEXEC);
	if (disk < 0 || fstat(disk, &status) < 0)
		return error_sys(err, "open %s", FILE_IN(files, VM_DISK));
	if (status.st_size >= size)
		return 0;
	if (ftruncate(disk, size) < 0 || fsync(disk) < 0)
		return error_sys(err, "extend the disk");
	return 0;
}

/* The manifest comes first, because a VMM may write only as far as that says the disk goes. */
int files_take_size(const struct machine_files *files, struct error *err)
{
	if (write_manifest(files, err) < 0)
		return -1;
	return extend_disk(files, err);
}

int files_prepare_boot(const struct machine_files *files, struct error *err)
{
	if (files_take_size(files, err) < 0)
		return -1;
	if (remove_base(files, err) < 0)
		return -1;
	uint64_t size = MIB(manifest_memory_span_mib(&files->manifest));
	return create_sparse(files, VM_MEMORY, 0444, size, err);
}

int files_prepare_launch(const struct machine_files *files, struct error *err)
{
	if (remove_file(files, SAVE_TRIED, err) < 0)
		return -1;
	if (create_empty(files, VM_NEXT_MEMORY, err) < 0)
		return -1;
	if (create_empty(files, VM_NEXT_STATE, err) < 0)
		return -1;
	const struct platform *platform = &files->manifest.platform;
	if (!platform->driver->wants_own_copy)
		return 0;
	return create_copy(files, VM_OWN_PROGRAM, 0555, platform_program(platform).text, err);
}

static bool next_memory_is_whole(const struct machine_files *files)
{
	struct stat status;
	if (stat(FILE_IN(files, VM_NEXT_MEMORY), &status) < 0)
		return false;
	return (uint64_t)status.st_size == MIB(manifest_memory_span_mib(&files->manifest));
}

bool files_hold_last_save(const struct machine_files *files)
{
	return files_lack(files, SAVE_TRIED) && next_memory_is_whole(files);
}

int files_prepare_save(const struct machine_files *files, struct error *err)
{
	bool holds_last_save = files_hold_last_save(files);
	auto_fd int next = open(FILE_IN(files, VM_NEXT_MEMORY), O_RDWR | O_CLOEXEC);
	if (next < 0)
		return error_sys(err, "open " VM_NEXT_MEMORY);
	if (create_empty(files, SAVE_TRIED, err) < 0)
		return -1;
	if (holds_last_save)
		return 0;
	if (files_abandon_save(files, err) < 0)
		return -1;
	return fill_from(next, FILE_IN(files, VM_MEMORY), err);
}

int files_finish_save(const struct machine_files *files, struct error *err)
{
	if (!next_memory_is_whole(files))
		return error_set(err, ERR_INTERNAL, "the saved memory has the wrong size");
	return remove_file(files, SAVE_TRIED, err);
}

/* The mark comes first: a VMM that saves only changes must learn that it has to save everything. */
int files_abandon_save(const struct machine_files *files, struct error *err)
{
	if (!files_have(files, SAVE_TRIED) && create_empty(files, SAVE_TRIED, err) < 0)
		return -1;
	if (truncate(FILE_IN(files, VM_NEXT_MEMORY), 0) < 0)
		return error_sys(err, "empty " VM_NEXT_MEMORY);
	return 0;
}

static int link_state(const struct machine_files *files, struct error *err)
{
	if (link(FILE_IN(files, VM_NEXT_STATE), FILE_IN(files, VM_STATE)) < 0)
		return error_sys(err, "commit the snapshot");
	if (sync_folder(files, err) < 0) {
		unlink(FILE_IN(files, VM_STATE));
		return -1;
	}
	return 0;
}

int files_commit_save(const struct machine_files *files, struct error *err)
{
	static const struct summed_file all[] = {
		{ MANIFEST_FILE, MANIFEST_FILE },
		{ VM_DISK, VM_DISK },
		{ VM_MEMORY, VM_NEXT_MEMORY },
		{ VM_STATE, VM_NEXT_STATE },
	};
	if (checksums_write(files->folder, all, COUNT(all), err) < 0)
		return -1;
	return files_offload(link_state, files, err);
}

/* A launch leaves an empty next.memory. Any other is the saved memory, and must not be removed. */
int files_settle_save(const struct machine_files *files, struct error *err)
{
	struct stat next = { 0 };
	if (stat(FILE_IN(files, VM_NEXT_MEMORY), &next) < 0 && errno != ENOENT)
		return error_sys(err, "settle the snapshot");
	if (next.st_size && rename(FILE_IN(files, VM_NEXT_MEMORY), FILE_IN(files, VM_MEMORY)) < 0)
		return error_sys(err, "settle the snapshot");
	if (chmod(FILE_IN(files, VM_MEMORY), 0444) < 0 || chmod(FILE_IN(files, VM_STATE), 0444) < 0)
		return error_sys(err, "settle the snapshot");
	return remove_durably(files, STRINGS(OF_ONE_RUN), err);
}

int files_spend_snapshot(const struct machine_files *files, struct error *err)
{
	return remove_durably(files, STRINGS(VM_STATE), err);
}

int files_drop_memory(const struct machine_files *files, struct error *err)
{
	if (files_spend_snapshot(files, err) < 0)
		return -1;
	if (remove_base(files, err) < 0)
		return -1;
	const char *const *names = STRINGS(VM_MEMORY, MEMORY_SUMS, CHECKSUMS_FILE,
					   DNS_BINDINGS_FILE, NEEDS_IDENTITY, OF_ONE_RUN);
	return remove_durably(files, names, err);
}
