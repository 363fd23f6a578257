#include "agent/files/fingerprints.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "agent/files/contents.h"
#include "agent/files/records.h"
#include "base/file.h"

#define FNV_BASIS 0xcbf29ce484222325ULL
#define FNV_PRIME 0x100000001b3ULL

static uint64_t hash_more(uint64_t hash, struct bytes bytes)
{
	for (size_t i = 0; i < bytes.len; i++)
		hash = (hash ^ bytes.at[i]) * FNV_PRIME;
	return hash;
}

/* No program can set a change time, and every change of a file moves it. */
static uint64_t hash_entry(const char *name, const struct stat *status)
{
	const uint64_t facts[] = {
		status->st_ino,
		status->st_mode,
		(uint64_t)status->st_size,
		(uint64_t)status->st_ctim.tv_sec,
		(uint64_t)status->st_ctim.tv_nsec,
	};
	return hash_more(hash_more(FNV_BASIS, bytes_of_text(name)), bytes_of(facts, sizeof(facts)));
}

static void folder_leaves_scope(DIR **folder)
{
	if (*folder)
		closedir(*folder);
}

/* `path` has no slash at its end, and so is empty for the root. Adds its folders to `pending`. */
static int send_folder(const char *path, struct strings *pending, struct error *err)
{
	int fd = openat(DISK_FOLDER_FILENO, path_of("upper%s", path).text,
			O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
	__attribute__((cleanup(folder_leaves_scope))) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder)
		return error_sys(err, "%s", path);
	uint64_t sum = 0;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		struct stat status;
		if (text_equal(entry->d_name, ".."))
			continue;
		if (fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			return error_sys(err, "%s/%s", path, entry->d_name);
		sum += hash_entry(entry->d_name, &status);
		if (S_ISDIR(status.st_mode) && !text_equal(entry->d_name, "."))
			strings_add(pending, "%s/%s", path, entry->d_name);
	}
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, FF_PATH, *path ? path : "/");
	field_put_u64(&fields, FF_FINGERPRINT, sum);
	record_send(FR_ENTRY, buffer_bytes(&fields));
	return 0;
}

int serve_fingerprints(const char *path, struct bytes request, struct error *err)
{
	scoped(strings) folders = { 0 };
	strings_add(&folders, "%s", "");
	for (size_t i = 0; i < folders.count; i++) {
		if (strlen(folders.items[i]) >= sizeof(struct path) - sizeof("upper")) {
			errno = ENAMETOOLONG;
			return error_sys(err, "a folder");
		}
		if (send_folder(folders.items[i], &folders, err) < 0)
			return -1;
	}
	return 0;
}
