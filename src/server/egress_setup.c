#include "server/egress_setup.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/log.h"
#include "http/url.h"
#include "server/installed_files.h"

static void split_items(const struct strings *lists, struct strings *items)
{
	for (size_t i = 0; i < lists->count; i++) {
		auto_free char *copy = xstrdup(lists->items[i]);
		for (char *rest = copy, *item; (item = strsep(&rest, ", "));)
			if (*item)
				strings_add(items, "%s", item);
	}
}

static int add_resolver(const char *text, struct strings *resolvers, struct error *err)
{
	struct in6_addr scratch;
	struct endpoint endpoint;
	bool is_bare_v6 = inet_pton(AF_INET6, text, &scratch) == 1;
	if (endpoint_parse(is_bare_v6 ? path_of("[%s]", text).text : text, "53", &endpoint, err) <
		    0 ||
	    inet_pton(strchr(endpoint.host, ':') ? AF_INET6 : AF_INET, endpoint.host, &scratch) !=
		    1)
		return error_set(err, ERR_INVALID,
				 "--dns takes an address and maybe a port, not '%s'", text);
	strings_add(resolvers, "[%s]:%s", endpoint.host, endpoint.port);
	return 0;
}

static int read_resolvers(const struct strings *given, struct strings *resolvers, struct error *err)
{
	scoped(strings) items = { 0 };
	split_items(given, &items);
	for (size_t i = 0; i < items.count; i++)
		if (add_resolver(items.items[i], resolvers, err) < 0)
			return -1;

	scoped(buffer) file = { 0 };
	if (!items.count && file_read(AT_FDCWD, "/etc/resolv.conf", &file, err) == 0) {
		char address[64];
		for (char *rest = (char *)file.at, *line; (line = strsep(&rest, "\n"));)
			if (sscanf(line, "nameserver %63s", address) == 1)
				add_resolver(address, resolvers, err);
	}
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

/* The URL may hold a password, so no error repeats it. */
static int read_proxy(const char *url, struct gateway_options *options, struct error *err)
{
	const char *rest = text_after(url, "http://"), *at = rest ? strrchr(rest, '@') : NULL;
	const char *host = at ? at + 1 : rest;
	if (!host ||
	    (at && !url_decode(bytes_of(rest, (size_t)(at - rest)), &options->proxy_login)) ||
	    endpoint_parse(path_of("%.*s", (int)strcspn(host, "/"), host).text, "80",
			   &options->proxy, err) < 0)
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
		if (!range_parse(text, &(struct range){ 0 }) || i == 1024)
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

int egress_setup_rules(const struct egress_flags *flags, struct server_options *options,
		       struct error *err)
{
	if (read_eligible(&flags->allow_private, &options->eligible, err) < 0)
		return -1;
	if (flags->profiles)
		return read_profiles(flags->profiles, &options->profiles, err);
	return 0;
}

int egress_setup_read(const struct egress_flags *flags, struct daemon_setup *setup,
		      struct error *err)
{
	struct gateway_options *gateway = &setup->node.gateway;
	if (read_resolvers(&flags->dns, &gateway->resolvers, err) < 0 ||
	    read_roots(flags->upstream_ca, &gateway->roots, err) < 0 ||
	    (flags->upstream_proxy && read_proxy(flags->upstream_proxy, gateway, err) < 0) ||
	    egress_setup_rules(flags, &setup->options, err) < 0)
		return -1;
	return open_own_program(GATEWAY_PROGRAM, &gateway->program, err);
}
