#include "agent/identity.h"

#include <errno.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <time.h>

#include "base/fd.h"
#include "base/text.h"

int identity_refresh(struct bytes entropy, uint64_t unix_ns)
{
	struct {
		int bits, length;
		uint8_t seed[64];
	} pool = { 8 * sizeof(pool.seed), sizeof(pool.seed), { 0 } };
	if (entropy.len != sizeof(pool.seed)) {
		errno = EINVAL;
		return -1;
	}
	memcpy(pool.seed, entropy.at, entropy.len);

	/* Opened once, at the first boot, so that a guest which tidies /dev can still be woken. */
	static int random = -1;
	if (random < 0)
		random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
	/* Adding entropy alone would leave the generator's key as it is for up to a minute. */
	if (ioctl(random, RNDADDENTROPY, &pool) < 0 || ioctl(random, RNDRESEEDCRNG) < 0)
		return -1;
	struct timespec now = { (time_t)(unix_ns / 1000000000), (long)(unix_ns % 1000000000) };
	return clock_settime(CLOCK_REALTIME, &now);
}

/* Overwrites in place: it needs no new block, so it works on a full disk, and it is quicker. */
static int rewrite(const char *path, const char *text)
{
	auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0644);
	off_t old = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
	size_t length = strlen(text);
	if (old < 0 || pwrite(fd, text, length, 0) < 0)
		return -1;
	return (size_t)old > length ? ftruncate(fd, (off_t)length) : 0;
}

int identity_assume(const char *host_name, const char *machine_id)
{
	char name_line[80], id_line[40];
	if (!text_print(name_line, "%s\n", host_name) || !text_print(id_line, "%s\n", machine_id)) {
		errno = EINVAL;
		return -1;
	}
	if (sethostname(host_name, strlen(host_name)) < 0 ||
	    rewrite("/etc/hostname", name_line) < 0)
		return -1;
	return rewrite("/etc/machine-id", id_line);
}
