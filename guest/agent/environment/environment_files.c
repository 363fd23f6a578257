#include "agent/environment/environment_files.h"

#include <stdio.h>

#include "agent/environment/settings.h"
#include "agent/environment/variables.h"
#include "base/alloc.h"
#include "base/file.h"

#define PROFILE_FILE GUEST_MEMORY_FOLDER "/profile"
#define SUDOERS_FILE GUEST_MEMORY_FOLDER "/sudoers"
#define PLAIN_FILE GUEST_MEMORY_FOLDER "/plain-environment" /* for pam_env and sudo's env_file */
#define SU_FILE GUEST_MEMORY_FOLDER "/su-environment"
#define PLAIN_LINE_MAX 1000 /* older versions of pam_env stop at a longer line */

/* The hooks sort first, so that the image's own settings can build on them or override them. */
#define PROFILE_HOOK "/etc/profile.d/00-airlock.sh"
#define SUDOERS_HOOK "/etc/sudoers.d/00-airlock"
#define INIT_SCRIPT_HOOKS "/lib/lsb/init-functions.d"

static const char *const pam_stacks[] = {
	"/etc/pam.d/common-session", /* Debian */
	"/etc/pam.d/common-session-noninteractive",
	"/etc/pam.d/system-auth", /* Fedora */
	"/etc/pam.d/password-auth",
};

static const char pam_hook[] =
	"# The sandbox's variables. A plain su skips the last line, and keeps its caller's.\n"
	"session optional pam_env.so envfile=" SU_FILE "\n"
	"session [success=1 default=ignore] pam_succeed_if.so quiet service = su\n"
	"session optional pam_env.so envfile=" PLAIN_FILE "\n";

/* Puts $airlock_path back if /etc/profile has replaced it, ahead of the folders that only the
 * replacement has. It starts no process, since it runs for each of E2B's commands. */
static const char restore_path[] = "airlock_path=${" COMMAND_PATH_VARIABLE ":-$airlock_path}\n"
				   "case :${PATH-}: in\n"
				   "*:\"$airlock_path\":*) ;;\n"
				   "*)\n"
				   "\tairlock_rest=${PATH:+$PATH:}\n"
				   "\twhile [ \"$airlock_rest\" ]; do\n"
				   "\t\tcase :$airlock_path: in\n"
				   "\t\t*:\"${airlock_rest%%:*}\":*) ;;\n"
				   "\t\t*) airlock_path=$airlock_path:${airlock_rest%%:*} ;;\n"
				   "\t\tesac\n"
				   "\t\tairlock_rest=${airlock_rest#*:}\n"
				   "\tdone\n"
				   "\texport PATH=\"$airlock_path\"\n"
				   "esac\n"
				   "unset airlock_path airlock_rest\n";

static bool has_hooks, has_pam_hook;

static void report(const struct error *err)
{
	fprintf(stderr, "airlock-agent: %s\n", err->text);
}

static void link_hook(const char *path, const char *target)
{
	struct error err;
	if (settings_link(path, target, &err) < 0)
		report(&err);
}

static void append_hook(const char *path, const char *text)
{
	struct error err;
	if (settings_append(path, text, &err) < 0)
		report(&err);
}

/* A hook that fails, as on a full disk, must not cost the sandbox or the other hooks. */
static void install_hooks(void)
{
	link_hook(SUDOERS_HOOK, SUDOERS_FILE);
	link_hook(PROFILE_HOOK, PROFILE_FILE);
	if (file_exists(AT_FDCWD, "/bin/sh") && !settings_mention("/etc/profile", "profile.d"))
		append_hook("/etc/profile", ". " PROFILE_HOOK "\n");
	if (file_exists(AT_FDCWD, INIT_SCRIPT_HOOKS))
		link_hook(INIT_SCRIPT_HOOKS "/00-airlock", PROFILE_FILE);
	FOREACH(stack, pam_stacks) {
		if (file_exists(AT_FDCWD, *stack)) {
			append_hook(*stack, pam_hook);
			has_pam_hook = true;
		}
	}
}

struct contents {
	struct buffer environment, profile, plain, su, sudoers;
};

static void contents_clear(struct contents *contents)
{
	buffer_clear(&contents->environment);
	buffer_clear(&contents->profile);
	buffer_clear(&contents->plain);
	buffer_clear(&contents->su);
	buffer_clear(&contents->sudoers);
}

static void put_assignment(struct buffer *out, const char *name, const char *value)
{
	buffer_printf(out, "%s=\"", name);
	for (; *value; value++) {
		if (strchr("\"\\$`", *value))
			buffer_add_text(out, "\\");
		buffer_add(out, bytes_of(value, 1));
	}
	buffer_add_text(out, "\"\n");
}

/* A variable that the shell has inherited stays, because it may be the command's own. */
static void put_in_profile(struct buffer *profile, const char *name, const char *value)
{
	buffer_printf(profile, "[ \"${%s+set}\" ] || export ", name);
	put_assignment(profile, name, value);
}

/* False for a value that pam_env and sudo would cut short. Their format has no escapes. */
static bool put_plain(struct buffer *out, const char *name, const char *value)
{
	if (strlen(name) + strlen(value) >= PLAIN_LINE_MAX || strpbrk(value, "#\n"))
		return false;
	buffer_printf(out, "%s=\"%s\"\n", name, value);
	return true;
}

static void put_secure_path(struct buffer *sudoers, const char *path)
{
	if (!path[0] || strpbrk(path, "\"\\\n"))
		return;
	/* Root's tools stay within reach of sudo if the sandbox's PATH leaves them out. */
	const char *more = strstr(path, GUEST_PATH) ? "" : ":" GUEST_PATH;
	buffer_printf(sudoers, "Defaults secure_path=\"%s%s\"\n", path, more);
}

static void compose(const struct strings *variables, struct contents *contents)
{
	for (size_t i = 0; i < variables->count; i++) {
		const char *item = variables->items[i];
		auto_free char *name = xformat("%.*s", (int)strcspn(item, "="), item);
		const char *value = variables_find(variables, name);
		bool is_last = value == item + strlen(name) + 1;
		if (!is_last || !variable_is_for_every_user(name))
			continue;
		put_assignment(&contents->environment, name, value);
		put_in_profile(&contents->profile, name, value);
		/* sudo keeps the caller's value only as a last resort, so that a user whom it
		 * restricts cannot choose root's other variables. */
		if (!put_plain(&contents->plain, name, value))
			buffer_printf(&contents->sudoers, "Defaults env_keep += \"%s\"\n", name);
	}
	const char *path = variables_find(variables, "PATH");
	put_assignment(&contents->profile, "airlock_path", path);
	buffer_add_text(&contents->profile, restore_path);
	put_secure_path(&contents->sudoers, path);
	/* In Ubuntu, even a plain su replaces its caller's PATH by the one in this file. */
	if (settings_mention("/etc/environment", "PATH="))
		put_plain(&contents->su, "PATH", path);
	/* sudo-rs does not know this setting, and always has PAM. */
	if (!has_pam_hook)
		buffer_add_text(&contents->sudoers, "Defaults env_file=" PLAIN_FILE "\n");
}

static int replace(int folder, const char *path, const struct buffer *text, mode_t mode,
		   struct error *err)
{
	return file_replace(folder, basename(path), buffer_bytes(text), mode, err);
}

int environment_files_write(const struct strings *variables, struct error *err)
{
	if (!has_hooks)
		install_hooks();
	has_hooks = true;

	scoped(contents) contents = { 0 };
	compose(variables, &contents);
	auto_fd int folder = open(GUEST_MEMORY_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "open " GUEST_MEMORY_FOLDER);
	if (replace(folder, ENVIRONMENT_FILE, &contents.environment, 0644, err) < 0)
		return -1;
	if (replace(folder, PROFILE_FILE, &contents.profile, 0644, err) < 0)
		return -1;
	if (replace(folder, PLAIN_FILE, &contents.plain, 0644, err) < 0)
		return -1;
	if (replace(folder, SU_FILE, &contents.su, 0644, err) < 0)
		return -1;
	return replace(folder, SUDOERS_FILE, &contents.sudoers, 0440, err);
}
