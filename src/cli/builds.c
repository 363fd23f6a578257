/* template import, build and save. */
#include "cli/builds.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/pack.h"
#include "base/alloc.h"
#include "base/encoding.h"
#include "base/fd.h"
#include "build/registry.h"
#include "cli/body.h"
#include "cli/build_log.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/console.h"
#include "cli/context.h"
#include "cli/logins.h"
#include "cli/policy.h"
#include "cli/templates.h"
#include "command/flags.h"
#include "command/print.h"

#define UPLOAD_TIMEOUT MINUTES(15)
#define RETRIES_MAX 240

struct build_flags {
	bool is_shared, is_quiet, json, no_cache;
	const char *start, *ready, *ready_timeout;
	struct size_flags size;
	struct policy_flags policy;
};

// clang-format off
#define BUILD_FLAGS(flags) FLAGS( \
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

struct build {
	struct build_flags flags;
	struct client *client;
	json_t *body, *reply;
	struct context context; /* its path is NULL if there is none */
	struct path name, route;
};

static void build_clear(struct build *build)
{
	policy_flags_clear(&build->flags.policy);
	json_decref(build->body);
	json_decref(build->reply);
	context_clear(&build->context);
}

/* All of them have one name. */
static int set_tags(struct build *build, const char *const *references, struct error *err)
{
	json_t *tags = json_array();
	json_object_set_new(build->body, "publish_tags", tags);
	build->name = path_of("%.*s", (int)strcspn(*references, ":"), *references);
	for (; *references; references++) {
		const char *rest = text_after(*references, build->name.text);
		if (!rest || (*rest && *rest != ':') ||
		    !text_made_of(build->name.text, LETTERS DIGITS "._-", 1, 128))
			return error_set(
				err, ERR_INVALID,
				"'%s' is not NAME[:TAG], with one name of letters, digits or . _ -",
				*references);
		json_array_append_new(tags, json_text(*rest ? rest + 1 : "latest"));
	}
	return 0;
}

static int add_flags(struct build *build, struct error *err)
{
	const struct build_flags *flags = &build->flags;
	json_t *body = build->body;
	json_auto_t *policy = NULL, *secrets = policy_own_secrets(&flags->policy, err);
	if (!secrets || policy_from_flags(build->client, &flags->policy, &policy, err) < 0)
		return -1;
	json_object_update_new(body,
			       json_pack("{sO* sO so sb sb}", "network_policy", policy, "secrets",
					 secrets, "resources", size_view(&flags->size), "force",
					 flags->no_cache, "context", build->context.path != NULL));
	if (set_text(body, "start_command", flags->start, err) < 0 ||
	    set_text(body, "ready_command", flags->ready, err) < 0)
		return -1;
	return set_text(body, "ready_timeout", flags->ready_timeout, err);
}

static int follow(struct build *build, struct error *err)
{
	scoped(buffer) held = { 0 };
	for (int64_t offset = 0, failures = 0;;) {
		json_auto_t *reply = NULL;
		struct path path =
			path_of("%s?log_offset=%lld", build->route.text, (long long)offset);
		if (client_call(build->client,
				&(struct client_request){ "GET", path.text, .wait = true }, &reply,
				err) < 0) {
			if (!client_may_retry(err) || ++failures > RETRIES_MAX || !fiber_sleep(250))
				return -1;
			continue;
		}
		failures = 0;
		const char *log = json_get_text(reply, "log");
		if (!log)
			return error_foreign_reply(err);
		int64_t missed = json_get_int(reply, "log_offset") - (int64_t)strlen(log) - offset;
		offset = json_get_int(reply, "log_offset");
		if (!build->flags.is_quiet && missed > 0)
			print_warning("%lld bytes of the log came too fast, and are lost",
				      (long long)missed);
		bool goes_on =
			text_among(json_get_text(reply, "state"), STRINGS("pending", "running"));
		if (!build->flags.is_quiet)
			build_log_show(&held, log, !goes_on);
		if (goes_on)
			continue;
		json_object_del(reply, "log");
		build->reply = json_incref(reply);
		const char *why = json_get_text(reply, "error");
		if (!json_get_text(reply, "content_hash"))
			return error_set(err, ERR_PRECONDITION, "%s",
					 why ? why : "the build has failed");
		return 0;
	}
}

/* A build that nobody waits for any more is cancelled. */
static int carry_out(void *arg, struct error *err)
{
	struct build *build = arg;
	json_auto_t *accepted = NULL;
	struct path start =
		path_of("%s/builds", template_route(build->name.text, build->flags.is_shared).text);
	if (add_flags(build, err) < 0 ||
	    client_call(build->client, &(struct client_request){ "POST", start.text, build->body },
			&accepted, err) < 0)
		return -1;
	if (!id_valid(json_get_text(accepted, "job_id"), "bld_"))
		return error_foreign_reply(err);
	build->route = path_of("/v1/builds/%s", json_get_text(accepted, "job_id"));
	struct path context = path_of("%s/context", build->route.text);
	if ((!build->context.path ||
	     client_call(build->client,
			 &(struct client_request){ "PUT", context.text, .produce = context_produce,
						   .context = &build->context,
						   .timeout = UPLOAD_TIMEOUT },
			 NULL, err) == 0) &&
	    follow(build, err) == 0)
		return 0;
	fiber_clear_interrupt();
	if (!build->reply)
		client_call(build->client,
			    &(struct client_request){ "POST",
						      path_of("%s:cancel", build->route.text).text,
						      .timeout = SECONDS(20), .wait = true },
			    NULL, &(struct error){ 0 });
	return -1;
}

static int run_and_print(struct build *build)
{
	struct error err;
	int signal_number = 0;
	console_catch_signals();
	if (console_run_step(carry_out, build, &signal_number, &err) < 0)
		return signal_number ? 128 + signal_number : fail(&err, 1);
	if (build->flags.json)
		print_json(build->reply);
	else
		print_line(path_of("%s@%s", build->name.text,
				   json_get_text(build->reply, "content_hash"))
				   .text);
	return 0;
}

/* As skopeo writes them, or simply a path. Returns NULL for a registry's image. */
static char *local_image(const char *source, const char **tag)
{
	static const char *const forms[] = { "oci:", "oci-archive:", "docker-archive:" };
	FOREACH(form, forms) {
		const char *path = text_after(source, *form),
			   *colon = path ? strchr(path, ':') : NULL;
		*tag = colon ? colon + 1 : NULL;
		if (path)
			return xformat("%.*s", (int)strcspn(path, ":"), path);
	}
	struct stat status;
	bool is_path = text_equal(source, "-") || strchr("./", source[0]) ||
		       (stat(source, &status) == 0 && S_ISREG(status.st_mode)) ||
		       file_exists(AT_FDCWD, path_of("%s/oci-layout", source).text);
	return is_path ? xstrdup(source) : NULL;
}

static int set_image(struct build *build, const char *image, const char *login, struct error *err)
{
	struct image_ref ref;
	if (image_ref_parse(image, &ref, err) < 0)
		return -1;
	json_t *logins = login ? json_object() : logins_for_registry(ref.host, err);
	if (json_object_set_new(build->body, "registry_logins", logins) < 0)
		return -1;
	if (login && logins_add(logins, ref.host, login, err) < 0)
		return -1;
	return set_text(build->body, "image", image, err);
}

static int set_archive(struct build *build, const char *path, const char *tag, struct error *err)
{
	build->context.path = path;
	json_object_set_new(build->body, "image_archive", json_true());
	if (!text_equal(path, "-") && !file_exists(AT_FDCWD, path))
		return error_sys(err, "%s", path);
	return set_text(build->body, "image", tag, err);
}

static struct path last_name(const char *source)
{
	char name[TAR_NAME_MAX];
	pack_name_of(source, name);
	return path_of("%.*s", (int)strcspn(name, "@"), name);
}

int template_import_main(char **argv)
{
	scoped(build) build = { .body = json_object() };
	const char *login = getenv("AIRLOCK_REGISTRY_LOGIN"), *tag;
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
	auto_free char *path = local_image(argv[0], &tag);
	struct path name = last_name(path ? path : argv[0]);
	if (path)
		name.text[strcspn(name.text, ".")] = 0;
	owned(client) client = build.client = connect_to_server(&err);
	if (!client || set_tags(&build, STRINGS(argv[1] ? argv[1] : name.text), &err) < 0 ||
	    (path ? set_archive(&build, path, tag, &err)
		  : set_image(&build, argv[0], login, &err)) < 0)
		return fail(&err, 1);
	return run_and_print(&build);
}

static int read_text(const char *path, struct buffer *text, struct error *err)
{
	bool is_piped = text_equal(path, "-");
	if (is_piped && fd_read_all(STDIN_FILENO, text, MIB(1)) < 0)
		return error_sys(err, "read standard input");
	if (!is_piped && file_read(AT_FDCWD, path, text, err) < 0)
		return -1;
	if (strlen(buffer_text(text)) != text->len || !text_is_utf8(buffer_text(text)))
		return error_set(err, ERR_INVALID, "%s is not UTF-8 text", path);
	return 0;
}

/* An argument may name a registry too. */
static int set_dockerfile(struct build *build, const char *path, struct error *err)
{
	scoped(buffer) text = { 0 };
	if (read_text(path, &text, err) < 0 ||
	    set_text(build->body, "dockerfile", buffer_text(&text), err) < 0)
		return -1;
	json_write(json_object_get(build->body, "build_args"), &text);
	return json_object_set_new(build->body, "registry_logins",
				   logins_for_text(buffer_text(&text), err));
}

int template_build_main(char **argv)
{
	scoped(build) build = { .body = json_object() };
	scoped(strings) tags = { 0 }, arguments = { 0 };
	const char *file = NULL, *recipe = NULL, *target = NULL;
	// clang-format off
	const struct flag own[] = {
		{ "tag", 't', "NAME[:TAG]", "What to call it (default: the folder's name)", .list = &tags },
		{ "file", 'f', "FILE", "The Dockerfile, or - (default: FOLDER/Dockerfile)", .text = &file },
		{ "recipe", 0, "FILE", "SPACE's recipe JSON instead", .text = &recipe },
		{ "build-arg", 0, "NAME[=VALUE]", "Set an ARG, or pass your variable on", .list = &arguments },
		{ "target", 0, "STAGE", "Stop after this stage", .text = &target },
		{ 0 },
	};
	// clang-format on
	const struct usage usage = {
		.synopsis = "template build [FLAG...] [FOLDER]",
		.about = "Builds a template. Its steps run in a sandbox, which reaches only what "
			 "the network\nflags allow. FOLDER is what COPY copies from: by default "
			 "this one, for a Dockerfile.",
		.tables = { own, BUILD_FLAGS(build.flags) },
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	const char *given = argv[0] ? argv[0] : ".";
	struct path folder, usual = path_of("%s/Dockerfile", given);
	if (!realpath(given, folder.text)) {
		error_sys(&err, "%s", given);
		return fail(&err, 1);
	}
	build.context.path = argv[0] || !(recipe || text_equal(file, "-")) ? folder.text : NULL;
	file = recipe ? recipe : file ? file : usual.text;
	if (!tags.count)
		strings_add(&tags, "%s", last_name(folder.text).text);
	owned(client) client = build.client = connect_to_server(&err);
	if (!client || set_tags(&build, (const char *const *)tags.items, &err) < 0 ||
	    json_object_set_new(build.body, "build_args", pairs_to_json(&arguments, true, &err)) <
		    0 ||
	    (recipe ? json_object_set_new(build.body, "recipe", json_read_file(recipe, &err))
		    : set_dockerfile(&build, file, &err)) < 0 ||
	    (build.context.path && context_read_ignores(&build.context, file, &err) < 0) ||
	    set_text(build.body, "target", target, &err) < 0)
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
	owned(client) client = build.client = connect_to_sandbox(argv[0], &id, &err);
	if (!client || set_tags(&build, STRINGS(argv[1]), &err) < 0 ||
	    set_text(build.body, "sandbox_id", id.text, &err) < 0)
		return fail(&err, 1);
	return run_and_print(&build);
}

int template_for_image(struct client *client, const char *image, struct path *template,
		       struct error *err)
{
	struct path name = last_name(image);
	*template = path_of("%.*s-%.12s", (int)lesser(strspn(name.text, LETTERS DIGITS "._-"), 100),
			    name.text, digest_of(bytes_of_text(image)).hex);
	json_auto_t *known = template_variant(client, template->text, err);
	if (known || err->kind != ERR_NOT_FOUND)
		return known ? 0 : -1;
	scoped(build) build = { .client = client, .body = json_object() };
	fprintf(stderr, "airlock: importing %s as the template %s\n", image, template->text);
	if (set_tags(&build, STRINGS(template->text), err) < 0 ||
	    set_image(&build, image, getenv("AIRLOCK_REGISTRY_LOGIN"), err) < 0)
		return -1;
	return carry_out(&build, err);
}
