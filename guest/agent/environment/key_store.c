#include "agent/environment/key_store.h"

#include <linux/if_alg.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"

/* keytool refuses an alias that is taken, so this is one that no user would choose. */
#define ALIAS "added-by-airlock"

#define LITERAL(text) bytes_of(text, sizeof(text) - 1)

static void add_utf16(struct buffer *out, const char *ascii)
{
	for (; *ascii; ascii++)
		buffer_add_big_endian(out, 2, (uint8_t)*ascii);
}

/* A JKS file has a header, a count, that many entries, and a digest of them all. */
#define JKS_HEADER "\xfe\xed\xfe\xed\0\0\0\2"
#define JKS_TRUSTED_CERTIFICATE 2
#define JKS_PASSWORD "changeit"
#define JKS_SALT "Mighty Aphrodite"
#define SHA1_SIZE 20

/* The kernel does the hashing, because the agent links only libc. */
static int sha1(struct bytes data, uint8_t digest[static SHA1_SIZE], struct error *err)
{
	const struct sockaddr_alg name = { AF_ALG, "hash", .salg_name = "sha1" };
	auto_fd int algorithm = socket(AF_ALG, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (algorithm < 0 || bind(algorithm, (const struct sockaddr *)&name, sizeof(name)) < 0)
		return error_sys(err, "find SHA-1");
	auto_fd int hash = accept(algorithm, NULL, NULL);
	if (hash < 0 || write(hash, data.at, data.len) != (ssize_t)data.len)
		return error_sys(err, "compute SHA-1");
	if (read(hash, digest, SHA1_SIZE) != SHA1_SIZE)
		return error_sys(err, "compute SHA-1");
	return 0;
}

static int jks_digest(struct bytes body, uint8_t digest[static SHA1_SIZE], struct error *err)
{
	scoped(buffer) input = { 0 };
	add_utf16(&input, JKS_PASSWORD);
	buffer_add_text(&input, JKS_SALT);
	buffer_add(&input, body);
	return sha1(buffer_bytes(&input), digest, err);
}

static void jks_put_text(struct buffer *out, const char *text)
{
	buffer_add_big_endian(out, 2, strlen(text));
	buffer_add_text(out, text);
}

static int jks_add(struct bytes store, struct bytes certificate, struct buffer *out,
		   struct error *err)
{
	struct bytes body;
	uint8_t digest[SHA1_SIZE];
	if (store.len < SHA1_SIZE || !bytes_split(&store, store.len - SHA1_SIZE, &body))
		return error_set(err, ERR_INVALID, "it is cut short");
	if (jks_digest(body, digest, err) < 0)
		return -1;
	if (!bytes_equal(store, bytes_of(digest, SHA1_SIZE)))
		return error_set(err, ERR_INVALID, "it is damaged, or has a password of its own");
	struct bytes header;
	uint64_t count;
	if (!bytes_split(&body, LITERAL(JKS_HEADER).len, &header) ||
	    !bytes_split_big_endian(&body, 4, &count))
		return error_set(err, ERR_INVALID, "it is cut short");

	buffer_add(out, header);
	buffer_add_big_endian(out, 4, count + 1);
	buffer_add(out, body);
	buffer_add_big_endian(out, 4, JKS_TRUSTED_CERTIFICATE);
	jks_put_text(out, ALIAS);
	buffer_add_big_endian(out, 8, 0); /* the entry's date */
	jks_put_text(out, "X.509");
	buffer_add_big_endian(out, 4, certificate.len);
	buffer_add(out, certificate);
	if (jks_digest(buffer_bytes(out), digest, err) < 0)
		return -1;
	buffer_add(out, bytes_of(digest, SHA1_SIZE));
	return 0;
}

/* A PKCS #12 file (RFC 7292) is DER: a version, and a list of parts that each hold a list of bags.
 */
enum der_tag {
	DER_OCTETS = 0x04,
	DER_UTF16 = 0x1e,
	DER_SEQUENCE = 0x30,
	DER_SET = 0x31,
	DER_EXPLICIT = 0xa0,
};
#define DER_LONG_LENGTH 0x80 /* with the number of bytes that the length takes */

#define PKCS12_VERSION LITERAL("\x02\x01\x03")
#define OID_DATA LITERAL("\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01")
#define OID_CERTIFICATE_BAG LITERAL("\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03")
#define OID_X509 LITERAL("\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01")
#define OID_FRIENDLY_NAME LITERAL("\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x09\x14")
#define OID_JAVA_TRUSTS_FOR LITERAL("\x06\x0c\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01")
#define OID_ANY_PURPOSE LITERAL("\x06\x04\x55\x1d\x25\x00")
#define NO_PREFIX LITERAL("")

/* Narrows `element` to what follows `prefix` in its contents. It must have nothing after them. */
static bool der_unwrap(struct bytes *element, enum der_tag tag, struct bytes prefix)
{
	uint64_t found, length;
	if (!bytes_split_uint(element, 1, &found) || found != tag)
		return false;
	if (!bytes_split_uint(element, 1, &length))
		return false;
	if (length & DER_LONG_LENGTH) {
		size_t width = length - DER_LONG_LENGTH;
		if (width > 4 || !bytes_split_big_endian(element, width, &length))
			return false;
	}
	struct bytes start;
	if (length != element->len || !bytes_split(element, prefix.len, &start))
		return false;
	return bytes_equal(start, prefix);
}

/* Replaces `contents` by an element that holds `prefix` and then them. */
static void der_wrap(struct buffer *contents, enum der_tag tag, struct bytes prefix)
{
	struct buffer element = { 0 };
	size_t length = prefix.len + contents->len;
	size_t width = 1;
	while (length >> 8 * width)
		width++;
	buffer_add_uint(&element, 1, tag);
	if (length >= DER_LONG_LENGTH)
		buffer_add_uint(&element, 1, DER_LONG_LENGTH + width);
	buffer_add_big_endian(&element, width, length);
	buffer_add(&element, prefix);
	buffer_add(&element, buffer_bytes(contents));
	buffer_clear(contents);
	*contents = element;
}

/* Both kinds of list are packed in the same way, as a ContentInfo of the type "data". */
static bool unwrap_list(struct bytes *list)
{
	return der_unwrap(list, DER_SEQUENCE, OID_DATA) &&
	       der_unwrap(list, DER_EXPLICIT, NO_PREFIX) &&
	       der_unwrap(list, DER_OCTETS, NO_PREFIX) && der_unwrap(list, DER_SEQUENCE, NO_PREFIX);
}

static void wrap_list(struct buffer *list)
{
	der_wrap(list, DER_SEQUENCE, NO_PREFIX);
	der_wrap(list, DER_OCTETS, NO_PREFIX);
	der_wrap(list, DER_EXPLICIT, NO_PREFIX);
	der_wrap(list, DER_SEQUENCE, OID_DATA);
}

static void add_attributes(struct buffer *bag)
{
	scoped(buffer) name = { 0 }, attributes = { 0 };
	add_utf16(&name, ALIAS);
	der_wrap(&name, DER_UTF16, NO_PREFIX);
	der_wrap(&name, DER_SET, NO_PREFIX);
	der_wrap(&name, DER_SEQUENCE, OID_FRIENDLY_NAME);

	der_wrap(&attributes, DER_SET, OID_ANY_PURPOSE);
	der_wrap(&attributes, DER_SEQUENCE, OID_JAVA_TRUSTS_FOR);
	buffer_add(&attributes, buffer_bytes(&name));
	der_wrap(&attributes, DER_SET, NO_PREFIX);
	buffer_add(bag, buffer_bytes(&attributes));
}

static void make_part(struct bytes certificate, struct buffer *part)
{
	buffer_add(part, certificate);
	der_wrap(part, DER_OCTETS, NO_PREFIX);
	der_wrap(part, DER_EXPLICIT, NO_PREFIX);
	der_wrap(part, DER_SEQUENCE, OID_X509);
	der_wrap(part, DER_EXPLICIT, NO_PREFIX);
	add_attributes(part);
	der_wrap(part, DER_SEQUENCE, OID_CERTIFICATE_BAG);
	wrap_list(part);
}

/* A store with a password has a MAC after its list of parts, which unwrap_list refuses. */
static int pkcs12_add(struct bytes store, struct bytes certificate, struct buffer *out,
		      struct error *err)
{
	if (!der_unwrap(&store, DER_SEQUENCE, PKCS12_VERSION) || !unwrap_list(&store))
		return error_set(err, ERR_INVALID, "it is no key store, or has a password");
	scoped(buffer) part = { 0 };
	make_part(certificate, &part);
	buffer_add(out, store);
	buffer_add(out, buffer_bytes(&part));
	wrap_list(out);
	der_wrap(out, DER_SEQUENCE, PKCS12_VERSION);
	return 0;
}

int key_store_add(struct bytes store, struct bytes certificate, struct buffer *out,
		  struct error *err)
{
	struct bytes header = bytes_of(store.at, lesser(store.len, LITERAL(JKS_HEADER).len));
	if (bytes_equal(header, LITERAL(JKS_HEADER)))
		return jks_add(store, certificate, out, err);
	return pkcs12_add(store, certificate, out, err);
}
