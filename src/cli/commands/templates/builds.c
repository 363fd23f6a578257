/* template import, build and save. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "cli/commands/commands.h"
#include "cli/io/console.h"
#include "cli/requests/builds.h"
#include "cli/requests/connect.h"
#include "cli/requests/logins.h"
#include "cli/requests/mounts.h"
#include "command/flags.h"
#include "command/print.h"

// clang-format off
#define BUILD_FLAGS(flags) FLAGS( \
	{ "init", 0, "PATH", "Boot this init in every sandbox, such as /sbin/init", \
	  .text = &(flags).init }, \
	{ "start", 0, "COMMAND", "Run this now, so that every sandbox begins with it up", \
	  .text = &(flags).start }, \
	{ "ready", 0, "COMMAND", "Wait until this succeeds; alone, it starts the image's CMD", \
	  .text = &(flags).ready }, \
	{ "ready-timeout", 0, "TIME", "How long (default: 5m)", .text = &(flags).ready_timeout }, \
	{ "no-cache", 0, NULL, "Use nothing from earlier builds", .on = &(flags).no_cache }, \
	{ "shared", 0, NULL, "For every organisation (needs an admin key)", .on = &(flags).is_shared }, \
	{ "quiet", 'q', NULL, "Show no log", .on = &(flags).is_quiet }, \
	{ "json", 0, NULL, "Print JSON", .on = &(flags).json }), \
	SIZE_FLAGS((flags).size), POLICY_FLAGS((flags).policy)
// clang-format on

static int build_step(void *build, struct error *err)
{
	return build_run(build, err);
}

static int run_and_print(struct build *build)
{
	int status = console_run_command(build_step, build);
	if (status)
		return status;
	const char *digest = json_get_text(build->reply, "content_hash");
	if (build->flags.json)
		print_json(build->reply);
	else
		print_line(path_of("%s@%s", build->name.text, digest).text);
	return 0;
}

static bool is_local_path(const char *source)
{
	struct stat status;
	if (text_equal(source, "-") || strchr("./", source[0]))
		return true;
	if (stat(source, &status) == 0 && S_ISREG(status.st_mode))
		return true;
	return file_exists(AT_FDCWD, path_of("%s/oci-layout", source).text);
}

/* Reads a path, or skopeo's TRANSPORT:PATH[:TAG]. Returns the path, or NULL for a registry's image.
 */
static char *local_image(const char *source, const char **tag)
{
	static const char *const transports[] = { "oci:", "oci-archive:", "docker-archive:" };
	*tag = NULL;
	FOREACH(transport, transports) {
		const char *path = text_after(source, *transport);
		if (!path)
			continue;
		size_t length = strcspn(path, ":");
		if (path[length])
			*tag = path + length + 1;
		return xformat("%.*s", (int)length, path);
	}
	if (!is_local_path(source))
		return NULL;
	return xstrdup(source);
}

static int set_archive(struct build *build, const char *path, const char *tag, struct error *err)
{
	build->context.path = path;
	json_object_set_new(build->body, "image_archive", json_true());
	if (!text_equal(path, "-") && !file_exists(AT_FDCWD, path))
		return error_sys(err, "%s", path);
	return set_text(build->body, "image", tag, err);
}

/* Without a `name`, the template is called after the source, and a file loses its extension. */
static int name_import(struct build *build, const char *source, const char *path, const char *name,
		       struct error *err)
{
	struct path usual = default_template_name(path ? path : source);
	if (path)
		usual.text[strcspn(usual.text, ".")] = 0;
	return build_set_tags(build, STRINGS(name ? name : usual.text), err);
}

int template_import_main(char **argv)
{
	scoped(build) build = { .body = json_object() };
	const char *login = getenv("AIRLOCK_REGISTRY_LOGIN");
	const struct usage usage = {
		.synopsis = "template import [FLAG...] SOURCE [NAME[:TAG]]",
		.about = "Makes a template of a container image. SOURCE is an image in a registry, "
			 "a\n"
			 "`docker save` archive, an OCI layout, or - for an archive on standard "
			 "input.\n"
			 "oci:PATH:TAG and docker-archive:PATH:TAG pick one image of several.",
		.tables = { FLAGS({ "creds", 0, "USER:PASSWORD",
				    "The login (default: $AIRLOCK_REGISTRY_LOGIN, or Docker's)",
				    .text = &login }),
			    BUILD_FLAGS(build.flags) },
		.min_operands = 1,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);

	struct error err;
	const char *tag;
	auto_free char *path = local_image(argv[0], &tag);
	owned(client) client = connect_to_server(&err);
	build.client = client;
	if (!client || name_import(&build, argv[0], path, argv[1], &err) < 0)
		return fail(&err, 1);
	if (path && set_archive(&build, path, tag, &err) < 0)
		return fail(&err, 1);
	if (!path && build_set_image(&build, argv[0], login, &err) < 0)
		return fail(&err, 1);
	return run_and_print(&build);
}

static int read_text(const char *path, struct buffer *text, struct error *err)
{
	if (text_equal(path, "-")) {
		if (fd_read_all(STDIN_FILENO, text, MIB(1)) < 0)
			return error_sys(err, "read standard input");
	} else if (file_read(AT_FDCWD, path, text, err) < 0) {
		return -1;
	}
	if (strlen(buffer_text(text)) != text->len || !text_is_utf8(buffer_text(text)))
		return error_set(err, ERR_INVALID, "%s is not UTF-8 text", path);
	return 0;
}

/* Also sets the logins of the registries that the Dockerfile or a build argument names. */
static int set_dockerfile(struct build *build, const char *path, struct error *err)
{
	scoped(buffer) text = { 0 };
	if (read_text(path, &text, err) < 0 ||
	    set_text(build->body, "dockerfile", buffer_text(&text), err) < 0)
		return -1;
	json_write(json_object_get(build->body, "build_args"), &text);
	json_t *logins = logins_for_text(buffer_text(&text), err);
	if (!logins)
		return -1;
	return json_object_set_new(build->body, "registry_logins", logins);
}

static int set_recipe(struct build *build, const char *path, struct error *err)
{
	json_t *recipe = json_read_file(path, err);
	if (!recipe)
		return -1;
	return json_object_set_new(build->body, "recipe", recipe);
}

struct source_flags {
	struct strings tags, arguments;
	const char *dockerfile, *recipe, *target;
};

static void source_flags_clear(struct source_flags *flags)
{
	strings_clear(&flags->tags);
	strings_clear(&flags->arguments);
}

static int set_source(struct build *build, const struct source_flags *flags, struct error *err)
{
	if (build_set_tags(build, (const char *const *)flags->tags.items, err) < 0)
		return -1;
	json_t *arguments = pairs_to_json(&flags->arguments, true, err);
	if (!arguments)
		return -1;
	json_object_set_new(build->body, "build_args", arguments);

	const char *file = flags->recipe ? flags->recipe : flags->dockerfile;
	if (flags->recipe && set_recipe(build, file, err) < 0)
		return -1;
	if (!flags->recipe && set_dockerfile(build, file, err) < 0)
		return -1;
	if (build->context.path && build_context_read_ignores(&build->context, file, err) < 0)
		return -1;
	return set_text(build->body, "target", flags->target, err);
}

int template_build_main(char **argv)
{
	scoped(build) build = { .body = json_object() };
	scoped(source_flags) source = { 0 };
	// clang-format off
	const struct flag own[] = {
		{ "tag", 't', "NAME[:TAG]", "What to call it (default: the folder's name)", .list = &source.tags },
		{ "file", 'f', "FILE", "The Dockerfile, or - (default: FOLDER/Dockerfile)", .text = &source.dockerfile },
		{ "recipe", 0, "FILE", "SPACE's recipe JSON instead", .text = &source.recipe },
		{ "build-arg", 0, "NAME[=VALUE]", "Set an ARG, or pass your variable on", .list = &source.arguments },
		{ "target", 0, "STAGE", "Stop after this stage", .text = &source.target },
		{ 0 },
	};
	// clang-format on
	const struct usage usage = {
		.synopsis = "template build [FLAG...] [FOLDER]",
		.about = "Builds a template. Its steps run in a sandbox, which reaches only what "
			 "the network\nflags allow. FOLDER is what COPY copies from: by default "
			 "this one, for a Dockerfile.",
		.tables = { own, FLAGS(VOLUME_FLAG(build.flags.volumes)),
			    BUILD_FLAGS(build.flags) },
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	struct error err;
	const char *given = argv[0] ? argv[0] : ".";
	struct path folder;
	if (!realpath(given, folder.text)) {
		error_sys(&err, "%s", given);
		return fail(&err, 1);
	}
	bool has_dockerfile_on_disk = !source.recipe && !text_equal(source.dockerfile, "-");
	if (argv[0] || has_dockerfile_on_disk)
		build.context.path = folder.text;
	struct path usual_dockerfile = path_of("%s/Dockerfile", given);
	if (!source.dockerfile)
		source.dockerfile = usual_dockerfile.text;
	if (!source.tags.count)
		strings_add(&source.tags, "%s", default_template_name(folder.text).text);

	owned(client) client = connect_to_server(&err);
	build.client = client;
	if (!client || set_source(&build, &source, &err) < 0)
		return fail(&err, 1);
	return run_and_print(&build);
}

int template_save_main(char **argv)
{
	scoped(build) build = { .body = json_object() };
	const struct usage usage = {
		.synopsis = "template save [FLAG...] SANDBOX NAME[:TAG]",
		.about = "Makes a template of a sandbox's files, while it runs on. To keep its "
			 "processes too,\ntake a snapshot.",
		.tables = { BUILD_FLAGS(build.flags) },
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	struct error err;
	struct id id;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	build.client = client;
	if (!client || build_set_tags(&build, STRINGS(argv[1]), &err) < 0 ||
	    set_text(build.body, "sandbox_id", id.text, &err) < 0)
		return fail(&err, 1);
	return run_and_print(&build);
}
