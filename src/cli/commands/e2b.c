/* e2b-env. */
#include <fcntl.h>
#include <netdb.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "build/syntax/words.h"
#include "cli/commands/commands.h"
#include "cli/requests/connect.h"
#include "command/flags.h"
#include "command/print.h"

#define SYSTEM_ROOTS "/etc/ssl/certs/ca-certificates.crt"

/* Not every resolver knows that names under .localhost are loopback. DNS for any other domain is
 * the operator's to set up. */
static bool is_unknown_local_name(const char *domain)
{
	struct path name = path_of("probe.%.*s", (int)strcspn(domain, ":"), domain);
	struct addrinfo *found = NULL;
	if (!text_equal(strrchr(name.text, '.'), ".localhost"))
		return false;
	if (getaddrinfo(name.text, NULL, &(struct addrinfo){ .ai_family = AF_INET }, &found) != 0)
		return true;
	freeaddrinfo(found);
	return false;
}

static int open_cache(struct path *folder, struct error *err)
{
	const char *cache = getenv("XDG_CACHE_HOME");
	const char *home = getenv("HOME");
	struct path parent;
	if (text_after(cache, "/"))
		parent = path_of("%s", cache);
	else if (text_after(home, "/"))
		parent = path_of("%s/.cache", home);
	else
		return error_set(err, ERR_PRECONDITION,
				 "set HOME, for the certificates to be kept in");
	*folder = path_of("%s/airlock", parent.text);
	if (folder_ensure(AT_FDCWD, parent.text, 0700, err) < 0 ||
	    folder_ensure(AT_FDCWD, folder->text, 0755, err) < 0)
		return -1;
	int fd = open(folder->text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_sys(err, "open %s", folder->text);
	return fd;
}

static const char *trusted_roots_file(void)
{
	const char *given = own_variable("SSL_CERT_FILE");
	if (given)
		return given;
	if (file_exists(AT_FDCWD, SYSTEM_ROOTS))
		return SYSTEM_ROOTS;
	return X509_get_default_cert_file();
}

/* Python's variables replace the trusted roots, so the bundle holds those besides the certificate.
 */
static int write_bundle(const char *certificate, struct path *path, struct error *err)
{
	scoped(buffer) bundle = { 0 };
	struct path folder;
	auto_fd int dir = open_cache(&folder, err);
	if (dir < 0 || file_read(AT_FDCWD, trusted_roots_file(), &bundle, err) < 0)
		return -1;
	if (!strstr(buffer_text(&bundle), certificate))
		buffer_printf(&bundle, "\n%s", certificate);
	struct path name = path_of("roots-%.16s.pem", digest_of(buffer_bytes(&bundle)).hex);
	*path = path_of("%s/%s", folder.text, name.text);
	return file_replace(dir, name.text, buffer_bytes(&bundle), 0644, err);
}

/* Only a local server's certificate is trusted: another's may have come over plain HTTP. */
static int add_trust(json_t *variables, const char *url, const char *certificate, struct error *err)
{
	struct path bundle;
	if (!certificate || !url_is_local(url))
		return 0;
	if (write_bundle(certificate, &bundle, err) < 0)
		return -1;
	static const char *const names[] = { "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
					     "NODE_EXTRA_CA_CERTS" };
	FOREACH(name, names)
		json_object_set_new(variables, *name, json_text(bundle.text));
	return 0;
}

static json_t *variables_for(struct client *client, struct error *err)
{
	json_auto_t *server = NULL;
	if (client_get(client, "/e2b-env", &server, err) < 0)
		return NULL;
	const char *domain = json_get_text(server, "domain");
	struct path url = client_url(client);
	bool lacks_dns = domain && is_unknown_local_name(domain);
	json_auto_t *variables =
		json_pack("{so ss ss ss ss*}", "E2B_API_URL",
			  json_sprintf("%s%s", url.text, lacks_dns ? "/no-dns" : ""),
			  "E2B_SANDBOX_URL", url.text, "E2B_VOLUME_API_URL", url.text,
			  "E2B_API_KEY", client_api_key(client), "E2B_DOMAIN", domain);
	if (!variables) {
		error_set(err, ERR_INVALID, "the URL or the key is not UTF-8");
		return NULL;
	}
	if (add_trust(variables, url.text, json_get_text(server, "certificate"), err) < 0)
		return NULL;
	return json_incref(variables);
}

int e2b_env_main(char **argv)
{
	bool json = false;
	flags_parse(
		&(struct usage){
			.synopsis = "e2b-env [--json]",
			.about = "Prints the variables that point E2B's SDKs at this server, "
				 "for\neval \"$(airlock e2b-env)\". They include your API key.",
			.tables = { JSON_FLAG(json) } },
		argv);
	struct error err;
	owned(client) client = connect_to_server(&err);
	if (!client)
		return fail(&err, 1);
	json_auto_t *variables = variables_for(client, &err);
	if (!variables)
		return fail(&err, 1);
	if (json) {
		print_json(variables);
		return 0;
	}
	const char *name;
	json_t *value;
	json_object_foreach(variables, name, value) {
		auto_free char *quoted = word_quote(json_string_value(value));
		auto_free char *line = xformat("export %s=%s", name, quoted);
		print_line(line);
	}
	return 0;
}
