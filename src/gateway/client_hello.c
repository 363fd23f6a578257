#include "gateway/client_hello.h"

#define RECORD_MAX 16384
#define HANDSHAKE_CLIENT_HELLO 1
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0
#define VERSION_SIZE 2
#define RANDOM_SIZE 32

/* A vector follows its length, of `width` bytes (RFC 8446, section 3.4). */
static bool split_vector(struct bytes *in, size_t width, struct bytes *contents)
{
	uint64_t length;
	return bytes_split_big_endian(in, width, &length) && bytes_split(in, length, contents);
}

/* RFC 8446, section 4.1.2. An old client may send no extensions at all. */
static bool find_extensions(struct bytes hello, struct bytes *extensions)
{
	if (!bytes_split(&hello, VERSION_SIZE + RANDOM_SIZE, NULL) ||
	    !split_vector(&hello, 1, NULL) || /* session id */
	    !split_vector(&hello, 2, NULL) || /* cipher suites */
	    !split_vector(&hello, 1, NULL))   /* compression methods */
		return false;
	*extensions = (struct bytes){ 0 };
	if (hello.len && !split_vector(&hello, 2, extensions))
		return false;
	return !hello.len;
}

/* RFC 6066, section 3. The list must hold one host name and nothing else. */
static bool read_name_list(struct bytes extension, char name[static NAME_SIZE])
{
	struct bytes list, text;
	uint64_t type;
	if (!split_vector(&extension, 2, &list) || extension.len)
		return false;
	if (!bytes_split_uint(&list, 1, &type) || type != NAME_TYPE_HOST)
		return false;
	if (!split_vector(&list, 2, &text) || list.len)
		return false;
	return name_normalise(text, name);
}

static bool read_hello(struct bytes hello, char name[static NAME_SIZE])
{
	struct bytes extensions;
	if (!find_extensions(hello, &extensions))
		return false;

	name[0] = 0;
	while (extensions.len) {
		uint64_t type;
		struct bytes data;
		if (!bytes_split_big_endian(&extensions, 2, &type) ||
		    !split_vector(&extensions, 2, &data))
			return false;
		if (type != EXTENSION_SERVER_NAME)
			continue;
		/* A second name is refused, because a server might go by that one. */
		if (name[0] || !read_name_list(data, name))
			return false;
	}
	return true;
}

/* `message` is the contents of the records so far, which took `wire_size` bytes to send. */
static enum hello_result read_handshake(struct bytes message, size_t wire_size,
					char name[static NAME_SIZE])
{
	uint64_t type, length;
	if (!bytes_split_uint(&message, 1, &type) || !bytes_split_big_endian(&message, 3, &length))
		return HELLO_INCOMPLETE;
	uint64_t missing = length - lesser(length, message.len);
	if (type != HANDSHAKE_CLIENT_HELLO || wire_size + missing > CLIENT_HELLO_MAX)
		return HELLO_MALFORMED;
	if (missing)
		return HELLO_INCOMPLETE;
	if (message.len > length || !read_hello(message, name))
		return HELLO_MALFORMED;
	return HELLO_COMPLETE;
}

/* A hello may be spread over several records. */
static enum hello_result read_records(struct bytes start, char name[static NAME_SIZE])
{
	scoped(buffer) joined = { 0 };
	struct bytes in = start;
	for (;;) {
		uint64_t type, length;
		struct bytes record;
		if (!bytes_split_uint(&in, 1, &type) || !bytes_split(&in, VERSION_SIZE, NULL) ||
		    !bytes_split_big_endian(&in, 2, &length))
			break;
		if (type != TLS_RECORD_HANDSHAKE || !length || length > RECORD_MAX)
			return HELLO_MALFORMED;
		if (!bytes_split(&in, length, &record))
			break;
		buffer_add(&joined, record);
		enum hello_result result =
			read_handshake(buffer_bytes(&joined), start.len - in.len, name);
		if (result != HELLO_INCOMPLETE)
			return result;
	}
	return start.len > CLIENT_HELLO_MAX ? HELLO_MALFORMED : HELLO_INCOMPLETE;
}

enum hello_result client_hello_server_name(struct bytes start, char name[static NAME_SIZE],
					   struct error *err)
{
	enum hello_result result = read_records(start, name);
	if (result != HELLO_MALFORMED)
		return result;
	name[0] = 0;
	return error_set(err, ERR_INVALID,
			 "the TLS ClientHello is malformed or too large, or its server name is no "
			 "host name");
}
