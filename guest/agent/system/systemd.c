#include "agent/system/systemd.h"

#include <stdlib.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "agent/environment/environment_files.h"
#include "agent/environment/variables.h"
#include "agent/loop.h"
#include "base/alloc.h"
#include "base/file.h"

#define GENERATORS "/run/systemd/system-environment-generators"
#define JOURNAL_SETTINGS "/run/systemd/journald.conf.d"
#define IMPORT_SECONDS_MAX 15

static const char *const folders[] = {
	"/run/systemd", "/run/systemd/system", GENERATORS, JOURNAL_SETTINGS, "/run/tmpfiles.d",
};

static const char *const masked[] = {
	/* Nobody is at the console. */
	"/run/systemd/system/console-getty.service",
	"/run/systemd/system/getty@.service",
	"/run/systemd/system/systemd-firstboot.service",
	/* The agent has set up the network, so this would wait until its time-out. */
	"/run/systemd/system/systemd-networkd-wait-online.service",
	/* The agent has made those devices, and an image may lack the program for it. */
	"/run/systemd/system/kmod-static-nodes.service",
	/* Each sandbox has its own machine id, which must stay off the disk. */
	"/run/systemd/system/systemd-machine-id-commit.service",
	/* A login session would take `su` out of its command's cgroup, where no kill finds it. */
	"/run/systemd/system/systemd-logind.service",
	/* Files in /tmp last as in any other sandbox. */
	"/run/systemd/system/tmp.mount",
	"/run/tmpfiles.d/tmp.conf",
};

static struct source notifications;
static void (*on_ready)(void);

static int add_file(const char *path, const char *name, const char *text, mode_t mode,
		    struct error *err)
{
	auto_fd int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return file_replace(folder, name, bytes_of_text(text), mode, err);
}

static int configure(struct error *err)
{
	if (mount("tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=20%") < 0)
		return error_sys(err, "mount /run");
	FOREACH(folder, folders)
		if (folder_ensure(AT_FDCWD, *folder, 0755, err) < 0)
			return -1;
	FOREACH(path, masked)
		if (symlink("/dev/null", *path) < 0)
			return error_sys(err, "create %s", *path);
	if (add_file(GENERATORS, "00-airlock", "#!/bin/sh\nexec cat " ENVIRONMENT_FILE "\n", 0755,
		     err) < 0)
		return -1;
	/* On the disk, journalctl would look under the machine id, which a fork changes. */
	return add_file(JOURNAL_SETTINGS, "airlock.conf", "[Journal]\nStorage=volatile\n", 0644,
			err);
}

/* A notification is a datagram of lines, as sd_notify(3) describes. */
static void on_notification(struct source *source)
{
	char text[4096] = "\n";
	if (read(source->fd, text + 1, sizeof(text) - 2) < 0)
		return;
	if (strstr(text, "\nREADY=1"))
		on_ready();
}

static int listen_for_notifications(struct error *err)
{
	const struct sockaddr_un address = { AF_UNIX, SYSTEMD_NOTIFY_SOCKET };
	notifications.fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (notifications.fd < 0)
		return error_sys(err, "open a socket");
	if (bind(notifications.fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return error_sys(err, "listen on %s", address.sun_path);
	notifications.ready = on_notification;
	loop_want(&notifications, EPOLLIN);
	return 0;
}

int systemd_prepare(void (*ready)(void), struct error *err)
{
	if (!file_exists(AT_FDCWD, GUEST_SYSTEMD))
		return 0;
	on_ready = ready;
	if (configure(err) < 0)
		return -1;
	return listen_for_notifications(err);
}

static _Noreturn void execute_import(const struct strings *variables)
{
	struct strings argv = { 0 };
	strings_add_all(&argv, STRINGS("/bin/systemctl", "import-environment"));
	clearenv();
	for (size_t i = 0; i < variables->count; i++) {
		char *item = variables->items[i];
		auto_free char *name = xformat("%.*s", (int)strcspn(item, "="), item);
		if (!variable_is_for_every_user(name))
			continue;
		putenv(item);
		/* systemd refuses the whole list if a name is in it twice. */
		if (!strings_contain(&argv, name))
			strings_add(&argv, "%s", name);
	}
	alarm(IMPORT_SECONDS_MAX);
	execv(argv.items[0], argv.items);
	_exit(127);
}

void systemd_import_variables(const struct strings *variables)
{
	if (!on_ready || !systemd_is_program("/proc/1/exe"))
		return;
	pid_t pid = fork();
	if (pid == 0)
		execute_import(variables);
	if (pid > 0)
		waitpid(pid, NULL, 0);
}

bool systemd_is_program(const char *exe_link)
{
	struct stat running, installed;
	if (stat(exe_link, &running) < 0 || stat(GUEST_SYSTEMD, &installed) < 0)
		return false;
	return running.st_dev == installed.st_dev && running.st_ino == installed.st_ino;
}
