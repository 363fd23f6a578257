#include "node/storage/artifacts.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/id.h"
#include "base/subprocess.h"

#define SEEN_NAME "seen"
#define SEEN ARTIFACTS "/" SEEN_NAME
#define LOADER_NAME "ld-linux-x86-64.so.2"
#define LOADER "/lib64/" LOADER_NAME

struct path artifact_path(const char *digest)
{
	return path_of(ARTIFACTS "/%s", digest);
}

bool artifact_exists(const char *digest)
{
	return file_exists(AT_FDCWD, artifact_path(digest).text);
}

uint64_t artifact_size(const char *digest)
{
	struct stat status = { 0 };
	stat(artifact_path(digest).text, &status);
	return (uint64_t)status.st_blocks * S_BLKSIZE;
}

static struct path draft_path(void)
{
	return path_of(ARTIFACTS "/%s", secret_new("draft-").text);
}

/* A memo is a link from a file's identity to its digest. It saves reading a large file again at
 * every start. */
static struct path memo_path(const struct stat *status)
{
	return path_of(SEEN "/%lx-%lx-%lx-%lx.%lx", status->st_dev, status->st_ino, status->st_size,
		       status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
}

/* Reading every stored file at each start would take too long, but one that is cut short shows. */
static bool has_size(const char *path, off_t size)
{
	struct stat status;
	return stat(path, &status) == 0 && status.st_size == size;
}

static bool read_memo(const char *memo, off_t size, struct digest *digest)
{
	char target[DIGEST_SIZE + 8] = { 0 };
	if (readlink(memo, target, sizeof(target) - 1) <= 0)
		return false;
	const char *hex = text_after(target, "../");
	if (!digest_valid(hex))
		return false;
	text_copy(digest->hex, hex);
	return has_size(memo, size);
}

int artifact_adopt(int fd, const char *draft, const struct digest *digest, struct error *err)
{
	struct path path = artifact_path(digest->hex);
	if (has_size(path.text, lseek(fd, 0, SEEK_END)))
		return 0;
	if (fchmod(fd, 0555) < 0 || fsync(fd) < 0 || rename(draft, path.text) < 0)
		return error_sys(err, "store %s", path.text);
	return file_sync(AT_FDCWD, ARTIFACTS, err);
}

/* The digest is the copy's, since the original may change meanwhile. */
static int copy_in(int fd, const char *draft, struct digest *digest, struct error *err)
{
	auto_fd int copy = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (copy < 0)
		return error_sys(err, "create %s", draft);
	if (file_clone(fd, copy, err) < 0)
		return -1;
	if (digest_of_file(copy, digest, err) < 0)
		return -1;
	return artifact_adopt(copy, draft, digest, err);
}

int artifact_import(int fd, struct digest *digest, struct error *err)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_sys(err, "import");
	struct path memo = memo_path(&status);
	if (read_memo(memo.text, status.st_size, digest))
		return 0;
	if (folder_ensure(AT_FDCWD, ARTIFACTS, 0700, err) < 0)
		return -1;
	if (folder_ensure(AT_FDCWD, SEEN, 0700, err) < 0)
		return -1;

	struct path draft = draft_path();
	int result = copy_in(fd, draft.text, digest, err);
	unlink(draft.text);
	unlink(memo.text);
	if (result < 0)
		return -1;
	if (symlink(path_of("../%s", digest->hex).text, memo.text) < 0)
		return error_sys(err, "create %s", memo.text);
	return 0;
}

static int digest_sparse(int fd, struct digest *digest, uint64_t *size_bytes, struct error *err)
{
	owned(digester) sum = digester_new();
	uint8_t block[KIB(64)];
	*size_bytes = 0;
	for (off_t at = 0;; at += (off_t)sizeof(block)) {
		at = lseek(fd, at, SEEK_DATA);
		if (at < 0)
			break;
		at -= at % (off_t)sizeof(block);
		if (pread(fd, block, sizeof(block), at) != sizeof(block))
			return error_sys(err, "compute a digest");
		if (!block[0] && memcmp(block, block + 1, sizeof(block) - 1) == 0)
			continue;
		digester_add(sum, bytes_of(&at, sizeof(at)));
		digester_add(sum, bytes_of(block, sizeof(block)));
		*size_bytes += sizeof(block);
	}
	if (errno != ENXIO)
		return error_sys(err, "compute a digest");
	*digest = digester_result(sum);
	return 0;
}

int artifact_adopt_sparse(const char *path, struct digest *digest, uint64_t *size_bytes,
			  struct error *err)
{
	auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_sys(err, "open %s", path);
	if (digest_sparse(fd, digest, size_bytes, err) < 0)
		return -1;
	return artifact_adopt(fd, path, digest, err);
}

struct bundle {
	struct strings names, digests;
};

static void bundle_clear(struct bundle *bundle)
{
	strings_clear(&bundle->names);
	strings_clear(&bundle->digests);
}

static int add_open_file(struct bundle *bundle, const char *name, int fd, struct error *err)
{
	struct digest digest;
	if (artifact_import(fd, &digest, err) < 0)
		return error_wrap(err, "%s", name);
	strings_add(&bundle->names, "%s", name);
	strings_add(&bundle->digests, "%s", digest.hex);
	return 0;
}

static int add_file(struct bundle *bundle, const char *name, const char *path, struct error *err)
{
	if (strings_contain(&bundle->names, name))
		return 0;
	auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_sys(err, "open %s", path);
	return add_open_file(bundle, name, fd, err);
}

static bool needs_loader(int program)
{
	Elf64_Ehdr file;
	if (pread(program, &file, sizeof(file), 0) != sizeof(file))
		return false;
	if (memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	for (size_t i = 0; i < file.e_phnum; i++) {
		Elf64_Phdr segment;
		off_t offset = (off_t)(file.e_phoff + i * sizeof(segment));
		if (pread(program, &segment, sizeof(segment), offset) != sizeof(segment))
			continue;
		if (segment.p_type == PT_INTERP)
			return true;
	}
	return false;
}

/* The loader prints "\tNAME => PATH (ADDRESS)" for each library. */
static bool parse_library(struct bytes line, struct bytes *name, struct bytes *path)
{
	struct bytes indent;
	if (!bytes_split_at(&line, "\t", &indent))
		return false;
	if (!bytes_split_at(&line, " => ", name))
		return false;
	if (!bytes_split_at(&line, " (", path))
		return false;
	return !memchr(name->at, '/', name->len);
}

static int add_libraries(struct bundle *bundle, const char *program, struct error *err)
{
	scoped(buffer) listing = { 0 };
	if (subprocess_run(STRINGS(LOADER, "--list", program), &listing, err) < 0)
		return -1;
	struct bytes rest = buffer_bytes(&listing);
	for (struct bytes line; bytes_split_at(&rest, "\n", &line);) {
		struct bytes name, path;
		if (!parse_library(line, &name, &path))
			continue;
		if (add_file(bundle, path_of("%.*s", (int)name.len, name.at).text,
			     path_of("%.*s", (int)path.len, path.at).text, err) < 0)
			return -1;
	}
	return add_file(bundle, LOADER_NAME, LOADER, err);
}

static int add_data(struct bundle *bundle, const struct bundle_source *source, struct error *err)
{
	for (const char *const *file = source->data_files; file && *file; file++) {
		for (const char *const *folder = source->data_folders; *folder; folder++) {
			struct path path = path_of("%s/%s", *folder, *file);
			if (file_exists(AT_FDCWD, path.text) &&
			    add_file(bundle, *file, path.text, err) < 0)
				return -1;
		}
	}
	return 0;
}

static int assemble(const struct bundle *bundle, const char *path, struct error *err)
{
	struct path draft = draft_path();
	if (mkdir(draft.text, 0700) < 0 || chmod(draft.text, 0755) < 0)
		return error_sys(err, "create %s", draft.text);
	for (size_t i = 0; i < bundle->names.count; i++)
		if (link(artifact_path(bundle->digests.items[i]).text,
			 path_of("%s/%s", draft.text, bundle->names.items[i]).text) < 0)
			return error_sys(err, "link %s", bundle->names.items[i]);
	if (file_sync(AT_FDCWD, draft.text, err) < 0)
		return -1;
	if (rename(draft.text, path) < 0)
		return error_sys(err, "store %s", path);
	return file_sync(AT_FDCWD, ARTIFACTS, err);
}

/* Renews a bundle's links to files that were damaged, and have been stored again. */
static int mend(const struct bundle *bundle, const char *path, struct error *err)
{
	for (size_t i = 0; i < bundle->names.count; i++) {
		struct path stored = artifact_path(bundle->digests.items[i]);
		struct path own = path_of("%s/%s", path, bundle->names.items[i]);
		struct stat status;
		if (stat(stored.text, &status) < 0)
			return error_sys(err, "find %s", stored.text);
		if (has_size(own.text, status.st_size))
			continue;
		struct path draft = draft_path();
		if (link(stored.text, draft.text) < 0 || rename(draft.text, own.text) < 0)
			return error_sys(err, "mend %s", own.text);
	}
	return 0;
}

int artifact_import_bundle(const struct bundle_source *source, struct digest *digest,
			   struct error *err)
{
	scoped(bundle) bundle = { 0 };
	if (add_open_file(&bundle, source->name, source->program, err) < 0)
		return -1;
	struct path program = artifact_path(bundle.digests.items[0]);
	if (needs_loader(source->program) && add_libraries(&bundle, program.text, err) < 0)
		return -1;
	if (add_data(&bundle, source, err) < 0)
		return -1;
	scoped(buffer) contents = { 0 };
	for (size_t i = 0; i < bundle.names.count; i++)
		buffer_printf(&contents, "%s  %s\n", bundle.digests.items[i],
			      bundle.names.items[i]);
	*digest = digest_of(buffer_bytes(&contents));
	struct path path = artifact_path(digest->hex);
	if (file_exists(AT_FDCWD, path.text))
		return mend(&bundle, path.text, err);
	return assemble(&bundle, path.text, err);
}

static bool is_bundle(const struct stat *status)
{
	return S_ISDIR(status->st_mode);
}

static bool is_in_no_bundle(const struct stat *status)
{
	return status->st_nlink == 1;
}

static int remove_chosen(const struct strings *names, const struct strings *kept,
			 bool (*is_chosen)(const struct stat *), struct error *err)
{
	for (size_t i = 0; i < names->count; i++) {
		const char *name = names->items[i];
		if (text_equal(name, SEEN_NAME) || strings_contain(kept, name))
			continue;
		struct path path = artifact_path(name);
		struct stat status;
		if (stat(path.text, &status) < 0 || !is_chosen(&status))
			continue;
		if (tree_remove(AT_FDCWD, path.text, err) < 0)
			return -1;
	}
	return 0;
}

static int remove_dangling_memos(struct error *err)
{
	scoped(strings) memos = { 0 };
	if (folder_list(AT_FDCWD, SEEN, &memos, err) < 0)
		return -1;
	for (size_t i = 0; i < memos.count; i++) {
		struct path memo = path_of(SEEN "/%s", memos.items[i]);
		if (!file_exists(AT_FDCWD, memo.text))
			unlink(memo.text);
	}
	return 0;
}

/* Bundles go before files, because a file stays for as long as a bundle links to it. */
int artifacts_remove_except(const struct strings *kept, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, ARTIFACTS, &names, err) < 0)
		return -1;
	if (remove_chosen(&names, kept, is_bundle, err) < 0)
		return -1;
	if (remove_chosen(&names, kept, is_in_no_bundle, err) < 0)
		return -1;
	return remove_dangling_memos(err);
}
