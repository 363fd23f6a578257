#include "agent/environment/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/environment/environment_files.h"
#include "agent/environment/trust.h"
#include "agent/environment/variables.h"
#include "agent/system/systemd.h"
#include "wire/agent_protocol.h"
#include "wire/fields.h"

static struct strings given;     /* by the daemon: the image's, the sandbox's and placeholders */
static struct strings published; /* the defaults, and then `given` */
static bool is_init_behind;

static void add_defaults(struct strings *variables)
{
	strings_add(variables, "PATH=" GUEST_PATH);
	strings_add(variables, "LANG=C.UTF-8");
	trust_add_variables(variables);
}

static void take_given(struct bytes request)
{
	scoped(strings) all = { 0 };
	if (!field_get_texts(request, AF_ENV, &all))
		return;
	uint64_t count = field_get_u64(request, AF_SHARED_ENV);
	strings_clear(&given);
	for (size_t i = 0; i < lesser(count, all.count); i++)
		strings_add(&given, "%s", all.items[i]);
}

void environment_update(struct bytes request)
{
	if (field_get(request, AF_SHARED_ENV).len)
		take_given(request);
	scoped(strings) shared = { 0 };
	add_defaults(&shared);
	for (size_t i = 0; i < given.count; i++)
		strings_add(&shared, "%s", given.items[i]);
	if (variables_equal(&shared, &published))
		return;

	trust_extend_bundles(&shared);
	struct error err;
	if (environment_files_write(&shared, &err) < 0) {
		fprintf(stderr, "airlock-agent: %s\n", err.text);
		return;
	}
	strings_clear(&published);
	published = shared;
	shared = (struct strings){ 0 };
	is_init_behind = true;
}

void environment_update_if_unset(struct bytes fields)
{
	if (!given.count)
		environment_update(fields);
}

void environment_tell_init(void)
{
	if (is_init_behind)
		systemd_import_variables(&published);
}

void environment_note_init_told(void)
{
	is_init_behind = false;
}

static void put_all(const struct strings *variables)
{
	for (size_t i = 0; i < variables->count; i++)
		putenv(variables->items[i]);
}

void environment_enter(const struct passwd *user, const struct strings *variables)
{
	static struct strings defaults; /* putenv keeps the texts */
	add_defaults(&defaults);
	clearenv();
	put_all(&defaults);
	setenv("HOME", user->pw_dir, true);
	setenv("USER", user->pw_name, true);
	setenv("LOGNAME", user->pw_name, true);
	if (isatty(STDIN_FILENO))
		setenv("TERM", "xterm-256color", true);
	put_all(variables);

	const char *path = variables_find(variables, "PATH");
	if (path && !text_equal(path, variables_find(&published, "PATH")))
		setenv(COMMAND_PATH_VARIABLE, path, true);
}
