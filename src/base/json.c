#include "base/json.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

json_t *json_parse(struct bytes text, struct error *err)
{
	json_error_t why;
	json_t *value = json_loadb((const char *)text.at, text.len,
				   JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &why);
	if (!value && json_error_code(&why) == json_error_null_character)
		error_set(err, ERR_INVALID, "a JSON string holds NUL at byte %d", why.position);
	else if (!value)
		error_set(err, ERR_INVALID, "bad JSON at byte %d: %s", why.position, why.text);
	return value;
}

size_t json_count_values(struct bytes text)
{
	size_t count = 1;
	bool in_string = false;
	for (size_t i = 0; i < text.len; i++) {
		uint8_t byte = text.at[i];
		if (byte == '"')
			in_string = !in_string;
		else if (in_string)
			i += byte == '\\';
		else
			count += byte == ',' || byte == '[' || byte == '{';
	}
	return count;
}

static int add_to_buffer(const char *text, size_t length, void *out)
{
	buffer_add(out, bytes_of(text, length));
	return 0;
}

void json_write(const json_t *value, struct buffer *out)
{
	json_dump_callback(value, add_to_buffer, out, JSON_COMPACT | JSON_ENCODE_ANY);
}

const char *json_get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

int64_t json_get_int(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

json_t *json_text_or_null(const char *text)
{
	if (!text || !*text)
		return json_null();
	auto_free char *mended = xstrdup(text);
	text_make_utf8(mended);
	return json_string(mended);
}

json_t *json_int_or_null(int64_t number)
{
	return number ? json_integer(number) : json_null();
}

json_t *json_time_or_null(int64_t unix_ms)
{
	return unix_ms ? json_string(timestamp_of(unix_ms).text) : json_null();
}
