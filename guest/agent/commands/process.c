#include "agent/commands/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "agent/commands/cgroups.h"
#include "agent/commands/output.h"
#include "agent/commands/shell.h"
#include "agent/commands/spawn.h"
#include "agent/input.h"
#include "agent/link.h"
#include "agent/system/disk_growth.h"
#include "agent/system/init.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "wire/fields.h"

#define RECORD_LIFETIME MINUTES(15)

struct process {
	TAILQ_ENTRY(process) by_age;
	char id[129];
	pid_t pid, pid_in_guest;
	unsigned cgroup;
	struct source report; /* open until the exec has worked or failed */
	struct input input;
	struct output output;
	uint32_t spawn_tag, read_tag;
	uint64_t read_after;
	int64_t kill_at, release_at, forget_at;
	bool has_terminal, spares_children, timed_out, oom_killed, disk_full;
	enum agent_outcome outcome;
	int code;
	int64_t ended_ms;
	int64_t used_ms; /* when it last wrote output or lost its reader */
};

static TAILQ_HEAD(, process) processes = TAILQ_HEAD_INITIALIZER(processes);
static size_t running_count, exited_count;
static struct source child_signals;

static void put_description(const struct process *process, struct buffer *out)
{
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, AF_ID, process->id);
	field_put_u64(&fields, AF_PID, (uint64_t)process->pid_in_guest);
	if (process->outcome != OUTCOME_RUNNING) {
		field_put_u64(&fields, AF_OUTCOME, process->outcome);
		field_put_u64(&fields, AF_CODE, (uint64_t)process->code);
		field_put_u64(&fields, AF_OOM_KILLED, process->oom_killed);
		field_put_u64(&fields, AF_DISK_FULL, process->disk_full);
		field_put_u64(&fields, AF_ENDED_MS, (uint64_t)process->ended_ms);
	} else if (process->has_terminal && shell_is_idle(process->pid, process->cgroup)) {
		field_put_u64(&fields, AF_IDLE_SINCE_MS, (uint64_t)process->used_ms);
	}
	field_put(out, AF_PROCESS, buffer_bytes(&fields));
}

static void serve_reader(struct process *process)
{
	struct output_log *log = &process->output.log;
	bool over = process->outcome != OUTCOME_RUNNING && output_ended(&process->output);
	if (process->read_tag && (over || log->newest != process->read_after)) {
		struct output_span span = output_log_read(log);
		scoped(buffer) fields = { 0 };
		field_put_u64(&fields, AF_FIRST, span.first);
		if (span.reaches_end && over)
			put_description(process, &fields);
		link_begin_reply(process->read_tag, fields.len + span.length);
		link_put(buffer_bytes(&fields));
		for (struct field chunk; output_span_next(&span, &chunk);)
			link_put_field(chunk);
		link_end_reply();
		process->read_tag = 0;
	}
	output_regulate(&process->output);
}

static void on_output(struct output *output)
{
	struct process *process = container_of(output, struct process, output);
	process->used_ms = wall_ms();
	serve_reader(process);
}

static void hold_output(struct process *process, int64_t until)
{
	process->output.log.held = until > now_ms();
	process->release_at = process->output.log.held ? until : NEVER;
	output_regulate(&process->output);
}

static void forget(struct process *process)
{
	if (process->outcome == OUTCOME_RUNNING) {
		running_count--;
		cgroup_retire(process->cgroup);
	} else {
		exited_count--;
	}
	link_fail(process->read_tag, STEP_FIND_PROCESS, ESRCH);
	TAILQ_REMOVE(&processes, process, by_age);
	loop_close(&process->report);
	input_close(&process->input);
	output_clear(&process->output);
	free(process);
}

static void answer_spawn(struct process *process)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, AF_PID, (uint64_t)process->pid_in_guest);
	link_reply(process->spawn_tag, &fields);
	process->spawn_tag = 0;
}

static void on_report(struct source *report)
{
	struct process *process = container_of(report, struct process, report);
	struct spawn_failure failure;
	if (read(report->fd, &failure, sizeof(failure)) == sizeof(failure)) {
		link_fail(process->spawn_tag, failure.step, failure.errnum);
		forget(process);
	} else {
		loop_close(report);
		answer_spawn(process);
	}
}

static void record_exit(struct process *process, int status)
{
	bool killed = WIFSIGNALED(status);
	process->code = killed ? WTERMSIG(status) : WEXITSTATUS(status);
	if (!killed)
		process->outcome = OUTCOME_EXITED;
	else if (process->timed_out)
		process->outcome = OUTCOME_TIMED_OUT;
	else
		process->outcome = OUTCOME_SIGNALED;
	process->oom_killed = cgroup_saw_oom_kill(process->cgroup);
	process->disk_full = disk_is_full();
	process->ended_ms = wall_ms();
	process->kill_at = NEVER;
	process->forget_at = deadline_in(RECORD_LIFETIME);
	running_count--;
	exited_count++;
	/* Records are forgotten from the front, in the order of their exits. */
	TAILQ_REMOVE(&processes, process, by_age);
	TAILQ_INSERT_TAIL(&processes, process, by_age);
	output_log_mark_exited(&process->output.log);
	input_close(&process->input);
	if (process->has_terminal)
		output_finish_terminal(&process->output);
	else
		output_finish(&process->output);
	serve_reader(process);
	cgroup_retire(process->cgroup);
}

static struct process *find_running(pid_t pid)
{
	struct process *process;
	TAILQ_FOREACH(process, &processes, by_age)
		if (process->pid == pid && process->outcome == OUTCOME_RUNNING)
			return process;
	return NULL;
}

/* As init we also reap every orphan. */
static void on_child_signal(struct source *signals)
{
	struct signalfd_siginfo ignored;
	if (read(signals->fd, &ignored, sizeof(ignored)) < 0)
		return;
	/* A fork bomb supplies orphans without end; the signal brings us back for the rest. */
	for (int reaped = 0; reaped < 64; reaped++) {
		int status;
		pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
		if (pid <= 0)
			return;
		struct process *process = find_running(pid);
		if (process)
			record_exit(process, status);
		init_note_exit(pid);
	}
	raise(SIGCHLD);
}

int processes_init(struct error *err)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	child_signals.fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	child_signals.ready = on_child_signal;
	if (child_signals.fd < 0)
		return error_sys(err, "watch for exits");
	loop_want(&child_signals, EPOLLIN);
	return 0;
}

static bool has_reader(const struct process *process)
{
	return process->output.log.held && process->release_at == NEVER;
}

static void time_out(struct process *process)
{
	process->kill_at = NEVER;
	process->timed_out = true;
	if (process->spares_children)
		kill(process->pid, SIGKILL);
	else
		cgroup_kill(process->cgroup);
}

int64_t processes_run_timers(void)
{
	int64_t now = now_ms();
	int64_t next_due = NEVER;
	for (struct process *process = TAILQ_FIRST(&processes), *next; process; process = next) {
		next = TAILQ_NEXT(process, by_age);
		if (process->kill_at <= now)
			time_out(process);
		if (process->release_at <= now)
			hold_output(process, 0);
		bool spent = process->outcome != OUTCOME_RUNNING && !has_reader(process);
		if (spent && (process->forget_at <= now || exited_count > AGENT_EXITED_MAX)) {
			forget(process);
			continue;
		}
		int64_t ends_at = spent ? process->forget_at : process->kill_at;
		next_due = lesser(next_due, ends_at);
		next_due = lesser(next_due, process->release_at);
	}
	return next_due;
}

void processes_forget_requests(void)
{
	struct process *process;
	TAILQ_FOREACH(process, &processes, by_age)
		process->spawn_tag = process->read_tag = process->input.tag = 0;
}

/* While the daemon is away nobody can read, so output that had a reader stays held. */
void processes_note_presence(bool daemon_is_there)
{
	int64_t until = daemon_is_there ? deadline_in(AGENT_RECONNECT_GRACE) : NEVER;
	struct process *process;
	TAILQ_FOREACH(process, &processes, by_age)
		if (process->output.log.held && !process->read_tag)
			hold_output(process, until);
}

struct process *process_find(const char *id)
{
	struct process *process;
	TAILQ_FOREACH(process, &processes, by_age)
		if (text_equal(process->id, id))
			return process;
	return NULL;
}

/* Returns NULL with errno set. */
static struct process *create(const char *id, struct bytes request)
{
	if (running_count >= AGENT_RUNNING_MAX) {
		errno = EAGAIN;
		return NULL;
	}
	unsigned cgroup;
	struct child child;
	auto_fd int cgroup_fd = cgroup_open_fresh(&cgroup);
	if (cgroup_fd < 0 || spawn(request, cgroup_fd, &child) < 0) {
		int errnum = errno;
		cgroup_retire(cgroup);
		errno = errnum;
		return NULL;
	}
	uint64_t timeout = field_get_u64(request, AF_TIMEOUT_MS);
	struct process *process = xzalloc(sizeof(*process));
	*process = (struct process){
		.pid = child.pid,
		.pid_in_guest = pid_in_guest(child.pid),
		.cgroup = cgroup,
		.has_terminal = field_get_u64(request, AF_COLUMNS),
		.spares_children = field_get_u64(request, AF_SPARES_CHILDREN),
		.report = { .fd = child.report, .ready = on_report },
		.kill_at = timeout ? deadline_in((int64_t)timeout) : NEVER,
		.forget_at = NEVER,
		.used_ms = wall_ms(),
	};
	text_copy(process->id, id);
	input_init(&process->input, child.input);
	output_init(&process->output, child.output, child.errors, on_output);
	loop_want(&process->report, EPOLLIN);
	TAILQ_INSERT_TAIL(&processes, process, by_age);
	running_count++;
	return process;
}

void process_start(uint32_t tag, struct bytes request)
{
	const char *id = field_get_text(request, AF_ID);
	if (!id) {
		link_fail(tag, STEP_FORK, EINVAL);
		return;
	}
	/* The request is repeated if the link broke before it was answered. */
	struct process *process = process_find(id);
	if (!process)
		process = create(id, request);
	if (!process) {
		link_fail(tag, STEP_FORK, errno);
		return;
	}
	process->spawn_tag = tag;
	hold_output(process, NEVER);
	if (process->report.fd < 0)
		answer_spawn(process);
}

void process_read(struct process *process, uint32_t tag, struct bytes request)
{
	link_fail(process->read_tag, STEP_OTHER, ECANCELED);
	process->read_tag = tag;
	process->read_after = field_get_u64(request, AF_AFTER);
	output_log_seek(&process->output.log, process->read_after);
	hold_output(process, NEVER);
	serve_reader(process);
}

void process_detach(struct process *process, uint32_t tag, struct bytes request)
{
	link_fail(process->read_tag, STEP_OTHER, ECANCELED);
	process->read_tag = 0;
	process->used_ms = wall_ms();
	hold_output(process, deadline_in(AGENT_DETACH_GRACE));
	link_reply(tag, NULL);
}

void process_input(struct process *process, uint32_t tag, struct bytes request)
{
	input_feed(&process->input, tag, request);
}

static int terminal_of(const struct process *process)
{
	return process->output.pipes[0].source.fd;
}

void process_resize(struct process *process, uint32_t tag, struct bytes request)
{
	if (process->has_terminal)
		terminal_resize(terminal_of(process), request);
	link_reply(tag, NULL);
}

static void hang_up(int terminal)
{
	auto_fd int peer = ioctl(terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY);
	if (peer >= 0)
		ioctl(peer, TIOCVHANGUP);
}

/* On a terminal it is the job in the foreground that is meant, unless the session is to end. */
static void signal_terminal(const struct process *process, int number)
{
	pid_t job = tcgetpgrp(terminal_of(process));
	bool has_job = job > 1 && job != process->pid;
	if (has_job)
		kill(-job, number);
	if (!has_job || number == SIGHUP || number == SIGKILL)
		kill(-process->pid, number);
	/* A shell can miss the signal on its way into a read, but not the end of its input. */
	if (number == SIGHUP)
		hang_up(terminal_of(process));
}

static void send_signal(const struct process *process, int number)
{
	if (process->has_terminal)
		signal_terminal(process, number);
	else
		kill(-process->pid, number);
}

void process_signal(struct process *process, uint32_t tag, struct bytes request)
{
	/* The tree may outlive the command. Its process group's number may have been reused. */
	if (field_get_u64(request, AF_WHOLE_TREE))
		cgroup_kill(process->cgroup);
	else if (process->outcome == OUTCOME_RUNNING)
		send_signal(process, (int)field_get_u64(request, AF_SIGNAL));
	link_reply(tag, NULL);
}

void process_describe(struct process *process, uint32_t tag, struct bytes request)
{
	scoped(buffer) fields = { 0 };
	put_description(process, &fields);
	link_reply(tag, &fields);
}

void processes_describe(uint32_t tag)
{
	scoped(buffer) fields = { 0 };
	struct process *process;
	TAILQ_FOREACH(process, &processes, by_age)
		put_description(process, &fields);
	link_reply(tag, &fields);
}
