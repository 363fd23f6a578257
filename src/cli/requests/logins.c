#include "cli/requests/logins.h"

#include <strings.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "command/flags.h"
#include "command/print.h"

#define HUB "docker.io"
#define HUB_ADDRESS "https://index.docker.io/v1/" /* under which Docker files its login */
#define HOST_BYTES LETTERS DIGITS ".-"
#define IDENTITY_TOKEN_USER "<token>"
#define HELPER_HAS_NONE "credentials not found"

static int set_login(json_t *logins, const char *host, const char *user, const char *password)
{
	return json_object_set_new(logins, host,
				   json_pack("{ss ss}", "username", user, "password", password));
}

int logins_add(json_t *logins, const char *host, const char *user_and_password, struct error *err)
{
	auto_free char *copy = xstrdup(user_and_password);
	char *password = copy;
	const char *user = strsep(&password, ":");
	if (!password || set_login(logins, host, user, password) < 0)
		return error_set(err, ERR_INVALID, "the login for %s must be USER:PASSWORD", host);
	return 0;
}

/* Docker reads the names of members in any case. */
static json_t *member(json_t *object, const char *name)
{
	const char *key;
	json_t *value;
	json_object_foreach(object, key, value)
		if (strcasecmp(key, name) == 0)
			return value;
	return NULL;
}

static const char *member_or_empty(json_t *object, const char *name)
{
	const char *text = json_string_value(member(object, name));
	return text ? text : "";
}

static struct path config_path(void)
{
	const char *folder = own_variable("DOCKER_CONFIG");
	const char *home = getenv("HOME");
	if (folder)
		return path_of("%s/config.json", folder);
	return path_of("%s/.docker/config.json", home ? home : "");
}

/* As for Docker, an absent or empty file holds no login. */
static json_t *read_config(struct error *err)
{
	struct path path = config_path();
	struct stat status;
	if (stat(path.text, &status) < 0 || !status.st_size)
		return json_object();
	json_auto_t *config = json_read_file(path.text, err);
	if (config && !json_is_object(config)) {
		error_set(err, ERR_INVALID, "%s must hold a JSON object", path.text);
		return NULL;
	}
	return json_incref(config);
}

/* Empty for the two entries in which `docker login` keeps the tokens of its web session. They are
 * no login, and the refresh token opens the whole account. */
static struct path host_of_key(const char *key)
{
	const char *last_part = strrchr(key, '/');
	if (text_among(last_part, STRINGS("/access-token", "/refresh-token")))
		return path_of("%s", "");
	const char *scheme_end = strstr(key, "://");
	const char *start = scheme_end ? scheme_end + strlen("://") : key;
	struct path host = path_of("%.*s", (int)strcspn(start, "/"), start);
	text_make_lower(host.text);
	if (text_equal(host.text, "index." HUB))
		return path_of(HUB);
	return host;
}

static const char *address_of(const char *host)
{
	return text_equal(host, HUB) ? HUB_ADDRESS : host;
}

/* The key that Docker writes wins; then the shortest, which names the least besides the host. */
static const char *find_key(json_t *section, const char *host)
{
	if (json_object_get(section, address_of(host)))
		return address_of(host);
	const char *key, *best = NULL;
	json_t *value;
	json_object_foreach(section, key, value)
		if (text_equal(host_of_key(key).text, host) &&
		    (!best || strlen(key) < strlen(best)))
			best = key;
	return best;
}

static void warn_of_identity_token(const char *host)
{
	print_warning("Docker's login for %s is a refresh token, which stays on this machine; "
		      "log in with a password or an access token",
		      host);
}

/* A helper that fails stops nothing, because the image may be public. */
static void ask_helper(const char *name, const char *address, const char *host, json_t *logins)
{
	struct path command = path_of("docker-credential-%s", name);
	struct path program;
	if (strchr(name, '/') || !program_find(command.text, &program)) {
		print_warning("%s, which has the login for %s, is not in $PATH", command.text,
			      host);
		return;
	}
	scoped(buffer) answer = { 0 };
	struct error err;
	if (subprocess_ask(STRINGS(program.text, "get"), address, &answer, &err) < 0) {
		const char *complaint = buffer_text(&answer);
		int length = (int)strcspn(complaint, "{\r\n"); /* JSON would hold the secret */
		if (!strstr(complaint, HELPER_HAS_NONE))
			print_warning("no login for %s: %s%s%.*s", host, err.text,
				      length ? ": " : "", length, complaint);
		return;
	}
	json_auto_t *login = json_parse(buffer_bytes(&answer), &err);
	const char *user = member_or_empty(login, "Username");
	const char *secret = member_or_empty(login, "Secret");
	if (!json_is_object(login))
		print_warning("no login for %s: the answer of %s is no JSON object", host,
			      command.text);
	else if (text_equal(user, IDENTITY_TOKEN_USER))
		warn_of_identity_token(host);
	else if (secret[0])
		set_login(logins, host, user, secret);
}

/* `echo` and `base64` leave line ends inside and around what they make. */
static bool decode_pair(const char *encoded, struct buffer *pair)
{
	scoped(buffer) joined = { 0 };
	for (; *encoded; encoded++)
		if (!strchr(" \r\n", *encoded))
			buffer_add(&joined, bytes_of(encoded, 1));
	if (!base64_decode(buffer_bytes(&joined), pair))
		return false;
	while (pair->len && strchr("\r\n", pair->at[pair->len - 1]))
		pair->at[--pair->len] = 0;
	return true;
}

static int read_entry(json_t *entry, const char *host, json_t *logins, struct error *err)
{
	const char *encoded = member_or_empty(entry, "auth");
	const char *password = member_or_empty(entry, "password");
	if (member_or_empty(entry, "identitytoken")[0]) {
		warn_of_identity_token(host);
		return 0;
	}
	if (!encoded[0]) {
		if (password[0])
			set_login(logins, host, member_or_empty(entry, "username"), password);
		return 0;
	}
	scoped(buffer) pair = { 0 };
	if (decode_pair(encoded, &pair) && logins_add(logins, host, buffer_text(&pair), err) == 0)
		return 0;
	return error_set(err, ERR_INVALID, "%s: the auth for %s must be USER:PASSWORD in base64",
			 config_path().text, host);
}

/* Asks the host's own credential helper, or else the general one, and then reads the file. */
static int add_login(json_t *config, const char *host, json_t *logins, struct error *err)
{
	json_t *helpers = member(config, "credHelpers");
	json_t *auths = member(config, "auths");
	const char *helper_key = find_key(helpers, host);
	const char *key = find_key(auths, host);
	const char *helper = member_or_empty(config, "credsStore");
	const char *address = key ? key : address_of(host);
	if (helper_key) {
		helper = member_or_empty(helpers, helper_key);
		address = address_of(host);
	}
	if (helper[0])
		ask_helper(helper, address, host, logins);
	if (!key || json_object_get(logins, host))
		return 0;
	return read_entry(json_object_get(auths, key), host, logins, err);
}

json_t *logins_for_registry(const char *host, struct error *err)
{
	json_auto_t *logins = json_object();
	json_auto_t *config = read_config(err);
	struct path lower = host_of_key(host);
	if (!config || add_login(config, lower.text, logins, err) < 0)
		return NULL;
	return json_incref(logins);
}

/* Only a whole name counts: data.example does not name a.example. */
static bool names_host(const char *text, const char *host)
{
	for (const char *at = strcasestr(text, host); at; at = strcasestr(at + 1, host)) {
		bool is_default = at - text >= 2 && text_after(at - 2, ":-"); /* ${NAME:-HOST} */
		bool starts_name = at == text || is_default || !strchr(HOST_BYTES, at[-1]);
		if (starts_name && !strspn(at + strlen(host), HOST_BYTES))
			return true;
	}
	return false;
}

static void add_named_hosts(json_t *section, const char *text, struct strings *hosts)
{
	const char *key;
	json_t *value;
	json_object_foreach(section, key, value) {
		struct path host = host_of_key(key);
		if (!host.text[0] || strings_contain(hosts, host.text))
			continue;
		if (text_equal(host.text, HUB) || names_host(text, host.text))
			strings_add(hosts, "%s", host.text);
	}
}

/* `docker login` leaves an empty entry in `auths` for each login that it gives to a helper. */
json_t *logins_for_text(const char *text, struct error *err)
{
	json_auto_t *logins = json_object();
	json_auto_t *config = read_config(err);
	if (!config)
		return NULL;
	scoped(strings) hosts = { 0 };
	add_named_hosts(member(config, "auths"), text, &hosts);
	add_named_hosts(member(config, "credHelpers"), text, &hosts);
	for (size_t i = 0; i < hosts.count; i++)
		if (add_login(config, hosts.items[i], logins, err) < 0)
			return NULL;
	return json_incref(logins);
}
