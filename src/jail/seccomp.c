#include "jail/seccomp.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/fd.h"

// clang-format off
static const char *const vmm_calls[] = {
	/* Starting: the cell's only executable files are the VMM and its libraries. */
	"execve", "arch_prctl", "set_tid_address", "set_robust_list", "rseq", "prctl", "seccomp",
	"getrlimit", "uname", "sysinfo", "getrandom", "exit", "exit_group",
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
	NULL,
};

/* A gateway starts no thread, creates no file, and listens on no port. */
static const char *const gateway_calls[] = {
	"execve", "arch_prctl", "set_tid_address", "set_robust_list", "rseq", "getrlimit", "prlimit64",
	"getrandom", "exit_group", "getpid", "gettid", "getuid", "geteuid", "getgid", "getegid",
	"brk", "mmap", "munmap", "mremap", "mprotect", "madvise",
	"open", "openat", "close", "fcntl", "stat", "fstat", "newfstatat", "lseek",
	"read", "pread64", "write", "pwrite64",
	"accept4", "connect", "shutdown", "getsockname", "getsockopt", "setsockopt",
	"sendto", "sendmsg", "recvfrom", "recvmsg",
	"poll", "epoll_create1", "epoll_ctl", "epoll_wait", "epoll_pwait", "eventfd2", "pipe2", "futex",
	"clock_gettime", "clock_getres", "gettimeofday", "time", "restart_syscall",
	"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack",
	NULL,
};

/* A file server starts no thread and makes no socket, symbolic link or device. */
static const char *const fileserver_calls[] = {
	"execve", "arch_prctl", "set_tid_address", "set_robust_list", "rseq", "getrlimit", "prlimit64",
	"getrandom", "exit_group", "getpid", "gettid", "getuid", "geteuid", "getgid", "getegid",
	"brk", "mmap", "munmap", "mremap", "mprotect", "madvise",
	"open", "openat", "openat2", "close", "dup", "fcntl", "flock", "umask",
	"stat", "fstat", "newfstatat", "statx", "fstatfs", "getdents64", "readlinkat", "fgetxattr",
	"lseek", "read", "pread64", "write", "pwrite64", "ftruncate", "fallocate", "fsync", "syncfs",
	"mkdirat", "linkat", "unlinkat", "renameat", "renameat2", "utimensat", "fsetxattr",
	"accept4", "shutdown", "poll", "inotify_add_watch", "futex",
	"clock_gettime", "restart_syscall",
	"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack",
	NULL,
};
// clang-format on

/* A call that is allowed under up to two conditions. */
struct restricted {
	int call;
	struct scmp_arg_cmp conditions[2];
};

/* As libseccomp's own functions do, this and the following four return 0 or a negative errno. */
static int add_rules(scmp_filter_ctx filter, const char *const *names,
		     const struct restricted *rules, size_t count)
{
	for (; *names; names++) {
		int call = seccomp_syscall_resolve_name(*names);
		int status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0);
		if (status < 0)
			return status;
	}
	for (const struct restricted *rule = rules; rule < rules + count; rule++) {
		unsigned conditions = rule->conditions[1].op ? 2 : 1;
		int status = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, rule->call, conditions,
						    rule->conditions);
		if (status < 0)
			return status;
	}
	return 0;
}

static int allow_vmm_calls(scmp_filter_ctx filter)
{
	const struct restricted rules[] = {
		/* Threads only. They cannot have a new user namespace, and the others need one. */
		{ SCMP_SYS(clone), { SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD) } },
		{ SCMP_SYS(socket), { SCMP_A0(SCMP_CMP_EQ, AF_UNIX) } },
		/* It may read its limits, but not raise that on a file's size to the hard one. */
		{ SCMP_SYS(prlimit64), { SCMP_A2(SCMP_CMP_EQ, 0) } },
		/* A sanitized imager turns core dumps off, and dies if it cannot. */
		{ SCMP_SYS(prlimit64), { SCMP_A1(SCMP_CMP_EQ, RLIMIT_CORE) } },
		/* Allocating without growing the file would escape the limit on its size. */
		{ SCMP_SYS(fallocate), { SCMP_A1(SCMP_CMP_MASKED_EQ, FALLOC_FL_KEEP_SIZE, 0) } },
		{ SCMP_SYS(fallocate),
		  { SCMP_A1(SCMP_CMP_EQ, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE) } },
	};
	return add_rules(filter, vmm_calls, rules, COUNT(rules));
}

/* A gateway is in the host's network, where a Unix socket would reach those with abstract names. */
static int allow_gateway_calls(scmp_filter_ctx filter)
{
	const struct restricted rules[] = {
		{ SCMP_SYS(socket), { SCMP_A0(SCMP_CMP_EQ, AF_INET), SCMP_A2(SCMP_CMP_EQ, 0) } },
		{ SCMP_SYS(socket), { SCMP_A0(SCMP_CMP_EQ, AF_INET6), SCMP_A2(SCMP_CMP_EQ, 0) } },
		{ SCMP_SYS(socket),
		  { SCMP_A0(SCMP_CMP_EQ, AF_NETLINK), SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE) } },
		{ SCMP_SYS(ioctl), { SCMP_A1(SCMP_CMP_EQ, FIONBIO) } },
	};
	return add_rules(filter, gateway_calls, rules, COUNT(rules));
}

static int allow_fileserver_calls(scmp_filter_ctx filter)
{
	static const struct restricted none[1];
	return add_rules(filter, fileserver_calls, none, 0);
}

static int export_filter(int (*allow)(scmp_filter_ctx), int fd)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	if (!filter)
		return -ENOMEM;
	int status = allow(filter);
	if (status == 0)
		status = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
	if (status == 0)
		status = seccomp_export_bpf(filter, fd);
	seccomp_release(filter);
	return status;
}

static int compile(int (*allow)(scmp_filter_ctx), struct buffer *program, struct error *err)
{
	auto_fd int exported = memfd_create("filter", MFD_CLOEXEC);
	if (exported < 0)
		return error_sys(err, "compile the seccomp filter");
	int status = export_filter(allow, exported);
	if (status < 0) {
		errno = -status;
		return error_sys(err, "compile the seccomp filter");
	}
	if (lseek(exported, 0, SEEK_SET) < 0 || fd_read_all(exported, program, KIB(32)) < 0)
		return error_sys(err, "compile the seccomp filter");
	return 0;
}

int seccomp_compile_for_vmm(struct buffer *program, struct error *err)
{
	return compile(allow_vmm_calls, program, err);
}

int seccomp_compile_for_gateway(struct buffer *program, struct error *err)
{
	return compile(allow_gateway_calls, program, err);
}

int seccomp_compile_for_fileserver(struct buffer *program, struct error *err)
{
	return compile(allow_fileserver_calls, program, err);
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
