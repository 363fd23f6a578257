/* airlock-launcher: the one process of Airlock that keeps root. It builds and ends cells for the
 * daemon that started it, reads nothing from a guest or the network, and exits with that daemon. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

#include "launcher/capture.h"
#include "launcher/cell_network.h"
#include "launcher/installation.h"
#include "launcher/requests.h"
#include "wire/fields.h"

static void put_failure(struct packet *reply, const struct error *why)
{
	packet_clear(reply);
	field_put_text(&reply->fields, LF_ERROR, why->text);
	field_put_u64(&reply->fields, LF_ERRNO, (uint64_t)why->errnum);
}

/* Returns false once the daemon has gone. A launcher that could not be opened answers every request
 * with the reason, `broken`. */
static bool serve_one(struct launcher *launcher, const struct error *broken)
{
	scoped(packet) request = { 0 }, reply = { 0 };
	bool is_malformed = packet_receive(LAUNCHER_SOCKET_FD, &request) < 0;
	if (is_malformed && errno != EBADMSG)
		return false;

	struct error err;
	if (broken) {
		put_failure(&reply, broken);
	} else if (is_malformed) {
		error_sys(&err, "read a request");
		put_failure(&reply, &err);
	} else if (launcher_serve(launcher, &request, &reply, &err) < 0) {
		put_failure(&reply, &err);
	}
	/* An empty packet would read as the end of the connection. */
	field_put_u64(&reply.fields, LF_REQUEST, 0);
	return packet_send(LAUNCHER_SOCKET_FD, &reply) == 0;
}

/* For `airlock doctor`: builds a cell's network in a namespace that ends with this process. */
static int try_network(struct error *err)
{
	if (unshare(CLONE_NEWNET) < 0)
		return error_sys(err, "create a network namespace");
	if (cell_network_build(getuid(), err) < 0)
		return -1;
	return capture_load_rules(err);
}

static _Noreturn void report_on_network(void)
{
	struct error err;
	if (try_network(&err) == 0)
		_exit(0);
	fputs(err.text, stderr);
	_exit(1);
}

/* The daemon passes its installation's slot, and descriptors that no cell may inherit. */
static bool take_arguments(int argc, char **argv, uint64_t *slot)
{
	if (argc != 2 || !text_to_u64(argv[1], slot) || *slot >= SLOT_COUNT)
		return false;
	for (int fd = LAUNCHER_SOCKET_FD; fd <= LAUNCHER_NEW_VOLUMES_FD; fd++)
		if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
			return false;
	return true;
}

int main(int argc, char **argv)
{
	if (argc == 2 && text_equal(argv[1], "--try-network"))
		report_on_network();
	uint64_t slot;
	if (!take_arguments(argc, argv, &slot)) {
		fputs("airlock-launcher: only `airlock serve` starts this program\n", stderr);
		return 2;
	}
	/* The kernel reaps the VMMs; the daemon watches them by pidfd. And a signal to the whole
	 * service is for the daemon, which needs us until it has stopped. */
	static const int ignored[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGPWR, SIGPIPE };
	FOREACH(number, ignored)
		signal(*number, SIG_IGN);

	static struct launcher launcher;
	struct error err;
	bool opened = launcher_open(&launcher, (unsigned)slot, &err) == 0;
	while (serve_one(&launcher, opened ? NULL : &err))
		continue;
	/* The slot stays claimed for as long as a cell runs under its user ids. */
	if (launcher.cgroups.version <= 0 || cgroups_remove_if_empty(&launcher.cgroups))
		installation_release((unsigned)slot);
	return 0;
}
