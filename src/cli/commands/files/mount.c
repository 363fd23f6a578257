/* mount and unmount. */
#include <signal.h>
#include <stdio.h>

#include "base/signals.h"
#include "cli/commands/commands.h"
#include "cli/requests/connect.h"
#include "cli/requests/mounts.h"
#include "cli/requests/remote_path.h"
#include "command/print.h"

static int open_sandbox_path(struct remote_path *remote, const char *operand, struct error *err)
{
	if (is_volume_path(operand) || !is_remote_path(operand))
		return error_set(err, ERR_INVALID, "'%s' is not SANDBOX:PATH", operand);
	return remote_path_open(remote, operand, err);
}

static int serve_until_interrupted(const struct remote_path *remote, const struct mount_text *mount)
{
	struct error err;
	const struct folder_destination destination = { remote->client, remote->sandbox,
							remote->user, fiber_self() };
	owned(served_folder) folder = served_folder_new(mount, &err);
	if (!folder || served_folder_mount(folder, &destination, &err) < 0)
		return fail(&err, 1);
	signals_catch((const int[]){ SIGINT, SIGTERM, SIGHUP, 0 });
	print_line(path_of("Serving %s at %s", mount->source.text, mount->path.text).text);
	fflush(stdout);
	int signal_number = signals_next(NEVER);
	fiber_clear_interrupt();
	return signal_number ? 0 : 1;
}

int mount_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	const struct usage usage = {
		.synopsis = "mount [FLAG...] VOLUME|./FOLDER SANDBOX:PATH[:ro]",
		.about = "Mounts a volume in a sandbox, or serves it a local folder until it is "
			 "interrupted.\nA folder's git hooks and git configuration are read-only, "
			 "unless PATH ends in :unprotected.",
		.tables = { FLAGS(
			{ "user", 'u', "USER",
			  "Who seems to own a folder's files (default: the template's user)",
			  .text = &remote.user }) },
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	struct error err;
	struct mount_text mount;
	if (open_sandbox_path(&remote, argv[1], &err) < 0 ||
	    mount_text_join(argv[0], remote.path, &mount, &err) < 0)
		return fail(&err, 1);
	if (mount.is_local)
		return serve_until_interrupted(&remote, &mount);
	if (mount_volume(remote.client, remote.sandbox.text, &mount, &err) < 0)
		return fail(&err, 1);
	return 0;
}

int unmount_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	const struct usage usage = {
		.synopsis = "unmount SANDBOX:PATH",
		.about = "Unmounts a volume. Files that are still open there fail from then on.",
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	struct mount_text mount;
	if (open_sandbox_path(&remote, argv[0], &err) < 0 ||
	    mount_text_join("", remote.path, &mount, &err) < 0)
		return fail(&err, 1);
	json_auto_t *body = json_pack("{so}", "mount", json_text(mount.path.text));
	struct path route = path_of("/v1/sandboxes/%s:unmount", remote.sandbox.text);
	struct client_request request = { "POST", route.text, body };
	if (client_operate(remote.client, &request, &(struct id){ 0 }, &err) < 0)
		return fail(&err, 1);
	return 0;
}
