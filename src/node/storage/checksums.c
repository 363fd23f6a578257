#include "node/storage/checksums.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/json.h"

/* Format 1: starting from the file's size, each 64 KiB block that is not all zero is hashed with
 * XXH3, seeded with the sum so far plus its offset. So holes and zeros are alike, as after a
 * backup. */
#define FORMAT 1
#define BLOCK KIB(64)
#define READ_AT_ONCE (4 * BLOCK)

struct checksum {
	char hex[17];
};

static uint64_t add_blocks(uint64_t sum, struct bytes data, uint64_t offset)
{
	for (struct bytes block; data.len; offset += BLOCK) {
		bytes_split(&data, lesser(data.len, BLOCK), &block);
		if (block.at[0] || memcmp(block.at, block.at + 1, block.len - 1) != 0)
			sum = XXH3_64bits_withSeed(block.at, block.len, sum + offset);
	}
	return sum;
}

/* Returns -1 with errno set. */
static int sum_file(int fd, struct checksum *checksum)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return -1;
	auto_free uint8_t *room = xrealloc(NULL, READ_AT_ONCE);
	uint64_t sum = (uint64_t)status.st_size;
	for (off_t at = 0; at < status.st_size; at += (off_t)READ_AT_ONCE) {
		at = lseek(fd, at, SEEK_DATA);
		if (at < 0 && errno == ENXIO)
			break;
		if (at < 0)
			return -1;
		at -= at % (off_t)BLOCK;
		size_t size = lesser(READ_AT_ONCE, (size_t)(status.st_size - at));
		errno = EIO; /* for a short read */
		if (pread(fd, room, size, at) != (ssize_t)size)
			return -1;
		sum = add_blocks(sum, bytes_of(room, size), (uint64_t)at);
	}
	text_print(checksum->hex, "%016" PRIx64, sum);
	return 0;
}

static int sync_and_sum(int dir, const char *name, struct checksum *checksum)
{
	auto_fd int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	/* Write-back starts first, so that the disk works while the sum is computed. */
	if (sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE) < 0)
		return -1;
	if (sum_file(fd, checksum) < 0)
		return -1;
	return fsync(fd);
}

int checksums_write(const char *folder, const struct summed_file *files, size_t count,
		    struct error *err)
{
	auto_fd int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return error_sys(err, "open %s", folder);
	json_auto_t *sums = json_object();
	for (const struct summed_file *file = files; file < files + count; file++) {
		struct checksum checksum;
		if (sync_and_sum(dir, file->name_now, &checksum) < 0)
			return error_sys(err, "save %s", file->name);
		json_object_set_new(sums, file->name, json_string(checksum.hex));
	}
	json_auto_t *whole = json_pack("{si sO}", "format", FORMAT, "files", sums);
	scoped(buffer) text = { 0 };
	json_write(whole, &text);
	return file_replace(dir, CHECKSUMS_FILE, buffer_bytes(&text), 0444, err);
}

static int damaged(const char *name, struct error *err)
{
	return error_set(err, ERR_PRECONDITION, "its file '%s' is damaged or missing", name);
}

static int verify_file(const char *folder, const char *name, const char *expected,
		       struct error *err)
{
	auto_fd int fd = open(path_of("%s/%s", folder, name).text, O_RDONLY | O_CLOEXEC);
	struct checksum found;
	if (fd < 0 || sum_file(fd, &found) < 0) {
		if (errno == ENOENT || errno == EIO)
			return damaged(name, err);
		return error_sys(err, "read %s", name);
	}
	if (!text_equal(found.hex, expected))
		return damaged(name, err);
	return 0;
}

int checksums_verify(const char *folder, struct error *err)
{
	json_auto_t *whole = json_read_file(path_of("%s/" CHECKSUMS_FILE, folder).text, err);
	if (!whole && err->kind == ERR_CAPACITY)
		return -1;
	json_t *sums = json_object_get(whole, "files");
	if (json_get_int(whole, "format") > FORMAT)
		return error_set(err, ERR_PRECONDITION, "it is from a newer release of Airlock");
	if (json_get_int(whole, "format") != FORMAT || !json_object_size(sums))
		return damaged(CHECKSUMS_FILE, err);

	const char *name;
	json_t *expected;
	json_object_foreach(sums, name, expected)
		if (verify_file(folder, name, json_string_value(expected), err) < 0)
			return -1;
	return 0;
}
