#include "agent/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"

/* From here, update-ca-certificates puts our root back into the bundle. */
#define ROOT_FILE "/usr/local/share/ca-certificates/airlock.crt"

static const char *const bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch */
	"/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
	"/etc/ssl/ca-bundle.pem",             /* SUSE */
};

static char *installed;
static const char *bundle;

static void make_parents(const char *path)
{
	for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
		mkdir(path_of("%.*s", (int)(slash - path), path).text, 0755);
}

/* Appends `text` to the file, on a line of its own, unless the file has it already. */
static int ensure_holds(const char *path, const char *text, struct error *err)
{
	make_parents(path);
	scoped(buffer) old = { 0 };
	auto_fd int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0644);
	if (fd < 0 || fd_read_all(fd, &old, MIB(8)) < 0)
		return error_sys(err, "read %s", path);
	if (bytes_find(buffer_bytes(&old), bytes_of_text(text), &(size_t){ 0 }))
		return 0;
	bool mid_line = old.len && old.at[old.len - 1] != '\n';
	if (mid_line && fd_write_all(fd, bytes_of_text("\n")) < 0)
		return error_sys(err, "write %s", path);
	if (fd_write_all(fd, bytes_of_text(text)) < 0)
		return error_sys(err, "write %s", path);
	return 0;
}

/* Chromium reads no bundle, but takes a root from its policies: the PEM's base64, on one line. */
static void tell_browsers(const char *pem)
{
	static const char *const folders[] = { "/etc/chromium", "/etc/opt/chrome" };
	scoped(buffer) policy = { 0 };
	struct bytes rest = bytes_of_text(pem);
	buffer_add_text(&policy, "{\"CACertificates\": [\"");
	for (struct bytes line; bytes_split_at(&rest, "\n", &line);)
		if (line.len && line.at[0] != '-')
			buffer_add(&policy, line);
	buffer_add_text(&policy, "\"]}\n");
	FOREACH(folder, folders) {
		struct path path = path_of("%s/policies/managed/airlock.json", *folder);
		if (!file_exists(AT_FDCWD, *folder))
			continue;
		unlink(path.text);
		struct error ignored;
		ensure_holds(path.text, buffer_text(&policy), &ignored);
	}
}

static const char *choose_bundle(void)
{
	FOREACH(path, bundles)
		if (file_exists(AT_FDCWD, *path))
			return *path;
	return bundles[0];
}

void trust_install(const char *root_certificate)
{
	if (!root_certificate || text_equal(root_certificate, installed))
		return;
	free(installed);
	installed = xstrdup(root_certificate);

	tell_browsers(installed);
	bundle = choose_bundle();
	struct error err;
	if (ensure_holds(ROOT_FILE, installed, &err) < 0 ||
	    ensure_holds(bundle, installed, &err) < 0)
		fprintf(stderr, "airlock-agent: %s\n", err.text);
}

void trust_set_environment(void)
{
	static const char *const names[] = {
		"SSL_CERT_FILE",  "REQUESTS_CA_BUNDLE", "PIP_CERT",
		"CURL_CA_BUNDLE", "GIT_SSL_CAINFO",     "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	};
	if (!installed)
		return;
	FOREACH(name, names)
		setenv(*name, bundle, true);
	setenv("NODE_EXTRA_CA_CERTS", ROOT_FILE, true);
}
