/* secret set, ls and rm. */
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/duration.h"
#include "base/fd.h"
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/requests/body.h"
#include "cli/requests/calls.h"
#include "cli/requests/connect.h"
#include "cli/requests/secrets.h"
#include "command/flags.h"
#include "command/print.h"
#include "policy/credentials.h"

/* The value never comes from an argument, which other users could see. */
static int read_value(const char *name, bool from_input, struct buffer *value, struct error *err)
{
	const char *variable = own_variable(name);
	if (variable && !from_input) {
		buffer_add_text(value, variable);
	} else if (isatty(STDIN_FILENO)) {
		const char *typed = getpass("Value: ");
		buffer_add_text(value, typed ? typed : "");
	} else if (fd_read_all(STDIN_FILENO, value, 2 * SECRET_VALUE_MAX) < 0) {
		return error_sys(err, "read the value");
	}
	buffer_drop(value, text_mark_length(buffer_text(value)));
	while (value->len && strchr("\r\n", value->at[value->len - 1]))
		value->at[--value->len] = 0;
	if (!value->len || strlen(buffer_text(value)) != value->len)
		return error_set(err, ERR_INVALID,
				 "give the value as text, in $%s or on standard input", name);
	return 0;
}

struct content_flags {
	const char *kind, *key_file;
	bool from_input;
};

/* Settings never come from $NAME, which `--secret NAME@HOST` would send to that host. */
static int set_settings(json_t *body, const char *key_file, struct error *err)
{
	if (isatty(STDIN_FILENO))
		return error_set(err, ERR_INVALID, "give the settings as JSON on standard input");
	json_t *settings = json_read_file("/dev/stdin", err);
	if (!settings)
		return error_wrap(err, "the settings");
	json_object_set_new(body, "settings", settings);
	if (!key_file)
		return 0;
	scoped(buffer) key = { 0 };
	if (file_read(AT_FDCWD, key_file, &key, err) < 0)
		return -1;
	json_object_set_new(settings, "private_key", json_text(buffer_text(&key)));
	return 0;
}

static int set_content(json_t *body, const char *name, const struct content_flags *flags,
		       struct error *err)
{
	if (flags->key_file && !text_equal(flags->kind, "github-app"))
		return error_set(err, ERR_INVALID, "--key-file goes with --kind github-app");
	if (flags->kind && !text_equal(flags->kind, "plain"))
		return set_settings(body, flags->key_file, err);
	scoped(buffer) value = { 0 };
	if (read_value(name, flags->from_input, &value, err) < 0)
		return -1;
	return set_text(body, "value", buffer_text(&value), err);
}

/* Reads N/TIME, where a bare unit, as in 100/m, means one of it. */
static bool parse_rate(const char *text, uint64_t *requests, int64_t *period_ms)
{
	auto_free char *copy = xstrdup(text);
	char *period = copy;
	const char *count = strsep(&period, "/");
	if (!period || !text_to_u64(count, requests) || *requests > INT32_MAX)
		return false;
	auto_free char *duration = xformat("%s%s", strlen(period) == 1 ? "1" : "", period);
	return duration_parse(duration, period_ms) && *period_ms % 1000 == 0;
}

static int set_rate(json_t *body, const char *text, struct error *err)
{
	if (!text)
		return 0;
	if (text_equal(text, "none"))
		return json_object_set_new(body, "rate_limit", json_null());
	uint64_t requests;
	int64_t period_ms;
	if (!parse_rate(text, &requests, &period_ms))
		return error_set(err, ERR_INVALID,
				 "--rate takes requests per time, such as 100/m or 5/10s, or none");
	json_t *limit = json_pack("{sI sI}", "requests", (json_int_t)requests, "per_seconds",
				  (json_int_t)period_ms / 1000);
	return json_object_set_new(body, "rate_limit", limit);
}

/* `sandbox` may be NULL. */
static int limit_to_sandbox(struct client *client, json_t *scope, const char *sandbox,
			    struct error *err)
{
	if (!sandbox)
		return 0;
	struct id id;
	if (find_sandbox(client, sandbox, &id, err) < 0)
		return -1;
	return set_text(scope, "sandbox_id", id.text, err);
}

int secret_set_main(char **argv)
{
	struct scope_flags scope_flags = { 0 };
	const char *sandbox = NULL, *rate = NULL;
	struct content_flags content = { 0 };
	bool json = false;
	const struct flag own[] = {
		{ "sandbox", 0, "SANDBOX", "Only for this sandbox", .text = &sandbox },
		{ "rate", 0, "N/TIME", "How often it may be used, such as 100/m; or none",
		  .text = &rate },
		{ "stdin", 0, NULL, "Read the value even if $NAME is set",
		  .on = &content.from_input },
		{ "kind", 0, "KIND", "Mint it: oauth2, github-app or aws", .text = &content.kind },
		{ "key-file", 0, "FILE", "The GitHub App's private key",
		  .text = &content.key_file },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "secret set [FLAG...] NAME HOST...",
		.about = "Stores a secret for these hosts, or rotates it, and prints its id.\nThe "
			 "value is $NAME, or else comes from standard input.\nWith --kind, "
			 "standard input has its settings, as JSON.",
		.tables = { SCOPE_FLAGS(scope_flags), own, JSON_FLAG(json) },
		.min_operands = 2,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);

	json_auto_t *hosts = json_array();
	json_auto_t *body = json_pack("{sO}", "hosts", hosts);
	json_auto_t *scope = json_object();
	for (char **host = argv + 1; *host; host++)
		json_array_append_new(hosts, json_text_or_null(*host));
	struct error err;
	owned(client) client = connect_to_server(&err);
	if (!client || set_scope(scope, &scope_flags, &err) < 0 || set_rate(body, rate, &err) < 0 ||
	    limit_to_sandbox(client, scope, sandbox, &err) < 0 ||
	    set_content(body, argv[0], &content, &err) < 0)
		return fail(&err, 1);

	json_auto_t *secret = secret_store(client, argv[0], content.kind, scope, body, &err);
	if (!secret)
		return fail(&err, 1);
	if (json)
		print_json(secret);
	else
		print_line(json_get_text(secret, "id"));
	return 0;
}

int secret_ls_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "secret ls [FLAG...]",
		.about = "Lists secrets. Their values cannot be read back.",
		.tables = { JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	static const struct table_column columns[] = {
		{ "ID", "id" },
		{ "NAME", "name" },
		{ "HOSTS", "hosts" },
		{ "KIND", "kind" },
		{ "PROJECT", "scope", "project" },
		{ "USER", "scope", "user" },
		{ "SANDBOX", "scope", "sandbox_id" },
		{ "UPDATED", "updated_at" },
		{ 0 },
	};
	return list_and_print("/v1/secrets", json, columns);
}

static int revoke_one(struct client *client, struct operand *secret, struct error *err)
{
	const char *name = secret->text;
	json_auto_t *found = NULL;
	if (!id_valid(name, "") && secrets_named(client, name, &found, err) < 0)
		return -1;
	if (json_array_size(found) > 1)
		return refuse_ambiguous(name, "secrets", found, err);
	const char *id = found ? json_get_text(json_array_get(found, 0), "id") : name;
	if (!id_valid(id, ""))
		return error_set(err, ERR_NOT_FOUND, "no such secret: %s", name);
	text_copy(secret->id.text, id);
	return client_delete(client, path_of("/v1/secrets/%s", id).text, err);
}

int secret_rm_main(char **argv)
{
	return parse_and_call_for_each("secret rm [FLAG...] NAME|ID...",
				       "Revokes secrets. No later request gets them.", revoke_one,
				       argv);
}
