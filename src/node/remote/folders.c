/* The archives of machines and of snapshots, which are folders of one kind. */
#include <stdio.h>

#include "node/local/local_private.h"
#include "node/remote/remote_private.h"
#include "node/storage/checksums.h"

#define ARCHIVE_PREFIX "par_"

static int check_id(const char *id, const char *prefix, struct error *err)
{
	if (!id_valid(id, prefix))
		return error_set(err, ERR_INVALID, "it is not an id like %s...", prefix);
	return 0;
}

/* A boot takes the platform of the node that it happens on. */
static void list_pinned(const struct machine_files *files, struct strings *digests)
{
	if (!files_lack(files, VM_STATE))
		manifest_list_artifacts(&files->manifest, digests);
	else
		strings_add(digests, "%s", files->manifest.image.hex);
}

/* A machine that has run since its last save has memory and checksums that no longer count. */
static int add_files(struct archive *archive, const struct machine_files *files, bool is_snapshot,
		     struct error *err)
{
	bool has_memory = !files_lack(files, VM_STATE);
	const struct {
		const char *name;
		bool is_wanted, is_optional;
	} carried[] = {
		{ MANIFEST_FILE, true },
		{ VM_DISK, true },
		{ CHECKSUMS_FILE, has_memory || is_snapshot },
		{ DNS_BINDINGS_FILE, has_memory, true },
		{ NEEDS_IDENTITY, has_memory, true },
		{ VM_STATE, has_memory },
		{ VM_MEMORY, has_memory },
	};
	FOREACH(file, carried)
		if (file->is_wanted && (!file->is_optional || !files_lack(files, file->name)) &&
		    archive_add_file(archive, AT_FDCWD, files_path(files, file->name).text,
				     file->name, err) < 0)
			return -1;
	struct id base;
	if (!has_memory || !shared_choose_base(files, &base))
		return 0;
	return archive_add_base(archive, AT_FDCWD, files_path(files, base.text).text, base.text,
				err);
}

/* What it needs goes up first, and is renewed last: no upload may outlast the sweep's patience. */
static int put_folder(struct remote_store *remote_store, const char *name,
		      struct machine_files *files, bool is_snapshot, struct error *err)
{
	scoped(archive) archive = archive_named(name);
	if (manifest_load(files->folder, &files->manifest, err) < 0) {
		if (err->errnum == ENOENT)
			return error_set(err, ERR_PRECONDITION, "it is not on this node");
		return -1;
	}
	list_pinned(files, &archive.needs);
	if (add_files(&archive, files, is_snapshot, err) < 0 ||
	    shared_put_all(remote_store, &archive.needs, files->folder, false, err) < 0 ||
	    archive_put(remote_store->archives, &archive, err) < 0)
		return -1;
	return shared_put_all(remote_store, &archive.needs, files->folder, true, err);
}

static int get_pinned(struct remote_store *remote_store, struct machine_files *files,
		      struct error *err)
{
	scoped(strings) digests = { 0 };
	if (manifest_load(files->folder, &files->manifest, err) < 0)
		return -1;
	list_pinned(files, &digests);
	for (size_t i = 0; i < digests.count; i++) {
		bool is_image = text_equal(digests.items[i], files->manifest.image.hex);
		if (shared_get_artifact(remote_store, digests.items[i], is_image, err) < 0)
			return -1;
	}
	return 0;
}

/* The pieces have been checked, but not the base that they were laid on. */
static int verify(struct landing *landing, struct error *err)
{
	struct id base;
	if (!folder_find_base(landing->files.folder, &base) ||
	    fiber_offload(files_verify, &landing->files, err) == 0)
		return 0;
	shared_forget_base(base.text);
	return -1;
}

static int get_folder(struct remote_store *remote_store, const char *name, struct landing *landing,
		      struct error *err)
{
	scoped(archive) archive = archive_named(name);
	if (archive_read_index(remote_store->archives, &archive, err) < 0 ||
	    landing_open(landing, err) < 0)
		return -1;
	for (size_t i = 0; i < archive.file_count; i++)
		if (archive.files[i].base[0] && shared_get_base(remote_store, archive.files[i].base,
								landing->files.folder, err) < 0)
			return -1;
	if (landing_fill(landing, remote_store, &archive, err) < 0 || verify(landing, err) < 0)
		return -1;
	return get_pinned(remote_store, &landing->files, err);
}

struct placing {
	const char *from, *to, *parent;
};

/* An old folder stays whole until the new one takes its place, and then goes with the landing. */
static int place(void *arg, struct error *err)
{
	const struct placing *job = arg;
	if (renameat2(AT_FDCWD, job->from, AT_FDCWD, job->to,
		      file_exists(AT_FDCWD, job->to) ? RENAME_EXCHANGE : 0) < 0)
		return error_sys(err, "store %s", job->to);
	return file_sync(AT_FDCWD, job->parent, err);
}

bool remote_store_has_snapshot(const char *id)
{
	struct machine_files files = snapshot_files(id);
	return id_valid(id, SNAPSHOT_PREFIX) && files_have(&files, MANIFEST_FILE);
}

static int put_snapshot(struct remote_store *remote_store, const char *id, struct error *err)
{
	struct machine_files files = snapshot_files(id);
	scoped(turn) turn = { remote_store };
	scoped(archive) stored = archive_named(id);
	if (check_id(id, SNAPSHOT_PREFIX, err) < 0 || turn_take(&turn, id, err) < 0)
		return -1;
	int is_whole = archive_renew(remote_store->archives, &stored, err);
	if (is_whole < 0)
		return -1;
	if (is_whole)
		return shared_put_all(remote_store, &stored.needs, files.folder, true, err);
	return put_folder(remote_store, id, &files, true, err);
}

int remote_store_put_snapshot(struct remote_store *remote_store, const char *id, struct error *err)
{
	if (put_snapshot(remote_store, id, err) < 0)
		return error_wrap(err, "put %s in the bucket", id);
	return 0;
}

static int get_snapshot(struct remote_store *remote_store, const char *id, struct error *err)
{
	struct machine_files files = snapshot_files(id);
	scoped(turn) turn = { remote_store };
	if (!remote_store_has_snapshot(id) &&
	    (check_id(id, SNAPSHOT_PREFIX, err) < 0 || turn_take(&turn, id, err) < 0))
		return -1;
	if (remote_store_has_snapshot(id))
		return get_pinned(remote_store, &files, err);
	scoped(landing) landing = landing_new();
	if (get_folder(remote_store, id, &landing, err) < 0)
		return -1;
	return fiber_offload(
		place, &(struct placing){ landing.files.folder, files.folder, SNAPSHOTS }, err);
}

int remote_store_get_snapshot(struct remote_store *remote_store, const char *id, struct error *err)
{
	if (get_snapshot(remote_store, id, err) < 0)
		return error_wrap(err, "get %s from the bucket", id);
	return 0;
}

struct marking {
	const char *folder, *archive;
};

static int mark(void *arg, struct error *err)
{
	const struct marking *job = arg;
	auto_fd int dir = open(job->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return error_sys(err, "open %s", job->folder);
	return file_replace(dir, ARCHIVE_MARK, bytes_of_text(job->archive), 0600, err);
}

static bool is_marked(const struct machine_files *files, const char *archive)
{
	scoped(buffer) text = { 0 };
	return file_read(AT_FDCWD, files_path(files, ARCHIVE_MARK).text, &text,
			 &(struct error){ 0 }) == 0 &&
	       text_equal(buffer_text(&text), archive);
}

/* A suspend that was cut short after its commit has left the memory under its passing name. */
static int settle(void *arg, struct error *err)
{
	struct machine_files *files = arg;
	if (!files_have(files, VM_STATE) || !files_have(files, VM_NEXT_MEMORY))
		return 0;
	if (manifest_load(files->folder, &files->manifest, err) < 0)
		return -1;
	return files_settle_save(files, err);
}

int remote_store_put_machine(struct remote_store *remote_store, const char *sandbox_id,
			     struct id *archive, struct error *err)
{
	struct machine_files files = files_of(sandbox_id);
	struct id name = id_new(ARCHIVE_PREFIX);
	scoped(turn) turn = { remote_store };
	if (check_id(sandbox_id, SANDBOX_PREFIX, err) < 0 ||
	    turn_take(&turn, sandbox_id, err) < 0 || fiber_offload(settle, &files, err) < 0 ||
	    put_folder(remote_store, name.text, &files, false, err) < 0 ||
	    fiber_offload(mark, &(struct marking){ files.folder, name.text }, err) < 0)
		return error_wrap(err, "put %s in the bucket", sandbox_id);
	*archive = name;
	return 0;
}

static int get_machine(struct remote_store *remote_store, const char *id, const char *archive,
		       struct error *err)
{
	struct machine_files files = files_of(id);
	scoped(turn) turn = { remote_store };
	if (check_id(id, SANDBOX_PREFIX, err) < 0 || check_id(archive, ARCHIVE_PREFIX, err) < 0 ||
	    turn_take(&turn, id, err) < 0)
		return -1;
	if (is_marked(&files, archive) && files_check(&files, err) == 0)
		return get_pinned(remote_store, &files, err);
	scoped(landing) landing = landing_new();
	const char *draft = landing.files.folder;
	if (get_folder(remote_store, archive, &landing, err) < 0 ||
	    fiber_offload(mark, &(struct marking){ draft, archive }, err) < 0)
		return -1;
	return fiber_offload(place, &(struct placing){ draft, files.folder, MACHINES }, err);
}

int remote_store_get_machine(struct remote_store *remote_store, const char *sandbox_id,
			     const char *archive, struct error *err)
{
	if (get_machine(remote_store, sandbox_id, archive, err) < 0)
		return error_wrap(err, "get %s from the bucket", sandbox_id);
	return 0;
}
