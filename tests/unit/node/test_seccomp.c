#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jail/seccomp.h"
#include "unit.h"

/* Makes the call in a child that is under the filter. */
static bool refused(struct bytes filter, long call, long first, long second, long third)
{
	pid_t child = fork();
	if (child == 0) {
		struct error err;
		if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || seccomp_install(filter, &err) < 0)
			_exit(2);
		syscall(SYS_exit_group,
			syscall(call, first, second, third, 0, 0) < 0 && errno == ENOSYS);
	}
	int status;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
	return WEXITSTATUS(status);
}

static void each_jail_gets_only_the_calls_that_it_needs(void **state)
{
	static const struct {
		const char *name;
		long call, first, second;
		bool for_vmm, for_gateway;
		long third;
	} cases[] = {
		{ "a Unix socket", SYS_socket, AF_UNIX, SOCK_STREAM, true },
		{ "an IP socket", SYS_socket, AF_INET, SOCK_STREAM, false, true },
		{ "a routing socket", SYS_socket, AF_NETLINK, SOCK_RAW, false, true },
		{ "a packet socket", SYS_socket, AF_PACKET, SOCK_RAW },
		{ "listening", SYS_listen, -1, 0, true },
		{ "any ioctl", SYS_ioctl, -1, 1, true },
		{ "a vsock", SYS_socket, AF_VSOCK, SOCK_STREAM },
		{ "a process", SYS_clone, SIGCHLD },
		{ "fork", SYS_fork },
		{ "clone3", SYS_clone3 },
		{ "unshare", SYS_unshare },
		{ "mount", SYS_mount },
		{ "ptrace", SYS_ptrace, -1 },
		{ "a hole", SYS_fallocate, -1, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, true },
		{ "blocks past the end", SYS_fallocate, -1, FALLOC_FL_KEEP_SIZE },
		{ "reading a limit", SYS_prlimit64, 0, RLIMIT_FSIZE, true, true },
		{ "setting a limit", SYS_prlimit64, 0, RLIMIT_FSIZE, false, true, .third = 1 },
		{ "setrlimit", SYS_setrlimit, RLIMIT_FSIZE },
	};
	scoped(buffer) vmm = { 0 }, gateway = { 0 };
	struct error err;
	assert_int_equal(seccomp_compile_for_vmm(&vmm, &err), 0);
	assert_int_equal(seccomp_compile_for_gateway(&gateway, &err), 0);
	FOREACH(row, cases)
		if (refused(buffer_bytes(&vmm), row->call, row->first, row->second, row->third) ==
			    row->for_vmm ||
		    refused(buffer_bytes(&gateway), row->call, row->first, row->second,
			    row->third) == row->for_gateway)
			fail_msg("wrong verdict for %s", row->name);

	scoped(buffer) fileserver = { 0 };
	assert_int_equal(seccomp_compile_for_fileserver(&fileserver, &err), 0);
	FOREACH(row, cases)
		if (row->call != SYS_prlimit64 && row->call != SYS_fallocate &&
		    !refused(buffer_bytes(&fileserver), row->call, row->first, row->second,
			     row->third))
			fail_msg("a file server is allowed %s", row->name);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		each_jail_gets_only_the_calls_that_it_needs) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
