#include "api/e2b/steps.h"

#include "api/e2b/names.h"
#include "base/alloc.h"
#include "build/sources/uploads.h"
#include "build/syntax/words.h"

#define ADD_USER(name) \
	"id " name " >/dev/null 2>&1 || useradd -m -s /bin/bash " name " || adduser -D " name "\n"

/* What E2B gives every image, and its SDKs take for granted. */
// clang-format off
static const char provisioning[] =
	"missing=\n"
	"for pair in bash:bash sudo:sudo curl:curl git:git ss:iproute2 pgrep:procps; do\n"
	"  command -v ${pair%:*} >/dev/null || missing=\"$missing ${pair#*:}\"\n"
	"done\n"
	"if [ -z \"$missing\" ]; then :\n"
	"elif command -v apk >/dev/null; then apk add --no-cache ca-certificates $missing\n"
	"else apt-get update &&\n"
	"  DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \\\n"
	"    ca-certificates $missing\n"
	"fi || echo \"warning: could not install:$missing\"\n"
	"set -e\n"
	ADD_USER(DEFAULT_USER)
	"mkdir -p /code /usr/local /etc/sudoers.d\n"
	"echo '" DEFAULT_USER " ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/" DEFAULT_USER "\n"
	"chmod 440 /etc/sudoers.d/" DEFAULT_USER "\n"
	"find /code /usr/local -type d -exec chmod 777 {} +\n";
// clang-format on

struct translation {
	struct e2b_call *call;
	struct plan *plan;
	size_t number; /* of the step; 0 for the base */
	bool ends_caching;
	struct path user;
};

static struct path home_of(const char *user)
{
	struct path name = path_of("%.*s", (int)lesser(strcspn(user, ":"), 256), user);
	if (text_among(name.text, STRINGS("root", "0")))
		return path_of("/root");
	return path_of("/home/%s", name.text);
}

/* Takes `rest` and `shown`. */
static struct instruction *add(struct translation *to, enum keyword keyword, char *rest,
			       char *shown, struct error *err)
{
	struct instruction *instruction = plan_add(to->plan, keyword, "step", to->number, err);
	if (!instruction) {
		free(rest);
		free(shown);
		return NULL;
	}
	if (!to->number)
		text_copy(instruction->place, "base");
	instruction->rest = rest;
	instruction->shown = shown;
	instruction->ends_caching = to->ends_caching;
	instruction->home = xstrdup(home_of(to->user.text).text);
	return instruction;
}

static int run_as_root(struct translation *to, const char *script, const char *user,
		       struct error *err)
{
	struct instruction *run =
		add(to, KEYWORD_RUN, xstrdup(""), xformat("set up the user %s", user), err);
	if (!run)
		return -1;
	run->list = json_pack("[ssss]", "/bin/sh", "-c", script, user);
	instruction_set_flag(run, "user", "root");
	return 0;
}

static int become(struct translation *to, const char *user, struct error *err)
{
	to->user = path_of("%.256s", user);
	if (!add(to, KEYWORD_USER, word_quote(user), xformat("USER %s", user), err))
		return -1;
	return 0;
}

static char *quoted_path(const struct translation *to, const char *path)
{
	bool is_from_home = text_equal(path, "~") || text_after(path, "~/");
	auto_free char *whole = xformat("%s%s", is_from_home ? home_of(to->user.text).text : "",
					path + is_from_home);
	return word_quote(whole);
}

/* `args` has as many as the table below says. */
typedef int translator(struct translation *to, const json_t *step, char *const *args,
		       struct error *err);

static int translate_run(struct translation *to, const json_t *step, char *const *args,
			 struct error *err)
{
	struct instruction *run =
		add(to, KEYWORD_RUN, xstrdup(args[0]), xformat("RUN %s", args[0]), err);
	if (!run)
		return -1;
	run->failure = xformat("failed to run command '%.200s'", args[0]);
	if (args[1] && *args[1])
		instruction_set_flag(run, "user", args[1]);
	return 0;
}

/* The client has matched the pattern, and has sent nothing else. */
static int translate_copy(struct translation *to, const json_t *step, char *const *args,
			  struct error *err)
{
	const char *hash = json_get_text(step, "filesHash");
	owned(bundle) files =
		uploads_open(to->call->services->uploads, &to->call->caller, hash ? hash : "", err);
	if (!files && err->kind == ERR_NOT_FOUND)
		return error_set(err, ERR_INVALID, "its files have not been uploaded");
	if (!files)
		return -1;

	size_t fixed = strcspn(args[0], "*?[{");
	bool is_pattern = args[0][fixed] && !bundle_find(files, args[0]);
	while (is_pattern && fixed && args[0][fixed - 1] != '/')
		fixed--;
	auto_free char *source =
		is_pattern ? xformat("%.*s.", (int)fixed, args[0]) : xstrdup(args[0]);
	auto_free char *from = word_quote(source), *target = quoted_path(to, args[1]);
	const char *owner = args[2] && *args[2] ? args[2] : to->user.text,
		   *mode = args[2] && args[3] ? args[3] : "";
	auto_free char *quoted_owner = word_quote(owner);
	struct instruction *copy = add(to, KEYWORD_COPY, xformat("%s %s", from, target),
				       xformat("COPY %s %s", args[0], args[1]), err);
	if (!copy)
		return -1;
	copy->context = take(files);
	instruction_set_flag(copy, "chown", quoted_owner);
	instruction_set_flag(copy, "chmod", mode);
	return 0;
}

/* Variables are expanded, and nothing else. */
static int translate_env(struct translation *to, const json_t *step, char *const *args,
			 struct error *err)
{
	scoped(buffer) rest = { 0 }, names = { 0 };
	for (; args[0]; args += 2) {
		if (!args[1] || !text_made_of(args[0], LETTERS DIGITS "_.-", 1, 128))
			return error_set(err, ERR_INVALID, "ENV takes pairs of a name and a value");
		buffer_printf(&names, " %s", args[0]);
		buffer_printf(&rest, " %s=\"", args[0]);
		for (const char *at = args[1]; *at; at++)
			buffer_printf(&rest, "%s%c", strchr("\"\\", *at) ? "\\" : "", *at);
		buffer_add_text(&rest, "\"");
	}
	if (!add(to, KEYWORD_ENV, xstrdup(buffer_text(&rest)),
		 xformat("ENV%s", buffer_text(&names)), err))
		return -1;
	return 0;
}

static int translate_workdir(struct translation *to, const json_t *step, char *const *args,
			     struct error *err)
{
	if (!add(to, KEYWORD_WORKDIR, quoted_path(to, args[0]), xformat("WORKDIR %s", args[0]),
		 err))
		return -1;
	return 0;
}

static int translate_user(struct translation *to, const json_t *step, char *const *args,
			  struct error *err)
{
	bool may_be_new = !text_among(args[0], STRINGS("root", DEFAULT_USER)) &&
			  !strchr(args[0], ':') && !strchr(DIGITS "-", args[0][0]);
	if (may_be_new && run_as_root(to, ADD_USER("\"$0\""), args[0], err) < 0)
		return -1;
	return become(to, args[0], err);
}

static int read_step(struct translation *to, const json_t *step, struct error *err)
{
	static const struct {
		const char *type;
		size_t fewest, most;
		translator *translate;
	} kinds[] = {
		{ "RUN", 1, 2, translate_run },   { "COPY", 2, 4, translate_copy },
		{ "ENV", 0, 512, translate_env }, { "WORKDIR", 1, 1, translate_workdir },
		{ "USER", 1, 1, translate_user },
	};
	scoped(strings) args = { 0 };
	const char *type = "";
	if (member_text(step, "type", &type, err) < 0 ||
	    member_texts(step, "args", &args, err) < 0 ||
	    member_bool(step, "force", &to->ends_caching, err) < 0)
		return -1;
	FOREACH(kind, kinds) {
		if (!text_equal(kind->type, type))
			continue;
		if (args.count < kind->fewest || args.count > kind->most)
			return error_set(err, ERR_INVALID, "%s takes %zu to %zu args", type,
					 kind->fewest, kind->most);
		if (args.count)
			return kind->translate(to, step, args.items, err);
		return 0;
	}
	return error_set(err, ERR_INVALID, "Airlock does not support a step of type '%.40s'", type);
}

static int read_base(struct translation *to, struct error *err)
{
	const char *image = NULL, *name = NULL;
	if (member_text(to->call->body, "fromImage", &image, err) < 0 ||
	    member_text(to->call->body, "fromTemplate", &name, err) < 0)
		return -1;
	if (!image == !name)
		return error_set(err, ERR_INVALID, "give one of fromImage and fromTemplate");
	if (text_among(image, STRINGS("e2bdev/base", "e2bdev/base:latest")))
		name = BASE_TEMPLATE;

	scoped(template) template = { 0 };
	scoped(variant) variant = { 0 };
	struct path reference;
	if (name && e2b_find_template(to->call, name, &reference, &template, &variant, err) < 0)
		return -1;
	struct instruction *from = add(to, KEYWORD_FROM, word_quote(name ? reference.text : image),
				       xformat("FROM %s", name ? name : image), err);
	if (!from)
		return -1;
	instruction_set_flag(from, name ? "template" : "without-workdir", "only");

	const char *user = json_get_text(variant.config, "user");
	if (!user && !text_equal(template.name, SEED_TEMPLATE) &&
	    run_as_root(to, provisioning, DEFAULT_USER, err) < 0)
		return -1;
	struct instruction *shell =
		add(to, KEYWORD_SHELL, xstrdup(""), xstrdup("SHELL /bin/bash -l -c"), err);
	if (!shell)
		return -1;
	shell->list = json_pack("[sss]", "/bin/bash", "-l", "-c");
	return become(to, user ? user : DEFAULT_USER, err);
}

int e2b_read_plan(struct e2b_call *call, struct plan *plan, struct error *err)
{
	struct translation to = { call, plan };
	json_t *steps = NULL;
	plan->escape = '\\';
	if (member_of_type(call->body, "steps", JSON_ARRAY, &steps, err) < 0 ||
	    read_base(&to, err) < 0)
		return -1;
	while (to.number < json_array_size(steps))
		if (read_step(&to, json_array_get(steps, to.number++), err) < 0)
			return error_wrap(err, "step %zu", to.number);
	return 0;
}
