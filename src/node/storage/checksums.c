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
		errno = EIO;
		if (pread(fd, room, size, at) != (ssize_t)size)
			return -1;
		sum = add_blocks(sum, bytes_of(room, size), (uint64_t)at);
	}
	text_print(checksum->hex, "%016" PRIx64, sum);
	return 0;
}

int checksums_write(const char *folder, const struct summed_file *files, struct error *err)
{
	auto_fd int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return error_sys(err, "open %s", folder);
	json_auto_t *sums = json_object();
	for (; files->name; files++) {
		auto_fd int fd = openat(dir, files->name_now, O_RDONLY | O_CLOEXEC);
		struct checksum checksum;
		/* The disk writes while we read. */
		if (fd < 0 || sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE) < 0 ||
		    sum_file(fd, &checksum) < 0 || fsync(fd) < 0)
			return error_sys(err, "save %s", files->name);
		json_object_set_new(sums, files->name, json_string(checksum.hex));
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

int checksums_verify(const char *folder, struct error *err)
{
	json_auto_t *whole = json_read_file(path_of("%s/" CHECKSUMS_FILE, folder).text, err);
	if (!whole && err->kind == ERR_CAPACITY)
		return -1;
	json_t *sums = json_object_get(whole, "files"), *expected;
	if (json_get_int(whole, "format") > FORMAT)
		return error_set(err, ERR_PRECONDITION, "it is from a newer release of Airlock");
	if (json_get_int(whole, "format") != FORMAT || !json_object_size(sums))
		return damaged(CHECKSUMS_FILE, err);

	const char *name;
	json_object_foreach(sums, name, expected) {
		auto_fd int fd = open(path_of("%s/%s", folder, name).text, O_RDONLY | O_CLOEXEC);
		struct checksum found;
		if (fd < 0 || sum_file(fd, &found) < 0) {
			if (errno != ENOENT && errno != EIO)
				return error_sys(err, "read %s", name);
			return damaged(name, err);
		}
		if (!text_equal(found.hex, json_string_value(expected)))
			return damaged(name, err);
	}
	return 0;
}
