/* airlock-resizer: keeps the loop file system's size in step with its contents. It is root, and
 * reads nothing from a guest, the network or the daemon. Guests go on writing while no server runs,
 * so it stays until they have all ended or the next server's resizer has started. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/log.h"
#include "launcher/cgroup.h"
#include "loopfs/balloon.h"
#include "loopfs/resizer.h"
#include "loopfs/sizing.h"

#define LOOKED_AT_EVERY 50
#define RETRIED_AFTER SECONDS(1)

struct resizer {
	struct loopfs fs;
	unsigned slot;
	struct sizing sizing;
	bool is_repaired, is_failing;
};

static int adjust(struct resizer *resizer, struct error *err)
{
	const struct loopfs *fs = &resizer->fs;
	struct btrfs_space space;
	if (balloon_measure(fs, &space, err) < 0)
		return -1;
	uint64_t host_free = host_free_bytes(fs->file);
	uint64_t size = sizing_decide(&resizer->sizing, &space, host_free, now_ms());
	if (size != space.size && balloon_resize(fs, size, err) < 0)
		return -1;
	if (!resizer->is_repaired && balloon_repair(fs, err) < 0)
		return -1;
	resizer->is_repaired = true;
	return 0;
}

/* Returns how long to wait. A failure that lasts is logged once. */
static int take_turn(struct resizer *resizer)
{
	struct error err;
	bool was_failing = resizer->is_failing;
	resizer->is_failing = adjust(resizer, &err) < 0;
	if (!resizer->is_failing)
		return LOOKED_AT_EVERY;
	if (!was_failing)
		log_warning("resize " LOOP_FILE ": %s", err.text);
	/* A change that failed half way may have left room allocated that the balloon holds. */
	resizer->is_repaired = false;
	return RETRIED_AFTER;
}

static bool server_ends_within(int ms)
{
	struct pollfd server = { .fd = RESIZER_SERVER_FD, .events = POLLIN };
	return poll(&server, 1, ms) > 0;
}

/* Every resizer holds a shared lock on the root. */
static bool is_only_resizer(void)
{
	if (flock(RESIZER_ROOT_FD, LOCK_EX | LOCK_NB) < 0)
		return false;
	return flock(RESIZER_ROOT_FD, LOCK_SH) == 0;
}

/* Whoever reads the server's output waits for its end. */
static void close_output(void)
{
	auto_fd int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (nothing < 0)
		return;
	dup2(nothing, STDOUT_FILENO);
	dup2(nothing, STDERR_FILENO);
}

int main(int argc, char **argv)
{
	uint64_t slot;
	if (argc != 3 || !text_to_u64(argv[1], &slot) || flock(RESIZER_ROOT_FD, LOCK_SH) < 0) {
		fputs(RESIZER_PROGRAM ": only `airlock serve` starts this program\n", stderr);
		return 2;
	}
	if (text_equal(argv[2], "json"))
		log_as_json();
	/* A signal to the whole service is for the daemon, which may still have memory to save. */
	static const int ignored[] = { SIGINT, SIGTERM, SIGHUP, SIGPWR, SIGPIPE };
	FOREACH(number, ignored)
		signal(*number, SIG_IGN);

	struct resizer resizer = {
		.fs = { RESIZER_FILE_FD, RESIZER_DEVICE_FD, RESIZER_ROOT_FD },
		.slot = (unsigned)slot,
	};
	while (!server_ends_within(take_turn(&resizer)))
		continue;
	close_output();
	while (cgroups_have_processes(resizer.slot) && is_only_resizer())
		poll(NULL, 0, take_turn(&resizer));
	return 0;
}
