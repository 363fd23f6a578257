#include "agent/environment/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/environment/settings.h"
#include "agent/environment/variables.h"
#include "base/alloc.h"
#include "base/file.h"

/* From here, update-ca-certificates puts our root back into the bundle. */
#define ROOT_FILE "/usr/local/share/ca-certificates/airlock.crt"

static const char *const bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt",                /* Debian, Alpine, Arch */
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
	"/etc/pki/tls/certs/ca-bundle.crt",                  /* older Red Hat systems */
	"/etc/ssl/ca-bundle.pem",                            /* SUSE */
};

/* Other systems make their bundles anew from these folders. */
static const char *const anchor_folders[] = {
	"/etc/pki/ca-trust/source/anchors",          /* Fedora */
	"/etc/pki/trust/anchors",                    /* SUSE */
	"/etc/ca-certificates/trust-source/anchors", /* Arch */
};

static const char *const bundle_variables[] = {
	"SSL_CERT_FILE",  "REQUESTS_CA_BUNDLE", "PIP_CERT",
	"CURL_CA_BUNDLE", "GIT_SSL_CAINFO",     "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};
#define NODE_VARIABLE "NODE_EXTRA_CA_CERTS" /* Node adds these to the roots that it brings */

static char *installed;
static const char *bundle;

void trust_put_root(struct buffer *base64)
{
	struct bytes rest = bytes_of_text(installed ? installed : "");
	for (struct bytes line; bytes_split_at(&rest, "\n", &line);)
		if (line.len && line.at[0] != '-')
			buffer_add(base64, line);
}

/* Chromium reads no bundle, but takes a root from its policies. */
static void tell_browsers(void)
{
	static const char *const folders[] = { "/etc/chromium", "/etc/opt/chrome" };
	scoped(buffer) policy = { 0 };
	buffer_add_text(&policy, "{\"CACertificates\": [\"");
	trust_put_root(&policy);
	buffer_add_text(&policy, "\"]}\n");
	FOREACH(folder, folders) {
		struct path path = path_of("%s/policies/managed/airlock.json", *folder);
		if (!file_exists(AT_FDCWD, *folder))
			continue;
		unlink(path.text);
		struct error ignored;
		settings_append(path.text, buffer_text(&policy), &ignored);
	}
}

static const char *choose_bundle(void)
{
	FOREACH(path, bundles)
		if (file_exists(AT_FDCWD, *path))
			return *path;
	return bundles[0];
}

static void add_root_to(const char *path)
{
	struct error err;
	if (settings_append(path, installed, &err) < 0)
		fprintf(stderr, "airlock-agent: %s\n", err.text);
}

void trust_install(const char *root_certificate)
{
	if (!root_certificate || text_equal(root_certificate, installed))
		return;
	free(installed);
	installed = xstrdup(root_certificate);

	tell_browsers();
	add_root_to(ROOT_FILE);
	FOREACH(folder, anchor_folders)
		if (file_exists(AT_FDCWD, *folder))
			add_root_to(path_of("%s/airlock.crt", *folder).text);
	bundle = choose_bundle();
	add_root_to(bundle);
}

void trust_add_variables(struct strings *variables)
{
	if (!installed)
		return;
	FOREACH(name, bundle_variables)
		strings_add(variables, "%s=%s", *name, bundle);
	strings_add(variables, NODE_VARIABLE "=" ROOT_FILE);
}

static void extend_bundle(const struct strings *variables, const char *name)
{
	const char *path = variables_find(variables, name);
	if (!path || text_among(path, STRINGS(bundle, ROOT_FILE)))
		return;
	if (settings_mention(path, "-----BEGIN CERTIFICATE-----"))
		add_root_to(path);
}

void trust_extend_bundles(const struct strings *variables)
{
	if (!installed)
		return;
	FOREACH(name, bundle_variables)
		extend_bundle(variables, *name);
	extend_bundle(variables, NODE_VARIABLE);
}
