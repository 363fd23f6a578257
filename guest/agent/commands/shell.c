#include "agent/commands/shell.h"

#include <fcntl.h>

#include "agent/commands/cgroups.h"
#include "agent/system/init.h"
#include "base/file.h"

/* A script goes by its own name, and so is never taken for a shell. */
static bool is_sleeping_shell(pid_t pid)
{
	static const char *const shells[] = { "sh",  "ash",  "bash", "dash", "fish",
					      "ksh", "mksh", "tcsh", "zsh" };
	scoped(buffer) stat = { 0 };
	struct error err;
	if (file_read(AT_FDCWD, proc_path(pid, "stat").text, &stat, &err) < 0)
		return false;
	FOREACH(shell, shells)
		if (text_after(buffer_text(&stat), path_of("%d (%s) S ", pid, *shell).text))
			return true;
	return false;
}

bool shell_is_idle(pid_t pid, unsigned cgroup)
{
	if (!cgroup_holds_only(cgroup, pid) || !is_sleeping_shell(pid))
		return false;
	/* The shell may have started a child since the first look, and be sleeping for that. */
	return cgroup_holds_only(cgroup, pid);
}
