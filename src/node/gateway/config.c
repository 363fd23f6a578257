#include "node/gateway/config.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/fiber.h"
#include "node/storage/artifacts.h"
#include "wire/gateway_protocol.h"

/* OpenSSL looks for a root under the hash of its subject, and a number from 0 up. */
static int store_root(int folder, X509 *root, struct error *err)
{
	struct path name;
	unsigned number = 0;
	do
		name = path_of("%08lx.%u", X509_subject_name_hash(root), number++);
	while (file_exists(folder, name.text));

	auto_fd int fd = openat(folder, name.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	BIO *file = fd < 0 ? NULL : BIO_new_fd(fd, BIO_NOCLOSE);
	bool stored =
		file && PEM_write_bio_X509(file, root) && fchmod(fd, 0444) == 0 && fsync(fd) == 0;
	BIO_free(file);
	if (!stored)
		return error_sys(err, "store a root certificate");
	return 0;
}

/* A file for each, so that a gateway reads only those that it meets. */
static int store_roots(struct bytes pem, struct digest *digest, struct error *err)
{
	scoped(buffer) identity = { 0 };
	buffer_printf(&identity, "roots %s", digest_of(pem).hex);
	*digest = digest_of(buffer_bytes(&identity));
	struct path path = artifact_path(digest->hex), draft = artifact_path("draft-roots");
	if (file_exists(AT_FDCWD, path.text))
		return 0;
	if (tree_remove(AT_FDCWD, draft.text, err) < 0 ||
	    folder_ensure(AT_FDCWD, draft.text, 0700, err) < 0)
		return -1;

	auto_fd int folder = open(draft.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "open %s", draft.text);
	BIO *in = BIO_new_mem_buf(pem.at, (int)pem.len);
	int result = 0;
	for (X509 *root; result == 0 && (root = PEM_read_bio_X509(in, NULL, NULL, NULL));
	     X509_free(root))
		result = store_root(folder, root, err);
	BIO_free(in);
	ERR_clear_error();
	if (result == 0 &&
	    (fchmod(folder, 0755) < 0 || fsync(folder) < 0 || rename(draft.text, path.text) < 0))
		return error_sys(err, "store the root certificates");
	return result;
}

struct assembly {
	const struct gateway_options *options;
	struct gateway_kit *kit;
};

static int store_files(void *arg, struct error *err)
{
	const struct assembly *job = arg;
	struct bundle_source source = { job->options->program, GATEWAY_PROGRAM };
	if (artifact_import_bundle(&source, &job->kit->program, err) < 0)
		return -1;
	return store_roots(buffer_bytes(&job->options->roots), &job->kit->roots, err);
}

int gateway_kit_assemble(const struct gateway_options *options, struct gateway_kit *kit,
			 struct error *err)
{
	if (fiber_offload(store_files, &(struct assembly){ options, kit }, err) < 0)
		return error_wrap(err, "prepare the gateway");

	field_put_texts(&kit->settings, GF_RESOLVER, &options->resolvers);
	if (options->proxy.host[0])
		field_put_text(&kit->settings, GF_PROXY,
			       path_of("[%s]:%s", options->proxy.host, options->proxy.port).text);
	if (options->proxy_login.len)
		field_put_text(&kit->settings, GF_PROXY_LOGIN, buffer_text(&options->proxy_login));

	scoped(buffer) everything = { 0 };
	buffer_printf(&everything, "%d %s ", GATEWAY_VERSION, kit->roots.hex);
	buffer_add(&everything, buffer_bytes(&kit->settings));
	field_put_text(&kit->settings, GF_FINGERPRINT, digest_of(buffer_bytes(&everything)).hex);
	field_put_text(&kit->settings, GF_RELEASE, kit->program.hex);
	return 0;
}
