#include "node/gateway/config.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/fiber.h"
#include "node/storage/artifacts.h"
#include "wire/gateway_protocol.h"

/* OpenSSL looks for a root under the hash of its subject, and a number from 0 up. */
static struct path free_name_for(int folder, X509 *root)
{
	for (unsigned number = 0;; number++) {
		struct path name = path_of("%08lx.%u", X509_subject_name_hash(root), number);
		if (!file_exists(folder, name.text))
			return name;
	}
}

static bool write_pem(int fd, X509 *root)
{
	BIO *file = BIO_new_fd(fd, BIO_NOCLOSE);
	if (!file)
		return false;
	bool is_written = PEM_write_bio_X509(file, root);
	BIO_free(file);
	return is_written;
}

static int store_root(int folder, X509 *root, struct error *err)
{
	struct path name = free_name_for(folder, root);
	auto_fd int fd = openat(folder, name.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || !write_pem(fd, root))
		return error_sys(err, "store a root certificate");
	if (fchmod(fd, 0444) < 0 || fsync(fd) < 0)
		return error_sys(err, "store a root certificate");
	return 0;
}

/* Each root gets a file of its own, so that a gateway reads only those that it meets. */
static int split_roots(struct bytes pem, int folder, struct error *err)
{
	BIO *in = BIO_new_mem_buf(pem.at, (int)pem.len);
	int result = 0;
	while (result == 0) {
		X509 *root = PEM_read_bio_X509(in, NULL, NULL, NULL);
		if (!root)
			break;
		result = store_root(folder, root, err);
		X509_free(root);
	}
	BIO_free(in);
	ERR_clear_error();
	return result;
}

static int store_roots(struct bytes pem, struct digest *digest, struct error *err)
{
	scoped(buffer) identity = { 0 };
	buffer_printf(&identity, "roots %s", digest_of(pem).hex);
	*digest = digest_of(buffer_bytes(&identity));
	struct path path = artifact_path(digest->hex);
	if (file_exists(AT_FDCWD, path.text))
		return 0;

	struct path draft = artifact_path("draft-roots");
	if (tree_remove(AT_FDCWD, draft.text, err) < 0)
		return -1;
	if (folder_ensure(AT_FDCWD, draft.text, 0700, err) < 0)
		return -1;
	auto_fd int folder = open(draft.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "open %s", draft.text);
	if (split_roots(pem, folder, err) < 0)
		return -1;
	if (fchmod(folder, 0755) < 0 || fsync(folder) < 0 || rename(draft.text, path.text) < 0)
		return error_sys(err, "store the root certificates");
	return 0;
}

struct store_job {
	const struct gateway_options *options;
	struct gateway_config *config;
};

static int store_files(void *arg, struct error *err)
{
	const struct store_job *job = arg;
	struct bundle_source source = { .program = job->options->program, .name = GATEWAY_PROGRAM };
	if (artifact_import_bundle(&source, &job->config->program, err) < 0)
		return -1;
	return store_roots(buffer_bytes(&job->options->roots), &job->config->roots, err);
}

/* By the fingerprint, a gateway that an earlier daemon started tells whether it is out of date. */
static struct digest fingerprint_of(const struct gateway_config *config)
{
	scoped(buffer) everything = { 0 };
	buffer_printf(&everything, "%d %s ", GATEWAY_VERSION, config->roots.hex);
	buffer_add(&everything, buffer_bytes(&config->settings));
	return digest_of(buffer_bytes(&everything));
}

int gateway_config_build(const struct gateway_options *options, struct gateway_config *config,
			 struct error *err)
{
	if (fiber_offload(store_files, &(struct store_job){ options, config }, err) < 0)
		return error_wrap(err, "prepare the gateway");

	struct buffer *settings = &config->settings;
	field_put_texts(settings, GF_RESOLVER, &options->resolvers);
	if (options->proxy.host[0]) {
		struct path proxy = path_of("[%s]:%s", options->proxy.host, options->proxy.port);
		field_put_text(settings, GF_PROXY, proxy.text);
	}
	if (options->proxy_login.len)
		field_put_text(settings, GF_PROXY_LOGIN, buffer_text(&options->proxy_login));

	struct digest fingerprint = fingerprint_of(config);
	field_put_text(settings, GF_FINGERPRINT, fingerprint.hex);
	field_put_text(settings, GF_RELEASE, config->program.hex);
	return 0;
}
