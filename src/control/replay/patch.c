#include "control/replay/patch.h"

#include <sys/stat.h>

#include "base/clock.h"

#define WORK_FOLDER GUEST_MEMORY_FOLDER "/diff"
#define HEADER "diff --git "
#define GIT_TIMEOUT MINUTES(2)
#define GIT_FOUND_DIFFERENCES 1

struct version {
	const char *folder; /* git's usual prefix for it */
	uint32_t mode;
	int64_t size;
	struct buffer text;
};

static void version_clear(struct version *version)
{
	buffer_clear(&version->text);
}

static int put_in_buffer(void *buffer, struct bytes piece, struct error *err)
{
	buffer_add(buffer, piece);
	return 0;
}

static int read_version(struct file_link *link, const char *path, struct version *version,
			struct error *err)
{
	if (!version->mode)
		return 0;
	struct file_info info;
	if (guest_open(link, path, &info, err) < 0)
		return -1;
	return guest_read(link, 0, (uint64_t)version->size,
			  &(struct byte_sink){ put_in_buffer, &version->text }, err);
}

static int write_version(struct file_link *link, const char *part_folder, const char *path,
			 const struct version *version, struct error *err)
{
	if (!version->mode)
		return 0;
	struct bytes rest = buffer_bytes(&version->text);
	const struct byte_source data = source_of_bytes(&rest);
	struct file_info info;
	return guest_write(link, path_of("%s/%s%s", part_folder, version->folder, path).text,
			   MAKE_PARENTS, (int)(version->mode & 0777), &data, &info, err);
}

static bool is_text(const struct version *version)
{
	return strlen(buffer_text(&version->text)) == version->text.len;
}

struct room {
	size_t files;
	uint64_t bytes;
};

static bool room_fits(const struct room *room, uint64_t size)
{
	return room->files && size <= room->bytes;
}

static void room_take(struct room *room, uint64_t size)
{
	room->files--;
	room->bytes -= size;
}

struct copying {
	const struct patch_sources *sources;
	struct file_link work;
	const char *part_folder; /* in the guest; it holds `a` and `b` */
	struct room to_read, in_patch;
	bool is_cut;
};

static void copying_clear(struct copying *copying)
{
	file_link_clear(&copying->work);
}

static int copy_if_text(struct copying *copying, const struct file_difference *file,
			struct error *err)
{
	const struct patch_sources *sources = copying->sources;
	uint64_t size = (uint64_t)greater(file->old_size, file->new_size);
	if (size > PATCH_FILE_BYTES_MAX || !room_fits(&copying->to_read, size) ||
	    !room_fits(&copying->in_patch, size)) {
		copying->is_cut = true;
		return 0;
	}
	room_take(&copying->to_read, size);
	scoped(version) old = { "a", file->old_mode, file->old_size };
	scoped(version) new = { "b", file->new_mode, file->new_size };
	if (read_version(sources->before, file->path, &old, err) < 0)
		return -1;
	if (read_version(sources->after, file->path, &new, err) < 0)
		return -1;
	if (!is_text(&old) || !is_text(&new))
		return 0;
	room_take(&copying->in_patch, size);
	if (write_version(&copying->work, copying->part_folder, file->path, &old, err) < 0)
		return -1;
	return write_version(&copying->work, copying->part_folder, file->path, &new, err);
}

static bool may_be_text(const struct file_difference *file)
{
	bool is_regular = (!file->old_mode || S_ISREG(file->old_mode)) &&
			  (!file->new_mode || S_ISREG(file->new_mode));
	return is_regular && !strstr(file->path, "/.git/");
}

static int copy_part(struct copying *copying, const struct file_differences *files, bool of_workdir,
		     struct error *err)
{
	const char *folder = copying->part_folder;
	if (guest_mkdir(&copying->work, path_of("%s/a", folder).text, MAKE_PARENTS, err) < 0)
		return -1;
	if (guest_mkdir(&copying->work, path_of("%s/b", folder).text, MAKE_PARENTS, err) < 0)
		return -1;
	for (size_t i = 0; i < files->count; i++) {
		const struct file_difference *file = &files->items[i];
		if (path_is_within(file->path, copying->sources->workdir) != of_workdir)
			continue;
		if (may_be_text(file) && copy_if_text(copying, file, err) < 0)
			return -1;
	}
	return 0;
}

/* A patch holds both versions, and a mark before each of their lines. */
static int put_bounded(void *patch, struct bytes piece, struct error *err)
{
	if (((struct buffer *)patch)->len + piece.len > 5 * PATCH_BYTES_MAX)
		return error_set(err, ERR_UPSTREAM, "the guest's patch is longer than its files");
	return put_in_buffer(patch, piece, err);
}

static int run_git(struct build_sandbox *worker, const char *folder, struct buffer *patch,
		   struct error *err)
{
	scoped(process_spec) command = { .cwd = folder };
	strings_add_all(&command.argv,
			STRINGS(GUEST_TOOLS "/bin/git", "-c", "core.quotePath=false", "diff",
				"--no-index", "--no-prefix", "--no-renames", "--text", "a", "b"));
	strings_add_all(&command.env,
			STRINGS("GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"));
	struct build_process git;
	if (build_sandbox_spawn(worker, &command, &git, err) < 0)
		return -1;
	if (build_sandbox_follow(worker, &git, deadline_in(GIT_TIMEOUT),
				 &(struct byte_sink){ put_bounded, patch }, err) < 0)
		return -1;
	if (!git.has_ended || git.status > GIT_FOUND_DIFFERENCES)
		return error_set(err, ERR_UPSTREAM, "the guest's git did not make the patch");
	return 0;
}

static int add_part(struct copying *copying, const struct file_differences *files, bool of_workdir,
		    struct buffer *patch, struct error *err)
{
	size_t room_before = copying->in_patch.files;
	copying->part_folder = of_workdir ? WORK_FOLDER "/workdir" : WORK_FOLDER "/rest";
	if (copy_part(copying, files, of_workdir, err) < 0)
		return -1;
	if (copying->in_patch.files == room_before)
		return 0;
	return run_git(copying->sources->worker, copying->part_folder, patch, err);
}

/* Without an index, git heads an added file `b/f b/f` and a deleted one `a/f a/f`. Other programs
 * expect `a/f b/f`. Both names have the same length, and may be in quotes. */
static void mend_headers(struct buffer *patch)
{
	struct bytes rest = buffer_bytes(patch);
	for (struct bytes line; bytes_split_at(&rest, "\n", &line);) {
		struct bytes start;
		if (!bytes_split(&line, strlen(HEADER), &start) || line.len < strlen("a/f b/f"))
			continue;
		if (!bytes_equal(start, bytes_of_text(HEADER)))
			continue;
		uint8_t *first = patch->at + (line.at - patch->at) + (line.at[0] == '"');
		first[0] = 'a';
		first[line.len / 2 + 1] = 'b';
	}
}

int patch_make(const struct patch_sources *sources, const struct file_differences *files,
	       struct buffer *patch, bool *is_cut, struct error *err)
{
	if (!files->count)
		return 0;
	struct build_sandbox *worker = sources->worker;
	scoped(copying) copying = {
		.sources = sources,
		.to_read = { PATCH_FILES_READ_MAX, PATCH_BYTES_READ_MAX },
		.in_patch = { PATCH_FILES_MAX, PATCH_BYTES_MAX },
	};
	if (file_link_open(&copying.work, sources->connections, &worker->spec->caller, worker->id,
			   "0:0", err) < 0)
		return -1;
	if (add_part(&copying, files, true, patch, err) < 0)
		return -1;
	if (add_part(&copying, files, false, patch, err) < 0)
		return -1;
	mend_headers(patch);
	*is_cut = copying.is_cut;
	return 0;
}
