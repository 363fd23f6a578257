#include "server/egress_setup.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/log.h"
#include "control/egress/mint/settings.h"
#include "http/url.h"
#include "server/installed_files.h"

#define PRIVATE_RANGES_MAX 1024
#define ASK_TIMEOUT_S 120
#define ASK_TIMEOUT_MAX_S 3600

static void split_items(const struct strings *lists, struct strings *items)
{
	for (size_t i = 0; i < lists->count; i++) {
		auto_free char *copy = xstrdup(lists->items[i]);
		char *rest = copy;
		while (rest) {
			const char *item = strsep(&rest, ", ");
			if (*item)
				strings_add(items, "%s", item);
		}
	}
}

static bool is_address(int family, const char *text)
{
	struct in6_addr unused;
	return inet_pton(family, text, &unused) == 1;
}

static int add_resolver(const char *text, struct strings *resolvers, struct error *err)
{
	auto_free char *bracketed = xformat("[%s]", text);
	struct endpoint endpoint;
	if (endpoint_parse(is_address(AF_INET6, text) ? bracketed : text, "53", &endpoint, err) <
		    0 ||
	    !(is_address(AF_INET, endpoint.host) || is_address(AF_INET6, endpoint.host)))
		return error_set(err, ERR_INVALID,
				 "--dns takes an address and maybe a port, not '%s'", text);
	strings_add(resolvers, "[%s]:%s", endpoint.host, endpoint.port);
	return 0;
}

/* A file or a line that cannot be read is skipped. */
static void add_host_resolvers(struct strings *resolvers)
{
	scoped(buffer) file = { 0 };
	struct error ignored;
	if (file_read(AT_FDCWD, "/etc/resolv.conf", &file, &ignored) < 0)
		return;
	char *rest = (char *)file.at;
	while (rest) {
		const char *line = strsep(&rest, "\n");
		char address[64];
		if (sscanf(line, "nameserver %63s", address) == 1)
			add_resolver(address, resolvers, &ignored);
	}
}

static int read_resolvers(const struct strings *given, struct strings *resolvers, struct error *err)
{
	scoped(strings) items = { 0 };
	split_items(given, &items);
	for (size_t i = 0; i < items.count; i++)
		if (add_resolver(items.items[i], resolvers, err) < 0)
			return -1;
	if (!items.count)
		add_host_resolvers(resolvers);
	if (!resolvers->count)
		log_warning(
			"the host has no resolver, so no name resolves in a sandbox: see --dns");
	return 0;
}

static int read_roots(const char *extra_file, struct buffer *roots, struct error *err)
{
	static const char *const bundles[] = {
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem",
	};
	FOREACH(bundle, bundles)
		if (!roots->len)
			file_read(AT_FDCWD, *bundle, roots, err);
	if (!roots->len)
		log_warning("the host has no root certificates: install ca-certificates");
	if (!extra_file)
		return 0;

	scoped(buffer) extra = { 0 };
	if (file_read(AT_FDCWD, extra_file, &extra, err) < 0)
		return error_wrap(err, "--upstream-ca");
	if (!strstr(buffer_text(&extra), "-----BEGIN CERTIFICATE-----"))
		return error_set(err, ERR_INVALID, "--upstream-ca: %s holds no PEM certificate",
				 extra_file);
	buffer_printf(roots, "\n%s", buffer_text(&extra));
	return 0;
}

static bool parse_proxy_url(const char *url, struct gateway_options *options)
{
	const char *host = text_after(url, "http://");
	if (!host)
		return false;
	const char *at = strrchr(host, '@');
	if (at) {
		if (!url_decode(bytes_of(host, (size_t)(at - host)), &options->proxy_login))
			return false;
		host = at + 1;
	}
	struct path authority = path_of("%.*s", (int)strcspn(host, "/"), host);
	return endpoint_parse(authority.text, "80", &options->proxy, &(struct error){ 0 }) == 0;
}

/* The URL may hold a password, so no error repeats it. */
static int read_proxy(const char *url, struct gateway_options *options, struct error *err)
{
	if (!url)
		return 0;
	if (!parse_proxy_url(url, options))
		return error_set(err, ERR_INVALID,
				 "--upstream-proxy takes http://[USER:PASSWORD@]HOST:PORT");
	if (endpoint_resolve(&options->proxy, err) < 0)
		return error_wrap(err, "--upstream-proxy");
	return 0;
}

static int read_eligible(const struct strings *given, json_t **eligible, struct error *err)
{
	scoped(strings) items = { 0 };
	split_items(given, &items);
	*eligible = json_array();
	for (size_t i = 0; i < items.count; i++) {
		const char *text = items.items[i];
		if (!range_parse(text, &(struct range){ 0 }) || i == PRIVATE_RANGES_MAX)
			return error_set(err, ERR_INVALID,
					 "--allow-private takes up to 1024 ranges such as "
					 "10.1.0.0/16, not '%s'",
					 text);
		json_array_append_new(*eligible,
				      json_pack("{ss}", strchr(text, '/') ? "cidr" : "ip", text));
	}
	return 0;
}

static int read_profiles(const char *path, json_t **profiles, struct error *err)
{
	*profiles = json_read_file(path, err);
	if (!*profiles)
		return error_wrap(err, "--egress-profiles");
	if (!json_is_object(*profiles))
		return error_set(err, ERR_INVALID,
				 "--egress-profiles: %s must hold an object of profiles by name",
				 path);
	return 0;
}

static int read_aws_credentials(const char *path, json_t **credentials, struct error *err)
{
	if (!path)
		return 0;
	*credentials = json_read_file(path, err);
	if (!*credentials || mint_settings_check(SECRET_AWS, *credentials, err) < 0)
		return error_wrap(err, "--aws-credentials");
	return 0;
}

static int read_rules(const struct egress_flags *flags, struct server_options *options,
		      struct error *err)
{
	if (flags->ask_timeout_s > ASK_TIMEOUT_MAX_S)
		return error_set(err, ERR_INVALID, "--ask-timeout is at most %d",
				 ASK_TIMEOUT_MAX_S);
	options->ask_timeout_ms = SECONDS(flags->ask_timeout_s ?: ASK_TIMEOUT_S);
	if (read_aws_credentials(flags->aws_credentials, &options->aws_credentials, err) < 0)
		return -1;
	if (read_eligible(&flags->allow_private, &options->eligible, err) < 0)
		return -1;
	if (flags->profiles)
		return read_profiles(flags->profiles, &options->profiles, err);
	return 0;
}

int egress_setup_settings(const struct egress_flags *flags, struct daemon_setup *setup,
			  struct error *err)
{
	struct gateway_options *gateway = &setup->node.gateway;
	if (read_resolvers(&flags->dns, &gateway->resolvers, err) < 0 ||
	    read_roots(flags->upstream_ca, &gateway->roots, err) < 0 ||
	    read_proxy(flags->upstream_proxy, gateway, err) < 0)
		return -1;
	return read_rules(flags, &setup->options, err);
}

int egress_setup_read(const struct egress_flags *flags, struct daemon_setup *setup,
		      struct error *err)
{
	if (egress_setup_settings(flags, setup, err) < 0)
		return -1;
	return open_own_program(GATEWAY_PROGRAM, &setup->node.gateway.program, err);
}
