/* The guest's init: it boots the system, then runs commands for the daemon. If it exits, the
 * kernel panics and the VMM ends. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/reboot.h>
#include <termios.h>
#include <unistd.h>

#include "agent/commands/cgroups.h"
#include "agent/commands/process.h"
#include "agent/commands/thrashing.h"
#include "agent/environment/java_watch.h"
#include "agent/identity.h"
#include "agent/link.h"
#include "agent/loop.h"
#include "agent/requests.h"
#include "agent/system/boot.h"
#include "agent/system/init.h"
#include "agent/system/modules.h"
#include "agent/usage.h"
#include "base/text.h"

static int start(struct error *err)
{
	signal(SIGPIPE, SIG_IGN);
	/* Output passes through the heap, which would otherwise shrink and grow with each reply. */
	mallopt(M_TRIM_THRESHOLD, MIB(4));
	mallopt(M_MMAP_THRESHOLD, MIB(4));
	if (boot_system(err) < 0)
		return -1;
	if (identity_init(err) < 0)
		return -1;
	if (cgroups_init(err) < 0)
		return -1;
	if (loop_init(err) < 0)
		return -1;
	if (thrashing_init(err) < 0)
		return -1;
	if (processes_init(err) < 0)
		return -1;
	if (java_watch_init(err) < 0)
		return -1;
	return link_init(&request_handlers, err);
}

/* Returns when the next timer is due. */
static int64_t run_timers(void)
{
	int64_t processes_due = processes_run_timers();
	int64_t usage_due = usage_run_timer();
	int64_t thrashing_due = thrashing_run_timer();
	int64_t cgroups_due = cgroups_run_timer();
	int64_t init_due = init_run_timer();
	int64_t due = lesser(processes_due, usage_due);
	due = lesser(due, init_due);
	due = lesser(due, cgroups_due);
	return lesser(due, thrashing_due);
}

int main(int argc, char **argv)
{
	/* The kernel runs this program as its modprobe, and asks for a module with "-q -- NAME". */
	if (argc == 4 && text_equal(argv[1], "-q"))
		return modules_load(argv[3]) ? 0 : 1;
	if (getpid() != 1) {
		fputs("airlock-agent: this is a guest's init and runs only as process 1\n", stderr);
		return 2;
	}
	struct error err;
	if (start(&err) < 0) {
		fprintf(stderr, "airlock-agent: %s\n", err.text);
		/* Exiting would bury those words under a kernel panic. */
		tcdrain(STDERR_FILENO);
		return reboot(RB_AUTOBOOT);
	}
	for (;;)
		loop_run_once(run_timers());
}
