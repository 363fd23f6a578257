#include "gateway/sniff.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "http/h2.h"

#define RECORD_HANDSHAKE 22
#define HANDSHAKE_CLIENT_HELLO 1
#define EXTENSION_SERVER_NAME 0
#define RECORD_MAX 16384
#define LINE_SNIFFED_MAX KIB(8)

static bool split_while(struct bytes *in, int (*belongs)(int))
{
	size_t n = 0;
	while (n < in->len && belongs(in->at[n]))
		n++;
	return n && bytes_split(in, n, NULL);
}

static int is_method_byte(int byte)
{
	return byte && strchr(TOKEN_BYTES, byte);
}

enum protocol sniff_protocol(struct bytes start)
{
	if (start.len && start.at[0] == RECORD_HANDSHAKE)
		return start.len < 2 || start.at[1] == 3 ? PROTOCOL_TLS : PROTOCOL_OTHER;

	struct bytes rest = start, line, preface = bytes_of_text(H2_PREFACE);
	if (bytes_split(&rest, preface.len, &line) && bytes_equal(line, preface))
		return PROTOCOL_HTTP2;

	rest = start;
	split_while(&rest, isspace);
	bool has_method = split_while(&rest, is_method_byte);
	if (rest.len && (!has_method || !isblank(rest.at[0])))
		return PROTOCOL_OTHER;
	if (!bytes_split_at(&rest, "\n", &line)) {
		if (start.len > LINE_SNIFFED_MAX || (rest.len > 1 && rest.at[1] == '/'))
			return PROTOCOL_HTTP1;
		return PROTOCOL_UNDECIDED;
	}
	for (struct bytes word; bytes_split(&(struct bytes){ line.at, line.len }, 5, &word);
	     bytes_split(&line, 1, NULL))
		if (strncasecmp((const char *)word.at, "HTTP/", 5) == 0)
			return PROTOCOL_HTTP1;
	return PROTOCOL_OTHER;
}

/* RFC 8446, section 3.4. */
static bool split_vector(struct bytes *in, size_t width, struct bytes *contents)
{
	uint64_t length;
	return bytes_split_big_endian(in, width, &length) && bytes_split(in, length, contents);
}

/* A second name, in either form, is refused: a server might go by that one. */
static bool read_hello(struct bytes hello, char name[static NAME_SIZE])
{
	struct bytes extensions = { 0 };
	if (!bytes_split(&hello, 2 + 32, NULL) || !split_vector(&hello, 1, NULL) ||
	    !split_vector(&hello, 2, NULL) || !split_vector(&hello, 1, NULL) ||
	    (hello.len && !split_vector(&hello, 2, &extensions)) || hello.len)
		return false;

	name[0] = 0;
	while (extensions.len) {
		uint64_t type, name_type;
		struct bytes data, list, text;
		if (!bytes_split_big_endian(&extensions, 2, &type) ||
		    !split_vector(&extensions, 2, &data))
			return false;
		if (type == EXTENSION_SERVER_NAME &&
		    (name[0] || !split_vector(&data, 2, &list) || data.len ||
		     !bytes_split_uint(&list, 1, &name_type) || name_type != 0 ||
		     !split_vector(&list, 2, &text) || list.len || !name_normalise(text, name)))
			return false;
	}
	return true;
}

static int malformed(char name[static NAME_SIZE], struct error *err)
{
	name[0] = 0;
	return error_set(err, ERR_INVALID,
			 "the TLS ClientHello is malformed or too large, or its server name is no "
			 "host name");
}

int sniff_server_name(struct bytes start, char name[static NAME_SIZE], struct error *err)
{
	scoped(buffer) joined = { 0 };
	for (struct bytes in = start;;) {
		uint64_t type, length;
		struct bytes record, hello;
		if (!bytes_split_uint(&in, 1, &type) || !bytes_split(&in, 2, NULL) ||
		    !bytes_split_big_endian(&in, 2, &length))
			break;
		if (type != RECORD_HANDSHAKE || !length || length > RECORD_MAX)
			return malformed(name, err);
		if (!bytes_split(&in, length, &record))
			break;
		buffer_add(&joined, record);

		struct bytes message = buffer_bytes(&joined);
		if (!bytes_split_uint(&message, 1, &type) ||
		    !bytes_split_big_endian(&message, 3, &length))
			continue;
		if (type != HANDSHAKE_CLIENT_HELLO ||
		    start.len - in.len + length - lesser(length, message.len) > CLIENT_HELLO_MAX)
			return malformed(name, err);
		if (bytes_split(&message, length, &hello)) {
			if (!message.len && read_hello(hello, name))
				return 1;
			return malformed(name, err);
		}
	}
	if (start.len > CLIENT_HELLO_MAX)
		return malformed(name, err);
	return 0;
}
