#include "agent/system/init.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>

#include "agent/environment/environment.h"
#include "agent/identity.h"
#include "agent/link.h"
#include "agent/system/boot.h"
#include "agent/system/modules.h"
#include "agent/system/systemd.h"
#include "base/clock.h"

/* The init covers /proc with that of its namespace. */
#define AGENT_PROC GUEST_MEMORY_FOLDER "/proc"
#define CHECK_EVERY SECONDS(1)
/* Only systemd says when it is done. Any other init gets a fixed time, which is longer if it may
 * be a script that has yet to start systemd. */
#define GRACE SECONDS(1)
#define GRACE_BEFORE_SYSTEMD SECONDS(10)

static enum { NOT_STARTED, STARTING, UP, FAILED } state;
static const char *proc = "/proc";
static pid_t init_pid;
static uint32_t waiting_tag;
static int64_t started_at, check_at = NEVER;

struct path proc_path(pid_t pid, const char *name)
{
	return path_of("%s/%d/%s", proc, pid, name);
}

/* The status has a line "NSpid: OUTER INNER", with tabs between its words. */
pid_t pid_in_guest(pid_t pid)
{
	if (!init_pid)
		return pid;
	scoped(buffer) status = { 0 };
	struct error ignored;
	if (file_read(AT_FDCWD, proc_path(pid, "status").text, &status, &ignored) < 0)
		return pid;
	struct path start = path_of("\nNSpid:\t%d\t", pid);
	const char *line = strstr(buffer_text(&status), start.text);
	if (!line)
		return pid;
	return (pid_t)strtol(line + strlen(start.text), NULL, 10);
}

static int keep_own_proc(struct error *err)
{
	mkdir(AGENT_PROC, 0555);
	if (mount("proc", AGENT_PROC, "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
		return error_sys(err, "mount " AGENT_PROC);
	proc = AGENT_PROC;
	modules_set_loader(proc_path(1, "exe").text);
	return 0;
}

/* Runs in the child, and returns only if it fails. */
static void execute(struct bytes description)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setsid();
	if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
		return;
	/* Services with a private /tmp, and container engines, rely on shared mounts. */
	if (mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
		return;

	scoped(strings) argv = { 0 }, variables = { 0 };
	if (!field_get_texts(description, AF_ARG, &argv))
		return;
	if (!field_get_texts(description, AF_ENV, &variables))
		return;
	clearenv();
	setenv("PATH", GUEST_PATH, true);
	for (size_t i = 0; i < variables.count; i++)
		putenv(variables.items[i]);
	/* As in a container, the init leaves the devices, the network and the clock alone. */
	setenv("container", "airlock", true);
	setenv("NOTIFY_SOCKET", SYSTEMD_NOTIFY_SOCKET, true);
	execvp(argv.items[0], argv.items);
}

static void conclude(bool is_up)
{
	state = is_up ? UP : FAILED;
	check_at = NEVER;
	if (is_up)
		link_reply(waiting_tag, NULL);
	else
		link_fail(waiting_tag, STEP_EXEC, ESRCH);
	waiting_tag = 0;
}

static void on_systemd_ready(void)
{
	if (state == STARTING)
		conclude(true);
}

static int launch(struct bytes description, struct error *err)
{
	if (keep_own_proc(err) < 0)
		return -1;
	identity_show_machine_id();
	environment_update_if_unset(description);
	environment_note_init_told(); /* it reads them at its start */
	if (systemd_prepare(on_systemd_ready, err) < 0)
		return -1;
	if (unshare(CLONE_NEWPID) < 0)
		return error_sys(err, "make a PID namespace");
	pid_t pid = fork();
	if (pid < 0)
		return error_sys(err, "fork");
	if (pid == 0) {
		execute(description);
		perror("airlock-agent: run the init");
		_exit(127);
	}
	init_pid = pid;
	return 0;
}

static int join_pid_namespace_of(pid_t pid)
{
	auto_fd int namespace = open(proc_path(pid, "ns/pid").text, O_RDONLY | O_CLOEXEC);
	return setns(namespace, CLONE_NEWPID);
}

pid_t fork_beside_agent(void)
{
	if (!init_pid)
		return fork();
	auto_fd int inits = open(proc_path(1, "ns/pid_for_children").text, O_RDONLY | O_CLOEXEC);
	if (inits < 0 || join_pid_namespace_of(1) < 0)
		return -1;
	pid_t pid = fork();
	if (pid != 0)
		setns(inits, CLONE_NEWPID);
	return pid;
}

/* Without its init a namespace takes no more processes, so commands go back to the agent's. That
 * lets a user repair the system. */
static void fall_back(void)
{
	join_pid_namespace_of(1);
	if (file_is_absent(AT_FDCWD, "/proc/self/stat"))
		umount2("/proc", MNT_DETACH);
	init_pid = 0;
	conclude(false);
}

static void start(void)
{
	scoped(buffer) description = { 0 };
	struct error err;
	bool is_named = file_read(AT_FDCWD, GUEST_INIT_FILE, &description, &err) == 0 &&
			field_get_text(buffer_bytes(&description), AF_ARG);
	if (!is_named) {
		conclude(true);
		return;
	}
	if (launch(buffer_bytes(&description), &err) < 0) {
		fprintf(stderr, "airlock-agent: start the init: %s\n", err.text);
		fall_back();
		return;
	}
	state = STARTING;
	started_at = now_ms();
	check_at = deadline_in(GRACE);
}

void init_start(uint32_t tag, struct bytes request)
{
	waiting_tag = tag;
	if (state == NOT_STARTED)
		start();
	else if (state != STARTING)
		conclude(state == UP);
}

void init_forget_request(void)
{
	waiting_tag = 0;
}

void init_note_exit(pid_t pid)
{
	if (pid != init_pid)
		return;
	if (state == STARTING) {
		fall_back();
		return;
	}
	/* The system was shut down from inside. */
	disk_sync();
	reboot(RB_AUTOBOOT);
}

static int64_t time_allowed(void)
{
	if (systemd_is_program(proc_path(init_pid, "exe").text))
		return AGENT_INIT_WAIT_MAX;
	return file_exists(AT_FDCWD, GUEST_SYSTEMD) ? GRACE_BEFORE_SYSTEMD : GRACE;
}

/* A unit that never finishes starting must not make the template useless. */
int64_t init_run_timer(void)
{
	if (now_ms() < check_at)
		return check_at;
	check_at = deadline_in(CHECK_EVERY);
	if (now_ms() >= started_at + time_allowed())
		conclude(true);
	return check_at;
}
