#include "cli/repo/fetch.h"

#include <stdio.h>

#include "archive/tar.h"
#include "base/alloc.h"
#include "cli/repo/temp_folder.h"

#define LARGE_FILES_MAX 100000

struct download {
	int fd;
	uint64_t *bytes_left;
};

static int store_piece(void *context, struct bytes piece, struct error *err)
{
	struct download *download = context;
	if (piece.len > *download->bytes_left)
		return error_set(err, ERR_TOO_LARGE,
				 "the sandbox sends more than --max-size allows");
	*download->bytes_left -= piece.len;
	if (fd_write_all(download->fd, piece) < 0)
		return error_sys(err, "store the sandbox's commits");
	return 0;
}

/* Runs a verb that packs what the user lacks, and returns a file of its output. */
static int download(const struct fetch *fetch, const char *verb, const struct temp_folder *folder,
		    struct error *err)
{
	struct oid sent;
	if (git_commit_of(&fetch->into->git, fetch->from->sent.hex, &sent, err) < 0)
		return -1;
	auto_fd int file = temp_folder_new_file(folder, err);
	if (file < 0)
		return -1;
	const char *const *args = STRINGS(verb, fetch->from->path, fetch->from->work.hex, sent.hex,
					  fetch->previous.hex);
	struct byte_sink sink = { store_piece, &(struct download){ file, fetch->bytes_left } };
	if (workspace_call(fetch->workspace, args, NULL, &sink, err) < 0)
		return -1;
	if (lseek(file, 0, SEEK_SET) < 0)
		return error_sys(err, "read the sandbox's commits");
	return fd_take(&file);
}

/* Succeeds if `work` is a commit, and everything that it refers to is there. */
static int check_is_whole(const struct git *git, const struct oid *work, struct error *err)
{
	struct oid commit;
	if (git_commit_of(git, work->hex, &commit, err) < 0)
		return -1;
	if (!text_equal(commit.hex, work->hex))
		return error_set(err, ERR_UPSTREAM,
				 "the sandbox has not sent the commit that it named");
	return git_do(git, STRINGS("rev-list", "--objects", "--quiet", work->hex, "--not", "--all"),
		      err);
}

/* git finds a pack by its .idx, so that is moved last. */
static int move_pack(const char *from, const char *to, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, from, &names, err) < 0 ||
	    folder_ensure(AT_FDCWD, to, 0777, err) < 0)
		return -1;
	strings_sort(&names);
	for (size_t i = names.count; i-- > 0;) {
		const char *name = names.items[i];
		struct path target = path_of("%s/%s", to, name);
		if (file_exists(AT_FDCWD, target.text))
			continue;
		if (rename(path_of("%s/%s", from, name).text, target.text) < 0)
			return error_sys(err, "%s", target.text);
	}
	return 0;
}

/* git-lfs names an object by what it holds, so the guest cannot choose a name or replace one. */
static int store_large_file(const struct fetch *fetch, const struct byte_source *contents,
			    const struct temp_folder *folder, struct error *err)
{
	auto_fd int file = temp_folder_new_file(folder, err);
	if (file < 0 || flow_to_file(contents, file, err) < 0)
		return -1;
	if (lseek(file, 0, SEEK_SET) < 0)
		return error_sys(err, "read a large file");
	/* With the hooks' path at /dev/null, git-lfs cannot install its own. */
	return git_on_files(&fetch->into->git, STRINGS("lfs", "clean"), file, -1, err);
}

static int fetch_large_files(const struct fetch *fetch, const struct temp_folder *folder,
			     struct error *err)
{
	auto_fd int archive = download(fetch, "pack-lfs", folder, err);
	if (archive < 0)
		return -1;
	char first;
	if (pread(archive, &first, 1, 0) == 0)
		return 0;
	auto_free struct fd_source *state = xrealloc(NULL, sizeof(*state));
	state->fd = archive;
	struct tar_reader reader = { source_of_fd(state) };
	scoped(tar_entry) entry = { 0 };
	for (int count = 0; count <= LARGE_FILES_MAX; count++) {
		enum tar_result found = tar_next(&reader, &entry, err);
		if (found != TAR_ENTRY)
			return found == TAR_END ? 0 : -1;
		struct byte_source contents = tar_contents(&reader);
		if (store_large_file(fetch, &contents, folder, err) < 0)
			return error_wrap(err, "store the sandbox's LFS files");
	}
	return error_set(err, ERR_TOO_LARGE, "the sandbox sends too many LFS files");
}

int fetch_work(const struct fetch *fetch, struct error *err)
{
	const struct checkout *checkout = fetch->into;
	const struct oid *work = &fetch->from->work;
	if (text_equal(work->hex, fetch->previous.hex))
		return 0;

	/* `git gc` removes folders with this prefix that a killed process has left. */
	scoped(temp_folder) quarantine = { 0 };
	if (temp_folder_make(&quarantine, checkout->objects, "tmp_objdir-airlock-", err) < 0)
		return -1;
	auto_free char *packs = xformat("%s/pack", quarantine.path);
	if (folder_ensure(AT_FDCWD, packs, 0700, err) < 0)
		return -1;
	auto_fd int pack = download(fetch, "pack", &quarantine, err);
	if (pack < 0)
		return -1;

	const struct git git = { checkout->top, NULL, quarantine.path, checkout->objects, true };
	const char *const *check = STRINGS("index-pack", "--stdin", "--strict", "--fix-thin");
	if (git_on_files(&git, check, pack, -1, err) < 0 || check_is_whole(&git, work, err) < 0)
		return error_wrap(err, "the sandbox's commits are refused");
	if (fetch->from->uses_lfs && fetch_large_files(fetch, &quarantine, err) < 0)
		return -1;
	return move_pack(packs, path_of("%s/pack", checkout->objects).text, err);
}
