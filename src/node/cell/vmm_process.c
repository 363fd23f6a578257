#include "node/cell/vmm_process.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"

#define CONSOLE_IN_ERROR_MAX 280

struct vmm_process *vmm_process_hold(struct vmm_process *process)
{
	process->references++;
	return process;
}

void vmm_process_release(struct vmm_process *process)
{
	if (!process || --process->references)
		return;
	vm_clear(&process->vm);
	watch_free(process->pidfd);
	fd_close(&process->vm.run_dir);
	free(process);
}

static void watch_for_exit(void *arg)
{
	owned(vmm_process) process = arg;
	while (vm_alive(&process->vm))
		watch_readable(process->pidfd, NEVER);
	process->exited = true;
	waitq_wake(&process->changed);
	if (!process->ending)
		process->listener.on_crash(process->listener.context, process->id);
}

struct vmm_process *vmm_process_open(struct cells *cells, const char *id, const struct vm *vm,
				     struct crash_listener listener, struct error *err)
{
	owned(vmm_process) process = xzalloc(sizeof(*process));
	*process = (struct vmm_process){ .references = 1, .vm = *vm, .listener = listener };
	process->vm.run_dir = -1;
	text_copy(process->id, id);
	if (cells_open(cells, id, &process->vm.pidfd, &process->vm.run_dir, err) < 0)
		return NULL;
	process->pidfd = watch_new(process->vm.pidfd, err);
	if (!process->pidfd)
		return NULL;
	if (fiber_spawn(watch_for_exit, process, err) < 0)
		return NULL;
	vmm_process_hold(process); /* for that fiber */
	return take(process);
}

void vmm_process_await_exit(struct vmm_process *process, int64_t deadline)
{
	while (!process->exited)
		if (!waitq_wait(&process->changed, deadline))
			return;
}

void vmm_process_read_console(const struct vmm_process *process, size_t most, struct buffer *text)
{
	/* The VMM owns the folder, and may have put anything under that name. */
	auto_fd int console = openat(process->vm.run_dir, CELL_CONSOLE,
				     O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;
	if (console < 0 || fstat(console, &status) < 0 || !S_ISREG(status.st_mode))
		return;
	size_t size = lesser((size_t)status.st_size, most);
	ssize_t got = pread(console, buffer_room(text, size), size, status.st_size - (off_t)size);
	buffer_grew(text, got < 0 ? 0 : (size_t)got);
}

void vmm_process_explain(const struct vmm_process *process, struct error *err)
{
	scoped(buffer) text = { 0 };
	vmm_process_read_console(process, CONSOLE_IN_ERROR_MAX, &text);
	if (!text.len)
		return;
	char *tail = (char *)text.at;
	for (char *at = tail; *at; at++)
		if (*at == '\r' || *at == '\n')
			*at = ' ';
	text_make_printable(tail);
	error_set(err, err->kind, "%s; its console ends: %s", err->text, tail);
}
