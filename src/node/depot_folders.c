/* The parcels of machines and of snapshots, which are folders of one kind. */
#include <stdio.h>

#include "node/checksums.h"
#include "node/depot_private.h"
#include "node/local_private.h"

#define PARCEL_PREFIX "par_"

static int check_id(const char *id, const char *prefix, struct error *err)
{
	return id_valid(id, prefix)
		       ? 0
		       : error_set(err, ERR_INVALID, "it is not an id like %s...", prefix);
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
static int add_files(struct parcel *parcel, const struct machine_files *files, bool is_snapshot,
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
		{ EVIDENCE_FILE, has_memory, true },
		{ STRANGER, has_memory, true },
		{ VM_STATE, has_memory },
		{ VM_MEMORY, has_memory },
	};
	FOREACH(file, carried)
		if (file->is_wanted && (!file->is_optional || !files_lack(files, file->name)) &&
		    parcel_add_file(parcel, AT_FDCWD, files_path(files, file->name).text,
				    file->name, err) < 0)
			return -1;
	struct id base;
	if (!has_memory || !shared_choose_base(files, &base))
		return 0;
	return parcel_add_base(parcel, AT_FDCWD, files_path(files, base.text).text, base.text, err);
}

/* What it needs goes up first, and is renewed last: no upload may outlast the sweep's patience. */
static int put_folder(struct depot *depot, const char *name, struct machine_files *files,
		      bool is_snapshot, struct error *err)
{
	scoped(parcel) parcel = parcel_named(name);
	if (manifest_load(files->folder, &files->manifest, err) < 0)
		return err->number == ENOENT
			       ? error_set(err, ERR_PRECONDITION, "it is not on this node")
			       : -1;
	list_pinned(files, &parcel.needs);
	if (add_files(&parcel, files, is_snapshot, err) < 0 ||
	    shared_put_all(depot, &parcel.needs, files->folder, false, err) < 0 ||
	    parcel_put(depot->parcels, &parcel, err) < 0)
		return -1;
	return shared_put_all(depot, &parcel.needs, files->folder, true, err);
}

static int get_pinned(struct depot *depot, struct machine_files *files, struct error *err)
{
	scoped(strings) digests = { 0 };
	if (manifest_load(files->folder, &files->manifest, err) < 0)
		return -1;
	list_pinned(files, &digests);
	for (size_t i = 0; i < digests.count; i++) {
		bool is_image = text_equal(digests.items[i], files->manifest.image.hex);
		if (shared_get_artifact(depot, digests.items[i], is_image, err) < 0)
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

static int get_folder(struct depot *depot, const char *name, struct landing *landing,
		      struct error *err)
{
	scoped(parcel) parcel = parcel_named(name);
	if (parcel_read_index(depot->parcels, &parcel, err) < 0 || landing_open(landing, err) < 0)
		return -1;
	for (size_t i = 0; i < parcel.file_count; i++)
		if (parcel.files[i].base[0] &&
		    shared_get_base(depot, parcel.files[i].base, landing->files.folder, err) < 0)
			return -1;
	if (landing_fill(landing, depot, &parcel, err) < 0 || verify(landing, err) < 0)
		return -1;
	return get_pinned(depot, &landing->files, err);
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

bool depot_has_snapshot(const char *id)
{
	struct machine_files files = snapshot_files(id);
	return id_valid(id, SNAPSHOT_PREFIX) && files_have(&files, MANIFEST_FILE);
}

static int put_snapshot(struct depot *depot, const char *id, struct error *err)
{
	struct machine_files files = snapshot_files(id);
	scoped(turn) turn = { depot };
	scoped(parcel) stored = parcel_named(id);
	if (check_id(id, SNAPSHOT_PREFIX, err) < 0 || turn_take(&turn, id, err) < 0)
		return -1;
	int is_whole = parcel_renew(depot->parcels, &stored, err);
	if (is_whole < 0)
		return -1;
	return is_whole ? shared_put_all(depot, &stored.needs, files.folder, true, err)
			: put_folder(depot, id, &files, true, err);
}

int depot_put_snapshot(struct depot *depot, const char *id, struct error *err)
{
	return put_snapshot(depot, id, err) < 0 ? error_wrap(err, "put %s in the bucket", id) : 0;
}

static int get_snapshot(struct depot *depot, const char *id, struct error *err)
{
	struct machine_files files = snapshot_files(id);
	scoped(turn) turn = { depot };
	if (!depot_has_snapshot(id) &&
	    (check_id(id, SNAPSHOT_PREFIX, err) < 0 || turn_take(&turn, id, err) < 0))
		return -1;
	if (depot_has_snapshot(id))
		return get_pinned(depot, &files, err);
	scoped(landing) landing = landing_new();
	if (get_folder(depot, id, &landing, err) < 0)
		return -1;
	return fiber_offload(
		place, &(struct placing){ landing.files.folder, files.folder, SNAPSHOTS }, err);
}

int depot_get_snapshot(struct depot *depot, const char *id, struct error *err)
{
	return get_snapshot(depot, id, err) < 0 ? error_wrap(err, "get %s from the bucket", id) : 0;
}

struct marking {
	const char *folder, *parcel;
};

static int mark(void *arg, struct error *err)
{
	const struct marking *job = arg;
	auto_fd int dir = open(job->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return dir < 0 ? error_sys(err, "open %s", job->folder)
		       : file_replace(dir, PARCEL_MARK, bytes_of_text(job->parcel), 0600, err);
}

static bool is_marked(const struct machine_files *files, const char *parcel)
{
	scoped(buffer) text = { 0 };
	return file_read(AT_FDCWD, files_path(files, PARCEL_MARK).text, &text,
			 &(struct error){ 0 }) == 0 &&
	       text_equal(buffer_text(&text), parcel);
}

/* A suspend that was cut short after its commit has left the memory under its passing name. */
static int settle(void *arg, struct error *err)
{
	struct machine_files *files = arg;
	if (!files_have(files, VM_STATE) || !files_have(files, VM_NEXT_MEMORY))
		return 0;
	return manifest_load(files->folder, &files->manifest, err) < 0
		       ? -1
		       : files_settle_save(files, err);
}

int depot_put_machine(struct depot *depot, const char *sandbox_id, struct id *parcel,
		      struct error *err)
{
	struct machine_files files = files_of(sandbox_id);
	struct id name = id_new(PARCEL_PREFIX);
	scoped(turn) turn = { depot };
	if (check_id(sandbox_id, SANDBOX_PREFIX, err) < 0 ||
	    turn_take(&turn, sandbox_id, err) < 0 || fiber_offload(settle, &files, err) < 0 ||
	    put_folder(depot, name.text, &files, false, err) < 0 ||
	    fiber_offload(mark, &(struct marking){ files.folder, name.text }, err) < 0)
		return error_wrap(err, "put %s in the bucket", sandbox_id);
	*parcel = name;
	return 0;
}

static int get_machine(struct depot *depot, const char *id, const char *parcel, struct error *err)
{
	struct machine_files files = files_of(id);
	scoped(turn) turn = { depot };
	if (check_id(id, SANDBOX_PREFIX, err) < 0 || check_id(parcel, PARCEL_PREFIX, err) < 0 ||
	    turn_take(&turn, id, err) < 0)
		return -1;
	if (is_marked(&files, parcel) && files_check(&files, err) == 0)
		return get_pinned(depot, &files, err);
	scoped(landing) landing = landing_new();
	const char *draft = landing.files.folder;
	if (get_folder(depot, parcel, &landing, err) < 0 ||
	    fiber_offload(mark, &(struct marking){ draft, parcel }, err) < 0)
		return -1;
	return fiber_offload(place, &(struct placing){ draft, files.folder, MACHINES }, err);
}

int depot_get_machine(struct depot *depot, const char *sandbox_id, const char *parcel,
		      struct error *err)
{
	return get_machine(depot, sandbox_id, parcel, err) < 0
		       ? error_wrap(err, "get %s from the bucket", sandbox_id)
		       : 0;
}
