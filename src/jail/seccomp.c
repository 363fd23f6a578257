#include "jail/seccomp.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/fd.h"

// clang-format off
static const char *const vmm_calls[] = {
	/* Starting: the cell's only executable files are the VMM and its libraries. */
	"execve", "arch_prctl", "set_tid_address", "set_robust_list", "rseq", "prctl", "seccomp",
	"getrlimit", "prlimit64", "uname", "sysinfo", "getrandom", "exit", "exit_group",
	"getpid", "gettid", "getuid", "geteuid", "getgid", "getegid",
	/* Memory */
	"brk", "mmap", "munmap", "mremap", "mprotect", "madvise", "msync", "mincore", "membarrier",
	"memfd_create",
	/* Files */
	"open", "openat", "close", "dup", "dup2", "dup3", "fcntl", "ioctl", "access", "faccessat",
	"stat", "lstat", "fstat", "newfstatat", "statx", "statfs", "fstatfs", "getcwd", "readlink",
	"getdents64", "unlink", "lseek", "read", "readv", "pread64", "preadv", "preadv2", "write",
	"writev", "pwrite64", "pwritev", "pwritev2", "fsync", "fdatasync", "ftruncate",
	/* Sockets, which are all local */
	"bind", "listen", "accept", "accept4", "connect", "shutdown", "getsockname", "getpeername",
	"getsockopt", "setsockopt", "sendto", "sendmsg", "recvfrom", "recvmsg",
	/* Waiting */
	"poll", "ppoll", "epoll_create1", "epoll_ctl", "epoll_wait", "epoll_pwait", "eventfd2",
	"pipe2", "signalfd4", "timerfd_create", "timerfd_settime", "timerfd_gettime", "futex",
	"nanosleep", "clock_nanosleep", "clock_gettime", "clock_getres", "gettimeofday",
	"sched_yield", "sched_getaffinity", "restart_syscall",
	/* Signals, among its own threads */
	"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "rt_sigpending", "rt_sigtimedwait",
	"sigaltstack", "tkill", "tgkill",
};
// clang-format on

static int allow_vmm_calls(scmp_filter_ctx filter)
{
	FOREACH(name, vmm_calls) {
		int status = seccomp_rule_add(filter, SCMP_ACT_ALLOW,
					      seccomp_syscall_resolve_name(*name), 0);
		if (status < 0)
			return status;
	}
	const struct {
		int call;
		struct scmp_arg_cmp condition;
	} restricted[] = {
		/* Threads only. They cannot have a new user namespace, and the others need one. */
		{ SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD) },
		{ SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_UNIX) },
		/* Allocating without growing the file would escape the limit on its size. */
		{ SCMP_SYS(fallocate), SCMP_A1(SCMP_CMP_MASKED_EQ, FALLOC_FL_KEEP_SIZE, 0) },
		{ SCMP_SYS(fallocate),
		  SCMP_A1(SCMP_CMP_EQ, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE) },
	};
	FOREACH(rule, restricted) {
		int status = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, rule->call, 1,
						    &rule->condition);
		if (status < 0)
			return status;
	}
	return 0;
}

int seccomp_compile_for_vmm(struct buffer *program, struct error *err)
{
	auto_fd int exported = memfd_create("filter", MFD_CLOEXEC);
	if (exported < 0)
		return error_sys(err, "compile the seccomp filter");
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int status = filter ? allow_vmm_calls(filter) : -ENOMEM;
	if (status == 0)
		status = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
	if (status == 0)
		status = seccomp_export_bpf(filter, exported);
	seccomp_release(filter);
	errno = -status;
	if (status < 0 || lseek(exported, 0, SEEK_SET) < 0 ||
	    fd_read_all(exported, program, KIB(32)) < 0)
		return error_sys(err, "compile the seccomp filter");
	return 0;
}

int seccomp_install(struct bytes program, struct error *err)
{
	struct sock_fprog filter = {
		.len = (unsigned short)(program.len / sizeof(struct sock_filter)),
		.filter = (struct sock_filter *)program.at,
	};
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
		return error_sys(err, "install the seccomp filter");
	return 0;
}
