#include "node/remote/folders.h"

#include <errno.h>

#include "base/fiber.h"
#include "base/log.h"
#include "node/remote/bases.h"
#include "node/remote/chains.h"
#include "node/remote/references.h"
#include "node/remote/shared.h"
#include "node/remote/unchanged.h"
#include "node/storage/checksums.h"
#include "node/storage/snapshot_files.h"

static int check_id(const char *id, const char *prefix, struct error *err)
{
	if (!id_valid(id, prefix))
		return error_set(err, ERR_INVALID, "it is not an id like %s...", prefix);
	return 0;
}

/* Saved memory needs its whole platform. A boot takes that of the node where it happens. */
static void list_needed(const struct machine_files *files, struct strings *digests)
{
	if (files_lack(files, VM_STATE))
		strings_add(digests, "%s", files->manifest.image.hex);
	else
		manifest_list_artifacts(&files->manifest, digests);
}

static int add_files(struct archive *archive, const struct machine_files *files, bool is_snapshot,
		     struct error *err)
{
	/* A machine that has run since its last save has memory and checksums that no longer count.
	 */
	bool has_memory = !files_lack(files, VM_STATE);
	const struct {
		const char *name;
		bool is_wanted, is_optional;
	} contents[] = {
		{ MANIFEST_FILE, true },
		{ VM_DISK, true },
		{ CHECKSUMS_FILE, has_memory || is_snapshot },
		{ DNS_BINDINGS_FILE, has_memory, .is_optional = true },
		{ NEEDS_IDENTITY, has_memory, .is_optional = true },
		{ INPUTS_FILE, true, .is_optional = true },
		{ TRAFFIC_FILE, true, .is_optional = true },
		{ VM_STATE, has_memory },
		{ VM_MEMORY, has_memory },
	};
	FOREACH(file, contents) {
		if (!file->is_wanted || (file->is_optional && files_lack(files, file->name)))
			continue;
		struct path path = files_path(files, file->name);
		if (archive_add_file(archive, AT_FDCWD, path.text, file->name, err) < 0)
			return -1;
	}
	return 0;
}

static int base_memory_on_template(struct archive *archive, const struct machine_files *files,
				   struct error *err)
{
	struct archive_file *memory = archive_find_file(archive, VM_MEMORY);
	struct id base;
	if (!memory || memory->base[0] || !base_choose(files, &base))
		return 0;
	return archive_set_base(archive, memory, files_path(files, base.text).text, base.text, err);
}

/* What the parent needs stays with it, so only the rest is renewed. */
static int renew_needs(struct transfers *transfers, const struct archive *archive,
		       const struct archive *parent, const char *folder, struct error *err)
{
	scoped(strings) names = { 0 };
	for (size_t i = 0; i < archive->needs.count; i++) {
		const char *name = archive->needs.items[i];
		if (!archive->ancestors.count || !strings_contain(&parent->needs, name))
			strings_add(&names, "%s", name);
	}
	return shared_put_all(transfers, &names, folder, IF_STORED_RENEW, err);
}

static int put_folder(struct transfers *transfers, const char *name, const char *parent_name,
		      struct machine_files *files, struct error *err)
{
	if (manifest_load(files->folder, &files->manifest, err) < 0) {
		if (err->errnum == ENOENT)
			return error_set(err, ERR_PRECONDITION, "it is not on this node");
		return -1;
	}
	scoped(archive) archive = archive_named(name), parent = { 0 };
	list_needed(files, &archive.needs);
	if (add_files(&archive, files, id_valid(name, SNAPSHOT_PREFIX), err) < 0)
		return -1;
	if (chain_extend(transfers, &archive, parent_name, &parent, err) < 0)
		return -1;
	if (base_memory_on_template(&archive, files, err) < 0)
		return -1;
	archive_find_unchanged(&archive);

	/* What the folder needs goes up first. It is renewed last, because the folder's own upload
	 * may take longer than a sweep spares what nothing needs yet. */
	if (shared_put_all(transfers, &archive.needs, files->folder, IF_STORED_LEAVE, err) < 0)
		return -1;
	if (archive_put(transfers->archives, &archive, err) < 0)
		return -1;
	return renew_needs(transfers, &archive, &parent, files->folder, err);
}

/* Without its reference, a sandbox's next archive is only larger. */
static void try_to_keep_reference(struct transfers *transfers, const char *archive,
				  const char *sandbox_id, const struct machine_files *files)
{
	struct error err;
	transfers_note_use(transfers, archive);
	if (reference_keep(archive, sandbox_id, files, false, &err) < 0)
		log_warning("%s: %s", sandbox_id, err.text);
}

static int get_artifacts(struct transfers *transfers, struct machine_files *files,
			 struct error *err)
{
	if (manifest_load(files->folder, &files->manifest, err) < 0)
		return -1;
	scoped(strings) digests = { 0 };
	list_needed(files, &digests);
	for (size_t i = 0; i < digests.count; i++) {
		bool is_image = text_equal(digests.items[i], files->manifest.image.hex);
		if (shared_get_artifact(transfers, digests.items[i], is_image, err) < 0)
			return -1;
	}
	return 0;
}

/* A download checks the pieces that it gets, but not the base that it lays them on. */
static int verify_if_based(const struct machine_files *files, bool is_on_reference,
			   struct error *err)
{
	struct id base;
	bool has_base = folder_find_base(files->folder, &base);
	if (!has_base && !(is_on_reference && files_have(files, CHECKSUMS_FILE)))
		return 0;
	if (files_verify(files, err) == 0)
		return 0;
	if (has_base)
		base_forget(base.text);
	return -1;
}

static int try_to_get(struct bucket_download *download, bool may_reuse, struct id *reused,
		      struct error *err)
{
	if (bucket_download_begin(download, err) < 0)
		return -1;
	if (chain_download(download, may_reuse, reused, err) < 0)
		return -1;
	return verify_if_based(&download->files, reused->text[0], err);
}

/* A reference may be damaged, or be dropped meanwhile. Then all comes from the bucket. */
static int get_without_reference(struct bucket_download *download, const char *reused,
				 struct error *err)
{
	log_warning("%s: %s; it is downloaded whole", download->archive.name, err->text);
	struct bucket_download fresh =
		bucket_download_of(download->transfers, download->archive.name);
	bucket_download_clear(download);
	*download = fresh;
	if (reference_drop(reused, err) < 0)
		return -1;
	return try_to_get(download, false, &(struct id){ "" }, err);
}

static int get_folder(struct bucket_download *download, struct error *err)
{
	struct id reused = { "" };
	if (try_to_get(download, true, &reused, err) < 0) {
		if (!reused.text[0] || err->kind == ERR_UNAVAILABLE || err->kind == ERR_CAPACITY)
			return -1;
		if (get_without_reference(download, reused.text, err) < 0)
			return -1;
	}
	return get_artifacts(download->transfers, &download->files, err);
}

struct move_job {
	const char *from, *to, *parent;
};

static int move_folder(void *arg, struct error *err)
{
	const struct move_job *job = arg;
	if (folder_swap_in(job->from, job->to) < 0)
		return error_sys(err, "store %s", job->to);
	return file_sync(AT_FDCWD, job->parent, err);
}

/* An old folder stays whole until the new one takes its place, and then goes with the download. */
static int put_in_place(const struct bucket_download *download, const struct machine_files *files,
			const char *parent, struct error *err)
{
	struct move_job job = { download->files.folder, files->folder, parent };
	return fiber_offload(move_folder, &job, err);
}

bool folders_have_snapshot(const char *id)
{
	if (!id_valid(id, SNAPSHOT_PREFIX))
		return false;
	struct machine_files files = snapshot_files(id);
	return files_have(&files, MANIFEST_FILE);
}

int folders_put_snapshot(struct transfers *transfers, const char *id, const char *parent,
			 struct error *err)
{
	if (check_id(id, SNAPSHOT_PREFIX, err) < 0)
		return -1;
	scoped(transfer_lock) lock = { 0 };
	if (transfer_lock_take(&lock, transfers, id, err) < 0)
		return -1;

	struct machine_files files = snapshot_files(id);
	scoped(archive) stored = archive_named(id);
	int found = archive_renew(transfers->archives, &stored, err);
	if (found < 0)
		return -1;
	if (found)
		return shared_put_all(transfers, &stored.needs, files.folder, IF_STORED_RENEW, err);
	return put_folder(transfers, id, parent, &files, err);
}

int folders_get_snapshot(struct transfers *transfers, const char *id, struct error *err)
{
	if (check_id(id, SNAPSHOT_PREFIX, err) < 0)
		return -1;
	transfers_note_use(transfers, id);
	struct machine_files files = snapshot_files(id);
	if (folders_have_snapshot(id))
		return get_artifacts(transfers, &files, err);
	scoped(transfer_lock) lock = { 0 };
	if (transfer_lock_take(&lock, transfers, id, err) < 0)
		return -1;
	if (folders_have_snapshot(id)) /* another call has downloaded it meanwhile */
		return get_artifacts(transfers, &files, err);

	scoped(bucket_download) download = bucket_download_of(transfers, id);
	if (get_folder(&download, err) < 0)
		return -1;
	return put_in_place(&download, &files, SNAPSHOTS, err);
}

struct mark_job {
	const char *folder, *archive;
};

static int write_mark(void *arg, struct error *err)
{
	const struct mark_job *job = arg;
	auto_fd int dir = open(job->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return error_sys(err, "open %s", job->folder);
	return file_replace(dir, ARCHIVE_MARK, bytes_of_text(job->archive), 0600, err);
}

static int mark_as_equal(const struct machine_files *files, const char *archive, struct error *err)
{
	return fiber_offload(write_mark, &(struct mark_job){ files->folder, archive }, err);
}

static bool is_sound_copy(const struct machine_files *files, const char *archive)
{
	scoped(buffer) mark = { 0 };
	struct error ignored;
	if (file_read(AT_FDCWD, files_path(files, ARCHIVE_MARK).text, &mark, &ignored) < 0)
		return false;
	if (!text_equal(buffer_text(&mark), archive))
		return false;
	return files_check(files, &ignored) == 0;
}

/* A suspend that was cut short after its commit has left the memory in next.memory. */
static int settle_if_needed(const struct machine_files *files, struct error *err)
{
	if (!files_have(files, VM_STATE) || !files_have(files, VM_NEXT_MEMORY))
		return 0;
	return files_settle_save(files, err);
}

int folders_put_machine(struct transfers *transfers, const char *id, const char *parent,
			struct id *archive, struct error *err)
{
	if (check_id(id, SANDBOX_PREFIX, err) < 0)
		return -1;
	scoped(transfer_lock) lock = { 0 };
	if (transfer_lock_take(&lock, transfers, id, err) < 0)
		return -1;

	struct machine_files files = files_of(id);
	struct id name = id_new(ARCHIVE_PREFIX);
	if (files_offload(settle_if_needed, &files, err) < 0)
		return -1;
	if (put_folder(transfers, name.text, parent, &files, err) < 0)
		return -1;
	if (mark_as_equal(&files, name.text, err) < 0)
		return -1;
	transfers_note_use(transfers, id);
	try_to_keep_reference(transfers, name.text, id, &files);
	*archive = name;
	return 0;
}

int folders_get_machine(struct transfers *transfers, const char *id, const char *archive,
			struct error *err)
{
	if (check_id(id, SANDBOX_PREFIX, err) < 0)
		return -1;
	if (check_id(archive, ARCHIVE_PREFIX, err) < 0)
		return -1;
	scoped(transfer_lock) lock = { 0 };
	if (transfer_lock_take(&lock, transfers, id, err) < 0)
		return -1;
	struct machine_files files = files_of(id);
	transfers_note_use(transfers, id);
	if (is_sound_copy(&files, archive)) {
		try_to_keep_reference(transfers, archive, id, &files); /* if it has been dropped */
		return get_artifacts(transfers, &files, err);
	}

	scoped(bucket_download) download = bucket_download_of(transfers, archive);
	if (get_folder(&download, err) < 0)
		return -1;
	if (mark_as_equal(&download.files, archive, err) < 0)
		return -1;
	try_to_keep_reference(transfers, archive, id, &download.files);
	return put_in_place(&download, &files, MACHINES, err);
}

int folders_prefetch(struct transfers *transfers, const char *id, const char *archive,
		     struct error *err)
{
	if (check_id(id, SANDBOX_PREFIX, err) < 0 || check_id(archive, SNAPSHOT_PREFIX, err) < 0)
		return -1;
	scoped(transfer_lock) lock = { 0 };
	if (transfer_lock_take(&lock, transfers, id, err) < 0)
		return -1;
	scoped(bucket_download) download = bucket_download_of(transfers, archive);
	if (get_folder(&download, err) < 0)
		return -1;
	transfers_note_use(transfers, archive);
	return reference_keep(archive, id, &download.files, true, err);
}
