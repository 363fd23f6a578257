#include "cli/io/console.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/task.h"
#include "cli/io/guest_text.h"
#include "cli/io/stdio.h"
#include "client/events.h"
#include "client/input.h"
#include "command/print.h"

#define INTERRUPTS_TO_KILL 3

struct console {
	struct client *client;
	const struct console_options *options;
	struct path process; /* the route of the command's process */
	bool has_started, is_over;
	struct ended_command end; /* filled in as the command runs */
	int status;
	struct stdio *stdio;
	struct guest_text errors;
	struct waitq on_start;
	struct fiber *follower;
	struct task signals, input;
};

void console_catch_signals(void)
{
	signals_catch(
		(const int[]){ SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, 0 });
}

/* Skips SIGWINCH, because a command without a terminal has no size. Returns 0 if interrupted. */
static int next_signal(void)
{
	for (;;) {
		int number = signals_next(NEVER);
		if (number != SIGWINCH)
			return number;
	}
}

struct step_guard {
	struct fiber *runner;
	int *signal_number;
};

static void guard_step(void *arg)
{
	struct step_guard *step = arg;
	*step->signal_number = next_signal();
	if (*step->signal_number && fiber_sleep(SECONDS(1)))
		fiber_interrupt(step->runner);
}

int console_run_step(int (*step)(void *, struct error *), void *arg, int *signal_number,
		     struct error *err)
{
	struct step_guard guard = { fiber_self(), signal_number };
	struct task task;
	if (task_start(&task, guard_step, &guard, err) < 0)
		return -1;
	fiber_yield(); /* a signal may have come already */
	int result = step(arg, err);
	task_clear(&task);
	fiber_clear_interrupt();
	return result;
}

int console_run_command(int (*step)(void *, struct error *), void *arg)
{
	struct error err;
	int signal_number = 0;
	console_catch_signals();
	if (console_run_step(step, arg, &signal_number, &err) == 0)
		return 0;
	/* Ctrl-C also ends a helper such as git, whose failure we may have seen first. */
	if (!signal_number)
		signal_number = signals_next(deadline_in(1));
	if (signal_number && signal_number != SIGWINCH)
		return 128 + signal_number;
	if (err.errnum == EPIPE)
		return 128 + SIGPIPE;
	return fail(&err, 1);
}

static int post(struct console *console, const char *action, json_t *body, struct error *err)
{
	struct path path = path_of("%s:%s", console->process.text, action);
	/* Whoever pressed Ctrl-C is not kept waiting by a server that has stalled. */
	struct client_request request = { "POST", path.text, body, .timeout = SECONDS(10) };
	return client_call(console->client, &request, NULL, err);
}

static int kill_command(struct console *console, struct error *err)
{
	return post(console, "kill", NULL, err);
}

static bool await_start(struct console *console)
{
	while (!console->has_started && waitq_wait(&console->on_start, NEVER))
		continue;
	return !console->is_over;
}

static void mark_over(struct console *console)
{
	console->is_over = true;
	stdio_cancel(console->stdio);
}

static void forward_input(void *arg)
{
	struct console *console = arg;
	scoped(buffer) block = { 0 };
	struct error err;
	uint64_t offset = 0;
	while (await_start(console)) {
		if (stdio_read(console->stdio, &block, &err) < 0) {
			if (console->is_over)
				break;
			report_error(&err);
		}
		/* A conflict means that the command has closed its input, which is no error. */
		if (client_send_input(console->client, console->process.text, offset,
				      buffer_bytes(&block), &err) < 0) {
			if (!console->is_over && err.kind != ERR_CONFLICT)
				report_error(&err);
			break;
		}
		if (!block.len)
			break;
		offset += block.len;
	}
}

static int send_signal(struct console *console, int number)
{
	json_auto_t *body = json_pack("{si}", "signal", number);
	return post(console, "signal", body, &(struct error){ 0 });
}

static void forward_signals(void *arg)
{
	struct console *console = arg;
	int interrupts = 0;
	while (!console->is_over) {
		int number = next_signal();
		if (!number)
			return;
		if (number == SIGINT || number == SIGTERM)
			interrupts++;
		bool may_forward = console->has_started && interrupts < INTERRUPTS_TO_KILL;
		if (may_forward && send_signal(console, number) == 0)
			continue;
		if (number == SIGUSR1 || number == SIGUSR2 || console->is_over)
			continue;

		/* The command has not started, cannot be reached, or ignores us, so we abandon it.
		 */
		console->status = 128 + number;
		mark_over(console);
		fiber_interrupt(console->follower);
	}
}

void print_shortages(struct client *client, const struct ended_command *command)
{
	scoped(strings) advice = { 0 };
	shortage_advise(client, command, &advice);
	for (size_t i = 0; i < advice.count; i++)
		fprintf(stderr, "airlock: %s\n", advice.items[i]);
}

static void note_exit(struct console *console, const json_t *event)
{
	console->status = (int)json_get_int(event, "exit_code");
	if (console->options->json)
		return;
	console->end.exit = event;
	print_shortages(console->client, &console->end);
	if (text_equal(json_get_text(event, "status"), "timed_out"))
		fputs("airlock: the command timed out\n", stderr);
}

int status_of_failure(const json_t *event)
{
	const char *reason = json_get_text(json_object_get(event, "details"), "reason");
	if (text_equal(reason, "program_not_found"))
		return EXIT_NOT_FOUND;
	if (text_among(reason, STRINGS("program_not_executable", "bad_cwd", "bad_user")))
		return EXIT_CANNOT_RUN;
	return EXIT_AIRLOCK;
}

static int print_event(struct console *console, const json_t *event, struct bytes output,
		       struct error *err)
{
	scoped(buffer) encoded = { 0 }, line = { 0 };
	json_auto_t *whole = json_deep_copy(event);
	base64_encode(output, &encoded);
	if (output.len)
		json_object_set_new(whole, "data_base64", json_string(buffer_text(&encoded)));
	json_write(whole, &line);
	buffer_add_text(&line, "\n");
	return stdio_write(console->stdio, STDOUT_FILENO, buffer_bytes(&line), err);
}

static int on_event(void *arg, const json_t *event, struct bytes output, struct error *err)
{
	struct console *console = arg;
	const char *type = json_get_text(event, "type");
	if (text_equal(type, "process_started")) {
		console->has_started = true;
		waitq_wake(&console->on_start);
	} else if (text_equal(type, "process_exited")) {
		note_exit(console, event);
	} else if (text_equal(type, "error")) {
		console->status = status_of_failure(event);
	} else if (text_equal(type, "resync_required") && !console->options->json) {
		fputs("airlock: some output was lost while the connection was down\n", stderr);
	}

	if (console->options->json)
		return print_event(console, event, output, err);
	complaints_note(&console->end.complaints, output);
	int fd = text_equal(type, "stderr") ? STDERR_FILENO : STDOUT_FILENO;
	if (fd == STDERR_FILENO && console->options->errors_are_text) {
		struct byte_sink sink = guest_text_sink(&console->errors);
		return sink.put(sink.context, output, err);
	}
	return stdio_write(console->stdio, fd, output, err);
}

static void stop_helpers(struct console *console)
{
	mark_over(console);
	fiber_clear_interrupt();
	task_clear(&console->signals);
	task_clear(&console->input);
}

static int start_helpers(struct console *console, struct error *err)
{
	if (task_start(&console->signals, forward_signals, console, err) < 0)
		return -1;
	if (console->options->forward_stdin)
		return task_start(&console->input, forward_input, console, err);
	return 0;
}

int console_attach(struct client *client, const json_t *command,
		   const struct console_options *options)
{
	scoped(stdio) stdio = stdio_open();
	struct console console = {
		.client = client,
		.options = options,
		.process = path_of("/v1/sandboxes/%s/processes/%s",
				   json_get_text(command, "sandbox_id"),
				   json_get_text(command, "process_id")),
		.end.sandbox_id = json_get_text(command, "sandbox_id"),
		.end.has_own_sandbox = options->has_own_sandbox,
		.status = EXIT_AIRLOCK,
		.stdio = &stdio,
		.errors.stream = stderr,
		.follower = fiber_self(),
	};
	struct error err;
	int result = start_helpers(&console, &err);
	fiber_yield(); /* a signal may have come already */
	if (result == 0)
		result = client_follow(client, command, on_event, &console, &err);
	bool abandoned = console.is_over;
	stop_helpers(&console);
	if (result == 0)
		return console.status;

	/* An errno means that our own output has failed. Nobody reads the command's output any
	 * more, so it is killed, as in a local pipeline. */
	if (abandoned || err.errnum)
		kill_command(&console, &(struct error){ 0 });
	if (abandoned)
		return console.status;
	if (err.errnum == EPIPE)
		return 128 + SIGPIPE;
	return fail(&err, err.errnum ? EXIT_AIRLOCK : console.status);
}
