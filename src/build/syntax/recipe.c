#include "build/syntax/recipe.h"

#include "base/alloc.h"
#include "base/encoding.h"
#include "build/syntax/words.h"
#include "control/common/limits.h"

/* A recipe's strings are literal, so they are quoted against the expansion of a plan's words. */
static void add_quoted(struct buffer *out, const char *before, const char *text)
{
	auto_free char *quoted = word_quote(text);
	buffer_printf(out, "%s%s", before, quoted);
}

static int add_words(const json_t *step, const char *key, struct buffer *out, struct error *err)
{
	scoped(strings) words = { 0 };
	if (member_texts(step, key, &words, err) < 0)
		return -1;
	for (size_t i = 0; i < words.count; i++)
		add_quoted(out, " ", words.items[i]);
	return 0;
}

typedef int translator(const json_t *step, struct instruction *instruction, struct buffer *rest,
		       struct error *err);

static int translate_run(const json_t *step, struct instruction *instruction, struct buffer *rest,
			 struct error *err)
{
	const char *command = NULL, *user = "root";
	if (member_required(step, "command", err) < 0 ||
	    member_text(step, "command", &command, err) < 0 ||
	    member_text(step, "user", &user, err) < 0)
		return -1;
	instruction_set_flag(instruction, "user", user);
	buffer_add_text(rest, command);
	return 0;
}

static int translate_env(const json_t *step, struct instruction *instruction, struct buffer *rest,
			 struct error *err)
{
	json_t *variables = NULL, *value;
	const char *name;
	if (member_of_type(step, "vars", JSON_OBJECT, &variables, err) < 0 ||
	    check_env(variables, true, err) < 0)
		return -1;
	json_object_foreach(variables, name, value) {
		buffer_printf(rest, "%s%s", rest->len ? " " : "", name);
		add_quoted(rest, "=", json_string_value(value));
	}
	return 0;
}

static int translate_packages(const json_t *step, struct instruction *instruction,
			      struct buffer *rest, struct error *err)
{
	static const struct {
		const char *name, *command;
	} managers[] = {
		{ "apt", "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y "
			 "--no-install-recommends" },
		{ "pip", "python3 -m pip install --no-cache-dir" },
		{ "npm", "npm install" },
		{ "npm_global", "npm install --global" },
	};
	FOREACH(manager, managers)
		if (text_equal(json_get_text(step, "manager"), manager->name))
			buffer_add_text(rest, manager->command);
	if (!rest->len)
		return error_set(err, ERR_INVALID, "manager must be apt, pip, npm or npm_global");
	instruction_set_flag(instruction, "user", "root");
	if (add_words(step, "extra_args", rest, err) < 0)
		return -1;
	return add_words(step, "packages", rest, err);
}

static int translate_playwright(const json_t *step, struct instruction *instruction,
				struct buffer *rest, struct error *err)
{
	instruction_set_flag(instruction, "user", "root");
	buffer_add_text(
		rest, "$(command -v playwright || echo npx --yes playwright) install --with-deps");
	return add_words(step, "browsers", rest, err);
}

static int translate_copy(const json_t *step, struct instruction *instruction, struct buffer *rest,
			  struct error *err)
{
	const char *target = NULL, *encoded = NULL, *blob = NULL;
	scoped(buffer) data = { 0 };
	if (member_required(step, "dest", err) < 0 || member_text(step, "dest", &target, err) < 0 ||
	    member_text(step, "inline_bytes_base64", &encoded, err) < 0 ||
	    member_text(step, "blob_sha256", &blob, err) < 0)
		return -1;
	bool is_blob = blob && !encoded && digest_valid(blob);
	bool is_inline = encoded && !blob && base64_decode(bytes_of_text(encoded), &data);
	if (!is_blob && !is_inline)
		return error_set(err, ERR_INVALID,
				 "give either base64 in inline_bytes_base64, or 64 hex digits in "
				 "blob_sha256");
	if (blob)
		instruction_set_flag(instruction, "blob", blob);
	else
		json_array_append_new(instruction->heredocs,
				      json_pack("{ss ss}", "name", "inline", "base64", encoded));
	add_quoted(rest, blob ? "blob " : "<<inline ", target);
	return 0;
}

static int translate_runtime(const json_t *step, struct instruction *instruction,
			     struct buffer *rest, struct error *err)
{
	json_t *apps = NULL;
	if (member_of_type(step, "apps", JSON_ARRAY, &apps, err) < 0 ||
	    plan_check_services(apps, err) < 0)
		return -1;
	instruction->list = apps ? json_incref(apps) : json_array();
	return 0;
}

// clang-format off
static const struct kind {
	const char *name;
	enum keyword keyword;
	translator *translate;
	const char *const *members;
} kinds[] = {
	{ "run",                KEYWORD_RUN,      translate_run,        STRINGS("command", "user") },
	{ "env",                KEYWORD_ENV,      translate_env,        STRINGS("vars") },
	{ "package_install",    KEYWORD_RUN,      translate_packages,   STRINGS("manager", "packages", "extra_args") },
	{ "playwright_install", KEYWORD_RUN,      translate_playwright, STRINGS("browsers") },
	{ "copy",               KEYWORD_COPY,     translate_copy,       STRINGS("dest", "inline_bytes_base64", "blob_sha256") },
	{ "set_runtime",        KEYWORD_SERVICES, translate_runtime,    STRINGS("apps") },
	{ "clear_runtime",      KEYWORD_SERVICES, translate_runtime,    STRINGS(NULL) },
};
// clang-format on

static const struct kind *find_kind(const char *name)
{
	FOREACH(kind, kinds)
		if (text_equal(kind->name, name))
			return kind;
	return NULL;
}

static int read_step(json_t *step, size_t number, struct plan *plan, struct error *err)
{
	const char *name = json_object_iter_key(json_object_iter(step));
	const json_t *arguments = name ? json_object_get(step, name) : NULL;
	if (json_object_size(step) != 1 || !json_is_object(arguments))
		return error_set(err, ERR_WRONG_SHAPE, "a step is an object with one object in it");
	const struct kind *kind = find_kind(name);
	if (!kind)
		return error_set(err, ERR_INVALID, "the step %.40s is not supported", name);

	scoped(buffer) rest = { 0 };
	struct instruction *instruction = plan_add(plan, kind->keyword, "step", number, err);
	if (!instruction || members_known(arguments, kind->members, err) < 0 ||
	    kind->translate(arguments, instruction, &rest, err) < 0)
		return -1;
	instruction->rest = xstrdup(buffer_text(&rest));
	instruction->shown = xformat("%s %s", name, instruction->rest);
	return 0;
}

static int read_origin(const json_t *origin, struct plan *plan, struct error *err)
{
	const char *base = json_get_text(json_object_get(origin, "from_template"), "base");
	bool is_empty = text_equal(json_string_value(origin), "from_scratch") ||
			json_object_get(origin, "from_scratch");
	bool has_base = base != NULL;
	if (has_base == is_empty)
		return error_set(err, ERR_WRONG_SHAPE,
				 "origin must be from_template with a base, or from_scratch");
	struct instruction *instruction = plan_add(plan, KEYWORD_FROM, "step", 0, err);
	if (!instruction)
		return -1;
	if (base)
		instruction_set_flag(instruction, "template", "only");
	instruction->rest = word_quote(base ? base : "scratch");
	instruction->shown = xformat("origin %s", instruction->rest);
	return 0;
}

int recipe_parse(const json_t *recipe, struct plan *plan, struct error *err)
{
	json_t *steps = NULL;
	plan->escape = '\\';
	const char *const *members = STRINGS("metadata", "build_config", "origin", "steps");
	if (members_known(recipe, members, err) < 0 ||
	    member_of_type(recipe, "steps", JSON_ARRAY, &steps, err) < 0 ||
	    read_origin(json_object_get(recipe, "origin"), plan, err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(steps); i++)
		if (read_step(json_array_get(steps, i), i + 1, plan, err) < 0)
			return error_wrap(err, "step %zu", i + 1);
	return 0;
}
