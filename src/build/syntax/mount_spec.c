#include "build/syntax/mount_spec.h"

#include <strings.h>

#include "base/alloc.h"

#define MOUNT_OPTIONS_MAX 16
#define OWNER_ID_MAX (UINT32_MAX - 1)

// clang-format off
static const struct mount_syntax {
	const char *name;
	const char *const *options; /* besides type, target, ro and rw */
	uint64_t mode;
} syntaxes[] = {
	[MOUNT_BIND]   = { "bind",   STRINGS("from", "source", "id") },
	[MOUNT_CACHE]  = { "cache",  STRINGS("from", "source", "id", "sharing", "mode", "uid", "gid"), 0755 },
	[MOUNT_TMPFS]  = { "tmpfs",  STRINGS("size", "id") },
	[MOUNT_SECRET] = { "secret", STRINGS("id", "source", "env", "required", "mode", "uid", "gid"), 0400 },
	[MOUNT_SSH]    = { "ssh",    STRINGS("id", "required", "mode", "uid", "gid"), 0600 },
};

static const struct alias {
	const char *name, *usual;
} aliases[] = {
	{ "dst", "target" }, { "destination", "target" }, { "src", "source" },
	{ "readonly", "ro" }, { "readwrite", "rw" },
};
// clang-format on

void mount_spec_clear(struct mount_spec *spec)
{
	json_decref(take(spec->options));
}

/* Takes the next of the comma-separated fields. As in CSV, double quotes protect a comma. */
static char *next_field(const char **rest)
{
	scoped(buffer) field = { 0 };
	bool is_quoted = **rest == '"';
	if (is_quoted)
		(*rest)++;
	for (; **rest && (is_quoted || **rest != ','); (*rest)++) {
		if (is_quoted && **rest == '"')
			is_quoted = false;
		else
			buffer_add(&field, bytes_of(*rest, 1));
	}
	if (**rest)
		(*rest)++;
	return xstrdup(buffer_text(&field));
}

static const char *usual_name(const char *name)
{
	FOREACH(alias, aliases)
		if (text_equal(alias->name, name))
			return alias->usual;
	return name;
}

static int add_option(json_t *options, char *field, struct error *err)
{
	char *value = field;
	text_make_lower(strsep(&value, "="));
	const char *name = usual_name(field);
	if (!text_made_of(name, LETTERS, 1, 40))
		return error_set(err, ERR_INVALID, "--mount has no option '%.40s'", name);
	if (!value && !text_among(name, STRINGS("ro", "rw", "required")))
		return error_set(err, ERR_INVALID, "--mount needs a value for %s", name);
	/* Of ro and rw, the later one counts. */
	if (text_among(name, STRINGS("ro", "rw"))) {
		json_object_del(options, "ro");
		json_object_del(options, "rw");
	}
	return json_object_set_new(options, name, json_text(value ? value : "true"));
}

static const struct mount_syntax *syntax_of(json_t *options, struct error *err)
{
	const char *type = json_get_text(options, "type") ?: "bind";
	const struct mount_syntax *syntax = NULL;
	FOREACH(each, syntaxes)
		if (strcasecmp(each->name, type) == 0)
			syntax = each;
	if (!syntax) {
		error_set(err, ERR_INVALID,
			  "--mount has no type '%.40s': write bind, cache, tmpfs, secret or ssh",
			  type);
		return NULL;
	}
	const char *name;
	json_t *value;
	json_object_foreach(options, name, value) {
		if (text_among(name, STRINGS("type", "target", "ro", "rw")) ||
		    text_among(name, syntax->options))
			continue;
		error_set(err, ERR_INVALID, "--mount=type=%s has no option '%s'", syntax->name,
			  name);
		return NULL;
	}
	return syntax;
}

json_t *mount_options_split(const char *flag, struct error *err)
{
	json_auto_t *options = json_object();
	auto_free char *plain = word_unquote(flag);
	for (const char *rest = plain; *rest;) {
		auto_free char *field = next_field(&rest);
		if (add_option(options, field, err) < 0)
			return NULL;
		if (json_object_size(options) > MOUNT_OPTIONS_MAX) {
			error_set(err, ERR_INVALID, "--mount has too many options");
			return NULL;
		}
	}
	bool is_type_known_later = strchr(json_get_text(options, "type") ?: "", '$');
	if (!is_type_known_later && !syntax_of(options, err))
		return NULL;
	return json_incref(options);
}

/* `from` is left out, because it sees other variables, and is resolved with the stages. */
static json_t *expand_options(json_t *written, const struct expander *expander, struct error *err)
{
	json_auto_t *options = json_object();
	const char *name;
	json_t *value;
	json_object_foreach(written, name, value) {
		if (text_equal(name, "from"))
			continue;
		auto_free char *text = word_expand(json_string_value(value), expander, err);
		if (!text)
			return NULL;
		if (*text)
			json_object_set_new(options, name, json_text(text));
	}
	return json_incref(options);
}

/* Each of these leaves its result alone if the option is absent. */
static int read_switch(const json_t *options, const char *name, bool *is_on, struct error *err)
{
	const char *text = json_get_text(options, name);
	if (text && !word_to_bool(text, is_on))
		return error_set(err, ERR_INVALID, "%s must be true or false", name);
	return 0;
}

static int read_owner(const json_t *options, const char *name, uint64_t *id, struct error *err)
{
	const char *text = json_get_text(options, name);
	if (text && (!text_to_u64(text, id) || *id > OWNER_ID_MAX))
		return error_set(err, ERR_INVALID, "%s must be a number, not '%.40s'", name, text);
	return 0;
}

static int read_mode(const json_t *options, uint64_t *mode, struct error *err)
{
	const char *text = json_get_text(options, "mode");
	if (!text)
		return 0;
	if (!text_made_of(text, "01234567", 1, 5))
		return error_set(err, ERR_INVALID, "mode must be octal, not '%.40s'", text);
	*mode = strtoul(text, NULL, 8) & 07777;
	return 0;
}

/* A size is written as for Docker: 1048576, 512k, 1.5GB or 64MiB, all in powers of 1024. */
static int read_size(const json_t *options, uint64_t *size, struct error *err)
{
	static const char units[] = "kmgt";
	const char *text = json_get_text(options, "size");
	if (!text)
		return 0;
	auto_free char *lower = xstrdup(text);
	text_make_lower(lower);
	char *suffix;
	double bytes = strtod(lower, &suffix);
	suffix += strspn(suffix, " ");
	const char *unit = *suffix ? strchr(units, *suffix) : NULL;
	if (unit) {
		bytes *= (double)(KIB(1) << 10 * (unit - units));
		suffix++;
	}
	if (!strchr(DIGITS, *lower) || !text_among(suffix, STRINGS("", "b", "ib")) ||
	    bytes > (double)MIB(1 << 30))
		return error_set(err, ERR_INVALID, "size must be such as 64m, not '%.40s'", text);
	*size = (uint64_t)bytes;
	return 0;
}

static int read_access(struct mount_spec *spec, struct error *err)
{
	bool is_writable = spec->type == MOUNT_CACHE || spec->type == MOUNT_TMPFS;
	if (read_switch(spec->options, "rw", &is_writable, err) < 0)
		return -1;
	spec->is_read_only = !is_writable;
	if (read_switch(spec->options, "ro", &spec->is_read_only, err) < 0)
		return -1;

	const char *sharing = json_get_text(spec->options, "sharing") ?: "shared";
	if (!text_among_any_case(sharing, STRINGS("shared", "private", "locked")))
		return error_set(err, ERR_INVALID, "sharing must be shared, private or locked");
	spec->is_locked = strcasecmp(sharing, "locked") == 0;
	return 0;
}

static int name_secret(struct mount_spec *spec, struct error *err)
{
	spec->is_read_only = true;
	spec->id = json_get_text(spec->options, "source") ?: spec->id;
	if (!spec->id && !spec->target)
		return error_set(err, ERR_INVALID, "a secret needs an id or a target");
	if (!spec->id) {
		const char *slash = strrchr(spec->target, '/');
		spec->id = slash ? slash + 1 : spec->target;
	}
	if (spec->target || spec->variable)
		return 0;
	const char *slash = strrchr(spec->id, '/');
	json_t *usual = json_sprintf("/run/secrets/%s", slash ? slash + 1 : spec->id);
	json_object_set_new(spec->options, "target", usual);
	spec->target = json_string_value(usual);
	return 0;
}

static int read_names(struct mount_spec *spec, struct error *err)
{
	spec->target = json_get_text(spec->options, "target");
	spec->source = json_get_text(spec->options, "source") ?: "/";
	spec->id = json_get_text(spec->options, "id");
	spec->variable = json_get_text(spec->options, "env");
	if (spec->type == MOUNT_SECRET)
		return name_secret(spec, err);
	if (!spec->target)
		spec->target = ".";
	return 0;
}

static int read_options(struct mount_spec *spec, struct error *err)
{
	const json_t *options = spec->options;
	if (read_names(spec, err) < 0 || read_access(spec, err) < 0 ||
	    read_switch(options, "required", &spec->is_required, err) < 0 ||
	    read_owner(options, "uid", &spec->uid, err) < 0 ||
	    read_owner(options, "gid", &spec->gid, err) < 0 ||
	    read_mode(options, &spec->mode, err) < 0)
		return -1;
	return read_size(options, &spec->size, err);
}

int mount_spec_read(const char *flag, const struct expander *expander, struct mount_spec *spec,
		    struct error *err)
{
	json_auto_t *written = mount_options_split(flag, err);
	if (!written)
		return -1;
	spec->options = expand_options(written, expander, err);
	if (!spec->options)
		return -1;
	const struct mount_syntax *syntax = syntax_of(spec->options, err);
	if (!syntax)
		return -1;
	spec->type = (enum mount_type)(syntax - syntaxes);
	spec->mode = syntax->mode;
	if (read_options(spec, err) < 0)
		return error_wrap(err, "--mount=type=%s", syntax->name);
	return 0;
}
