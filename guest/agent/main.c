/* The guest's init: it boots the system, then runs commands for the daemon. If it exits, the
 * kernel panics and the VMM ends. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/reboot.h>
#include <termios.h>
#include <unistd.h>

#include "agent/boot.h"
#include "agent/cgroups.h"
#include "agent/identity.h"
#include "agent/link.h"
#include "agent/loop.h"
#include "agent/modules.h"
#include "agent/process.h"
#include "agent/requests.h"
#include "agent/thrashing.h"
#include "agent/usage.h"
#include "base/text.h"

int main(int argc, char **argv)
{
	/* The kernel asks for a module with "-q -- NAME". */
	if (argc == 4 && text_equal(argv[1], "-q"))
		return modules_main(argv[3]);
	if (getpid() != 1) {
		fputs("airlock-agent: this is a guest's init and runs only as process 1\n", stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	/* Output passes through the heap, which would otherwise shrink and grow with each reply. */
	mallopt(M_TRIM_THRESHOLD, MIB(4));
	mallopt(M_MMAP_THRESHOLD, MIB(4));
	struct error err;
	if (boot_system(&err) < 0 || identity_init(&err) < 0 || cgroups_init(&err) < 0 ||
	    loop_init(&err) < 0 || thrashing_init(&err) < 0 || processes_init(&err) < 0 ||
	    link_init(&request_handlers, &err) < 0) {
		fprintf(stderr, "airlock-agent: %s\n", err.text);
		/* Exiting would bury those words under a kernel panic. */
		tcdrain(STDERR_FILENO);
		return reboot(RB_AUTOBOOT);
	}
	for (;;) {
		int64_t processes_due = processes_tend(), usage_due = usage_tend();
		int64_t soonest = lesser(processes_due, usage_due),
			thrashing_due = thrashing_tend();
		loop_turn(lesser(soonest, thrashing_due));
	}
}
