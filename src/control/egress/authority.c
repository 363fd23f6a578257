#include "control/egress/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/alloc.h"
#include "store/tables/egress/secrets.h"

#define DAY (24L * 3600)
#define ROOT_DAYS (30 * 365)
#define LEAF_DAYS 7
#define COMMON_NAME_MAX 64

struct authority {
	EVP_PKEY *key;
	X509 *root;
	char *pem;
};

/* With inputs that are our own, only a lack of memory makes OpenSSL fail. */
static void abort_unless(bool done)
{
	if (!done)
		abort();
}

struct extension {
	int id;
	const char *value;
};

static void add_name_entry(X509_NAME *name, const char *field, const char *value)
{
	abort_unless(X509_NAME_add_entry_by_txt(name, field, MBSTRING_ASC, (const uint8_t *)value,
						-1, -1, 0));
}

static X509 *new_certificate(const char *name, EVP_PKEY *key, int days)
{
	X509 *certificate = X509_new();
	abort_unless(certificate);
	uint64_t serial;
	random_fill(&serial, sizeof(serial));
	abort_unless(X509_set_version(certificate, X509_VERSION_3));
	abort_unless(ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1));
	abort_unless(X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY));
	abort_unless(X509_gmtime_adj(X509_getm_notAfter(certificate), days * DAY));
	abort_unless(X509_set_pubkey(certificate, key));
	X509_NAME *subject = X509_get_subject_name(certificate);
	add_name_entry(subject, "O", "Airlock");
	if (strlen(name) <= COMMON_NAME_MAX)
		add_name_entry(subject, "CN", name);
	return certificate;
}

/* With no `issuer` the certificate signs itself. Python's strict checks want both key identifiers,
 * and key usage, among the extensions. */
static X509 *sign(const struct authority *issuer, const char *name, EVP_PKEY *key, int days,
		  const struct extension *extensions)
{
	X509 *certificate = new_certificate(name, key, days);
	X509 *signer = issuer ? issuer->root : certificate;
	abort_unless(X509_set_issuer_name(certificate, X509_get_subject_name(signer)));

	X509V3_CTX context;
	X509V3_set_ctx(&context, signer, certificate, NULL, NULL, 0);
	for (; extensions->id; extensions++) {
		X509_EXTENSION *extension =
			X509V3_EXT_nconf_nid(NULL, &context, extensions->id, extensions->value);
		abort_unless(extension && X509_add_ext(certificate, extension, -1));
		X509_EXTENSION_free(extension);
	}
	abort_unless(X509_sign(certificate, issuer ? issuer->key : key, EVP_sha256()));
	return certificate;
}

static EVP_PKEY *new_key(struct buffer *der)
{
	EVP_PKEY *key = EVP_EC_gen("P-256");
	uint8_t *encoded = NULL;
	int size = key ? i2d_PrivateKey(key, &encoded) : 0;
	abort_unless(size > 0);
	buffer_add(der, bytes_of(encoded, (size_t)size));
	OPENSSL_clear_free(encoded, (size_t)size);
	return key;
}

/* A certificate that signs itself, and the setting that keeps it. */
struct root_spec {
	const char *setting, *title;
	const struct extension *extensions;
};

static json_t *create(const struct master_key *master_key, const struct root_spec *spec)
{
	scoped(buffer) der = { 0 };
	EVP_PKEY *key = new_key(&der);
	auto_free char *name = xformat("%s %.8s", spec->title, secret_new("").text);
	X509 *root = sign(NULL, name, key, ROOT_DAYS, spec->extensions);
	BIO *pem = BIO_new(BIO_s_mem());
	abort_unless(pem && PEM_write_bio_X509(pem, root));

	char *text;
	size_t length = (size_t)BIO_get_mem_data(pem, &text);
	auto_free char *sealed = vault_seal(master_key, spec->setting, buffer_bytes(&der));
	json_t *setting = json_pack("{ss% ss}", "root", text, length, "key", sealed);
	BIO_free(pem);
	X509_free(root);
	EVP_PKEY_free(key);
	return setting;
}

static json_t *load_or_create(struct db *db, const struct master_key *key,
			      const struct root_spec *spec, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, spec->setting, err) < 0)
		return NULL;
	json_auto_t *stored = setting_get(db, spec->setting, err);
	if (!stored || json_object_size(stored))
		return json_incref(stored);
	json_auto_t *fresh = create(key, spec);
	if (setting_put(db, spec->setting, fresh, err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return NULL;
	return json_incref(fresh);
}

static struct authority *open_as(struct db *db, const struct master_key *key,
				 const struct root_spec *spec, struct authority *authority,
				 struct error *err)
{
	json_auto_t *setting = load_or_create(db, key, spec, err);
	scoped(buffer) der = { 0 };
	if (!setting)
		return NULL;
	if (vault_unseal(key, spec->setting, json_get_text(setting, "key"), &der, err) < 0) {
		error_set(err, ERR_PRECONDITION,
			  "the master key does not open this database: restore private/master.key "
			  "in the data folder, or name it with --master-key");
		return NULL;
	}

	const uint8_t *at = der.at;
	authority->key = d2i_PrivateKey(EVP_PKEY_EC, NULL, &at, (long)der.len);
	authority->pem = xstrdup(json_get_text(setting, "root"));
	BIO *pem = authority->pem ? BIO_new_mem_buf(authority->pem, -1) : NULL;
	authority->root = pem ? PEM_read_bio_X509(pem, NULL, NULL, NULL) : NULL;
	BIO_free(pem);
	if (authority->key && authority->root &&
	    X509_check_private_key(authority->root, authority->key))
		return authority;
	error_set(err, ERR_INTERNAL, "the database's root certificate is damaged");
	return NULL;
}

static const struct extension root_extensions[] = {
	{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
	{ NID_key_usage, "critical,keyCertSign,cRLSign" },
	{ NID_subject_key_identifier, "hash" },
	{ 0 },
};

struct authority *authority_open(struct db *db, const struct master_key *key, struct error *err)
{
	static struct authority authority;
	return open_as(db, key,
		       &(struct root_spec){ "authority", "Airlock gateway", root_extensions },
		       &authority, err);
}

struct authority *authority_open_for_server(struct db *db, const struct master_key *key,
					    const char *domain, struct error *err)
{
	static struct authority authority;
	auto_free char *setting = xformat("certificate of %s", domain);
	auto_free char *names = xformat("DNS:*.%s,DNS:localhost,IP:127.0.0.1,IP:::1", domain);
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_subject_alt_name, names },
		{ NID_subject_key_identifier, "hash" },
		{ 0 },
	};
	return open_as(db, key, &(struct root_spec){ setting, "Airlock server", extensions },
		       &authority, err);
}

struct authority *authority_open_for_peers(struct db *db, const struct master_key *key,
					   struct error *err)
{
	static struct authority authority;
	if (authority.key)
		return &authority;
	return open_as(db, key,
		       &(struct root_spec){ PEERS_SETTING, "Airlock cluster", root_extensions },
		       &authority, err);
}

/* The member's key is only in this process's memory, and ends with it. */
SSL_CTX *authority_peer_context(const struct authority *authority, const char *name, bool may_call,
				bool is_open)
{
	auto_free char *alternative = xformat("DNS:%s", name);
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, may_call ? "serverAuth,clientAuth" : "serverAuth" },
		{ NID_subject_alt_name, alternative },
		{ 0 },
	};
	scoped(buffer) der = { 0 };
	EVP_PKEY *key = new_key(&der);
	X509 *certificate = sign(authority, name, key, ROOT_DAYS, extensions);
	SSL_CTX *context = tls_peer_context(authority->root, certificate, key, is_open);
	X509_free(certificate);
	EVP_PKEY_free(key);
	return context;
}

SSL_CTX *authority_tls_context(const struct authority *authority)
{
	return tls_server_context_of(authority->root, authority->key);
}

const char *authority_root(const struct authority *authority)
{
	return authority->pem;
}

void authority_issue(const struct authority *authority, const char *host, struct certificate *leaf)
{
	auto_free char *alternative =
		xformat("%s:%s", address_parse(host, &(uint32_t){ 0 }) ? "IP" : "DNS", host);
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_subject_alt_name, alternative },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid" },
		{ 0 },
	};
	EVP_PKEY *key = new_key(&leaf->key);
	X509 *certificate = sign(authority, host, key, LEAF_DAYS, extensions);
	uint8_t *der = NULL;
	int size = i2d_X509(certificate, &der);
	abort_unless(size > 0);
	buffer_add(&leaf->certificate, bytes_of(der, (size_t)size));
	OPENSSL_free(der);
	X509_free(certificate);
	EVP_PKEY_free(key);
}
