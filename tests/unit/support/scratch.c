#include "scratch.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "unit.h"

static char scratch[64];

void scratch_enter(void)
{
	text_copy(scratch, "/tmp/airlock-unit-XXXXXX");
	assert_non_null(mkdtemp(scratch));
	assert_int_equal(chdir(scratch), 0);
}

void scratch_leave(void)
{
	struct error err;
	assert_int_equal(chdir("/"), 0);
	assert_done(tree_remove(AT_FDCWD, scratch, &err));
}

static void write_bytes(const char *path, uint64_t at, struct bytes data)
{
	auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	assert_int_equal(pwrite(fd, data.at, data.len, (off_t)at), data.len);
}

void write_noise(const char *path, uint64_t at, size_t size, uint64_t seed)
{
	auto_free uint64_t *words = xzalloc(size + sizeof(*words));
	uint64_t state = seed * 0x9e3779b97f4a7c15;
	for (size_t i = 0; i <= size / sizeof(*words); i++) {
		state ^= state << 13;
		state ^= state >> 7;
		words[i] = state ^= state << 17;
	}
	write_bytes(path, at, bytes_of(words, size));
}

void write_text(const char *path, const char *text)
{
	write_bytes(path, 0, bytes_of_text(text));
}

/* Compares wherever `fd` has data. */
static bool is_within(int fd, int other)
{
	static uint8_t own[KIB(64)], its[sizeof(own)];
	for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += (off_t)sizeof(own)) {
		ssize_t n = pread(fd, own, sizeof(own), at);
		if (n < 0 || pread(other, its, sizeof(its), at) != n ||
		    memcmp(own, its, (size_t)n) != 0)
			return false;
	}
	return true;
}

void assert_same_file(const char *path, const char *other)
{
	auto_fd int a = open(path, O_RDONLY | O_CLOEXEC), b = open(other, O_RDONLY | O_CLOEXEC);
	struct stat first, second;
	if (a < 0 || b < 0 || fstat(a, &first) < 0 || fstat(b, &second) < 0 ||
	    first.st_size != second.st_size || first.st_mode != second.st_mode ||
	    !is_within(a, b) || !is_within(b, a))
		fail_msg("%s is not like %s", other, path);
}

uint64_t bytes_on_disk(const char *path)
{
	struct stat status;
	assert_int_equal(stat(path, &status), 0);
	return (uint64_t)status.st_blocks * 512;
}
