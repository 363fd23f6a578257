#include "base/json.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/text.h"

/* Jansson quotes the text at the fault, which may be a secret. */
static const char *reason_without_quote(json_error_t *why)
{
	char *quote = strstr(why->text, " near '");
	if (quote)
		*quote = 0;
	return why->text;
}

json_t *json_parse(struct bytes text, struct error *err)
{
	json_error_t why;
	json_t *value = json_loadb((const char *)text.at, text.len,
				   JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &why);
	if (value)
		return value;
	if (json_error_code(&why) == json_error_null_character)
		error_fill(err, ERR_INVALID, "a JSON string holds NUL at byte %d", why.position);
	else
		error_fill(err, ERR_INVALID, "bad JSON at byte %d: %s", why.position,
			   reason_without_quote(&why));
	return NULL;
}

json_t *json_read_file(const char *path, struct error *err)
{
	scoped(buffer) file = { 0 };
	if (file_read(AT_FDCWD, path, &file, err) < 0)
		return NULL;
	if (strlen(buffer_text(&file)) != file.len) {
		error_set(err, ERR_INVALID, "%s is not UTF-8 text", path);
		return NULL;
	}
	size_t mark = text_mark_length(buffer_text(&file));
	json_error_t why;
	json_t *value = json_loadb(buffer_text(&file) + mark, file.len - mark,
				   JSON_REJECT_DUPLICATES, &why);
	if (!value)
		error_set(err, ERR_INVALID, "%s, line %d, column %d: %s", path, why.line,
			  why.column, reason_without_quote(&why));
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

json_t *json_text(const char *text)
{
	auto_free char *repaired = xstrdup(text);
	text_make_utf8(repaired);
	return json_string(repaired);
}

json_t *json_text_or_null(const char *text)
{
	if (!text || !*text)
		return json_null();
	return json_text(text);
}

json_t *json_int_or_null(int64_t number)
{
	return number ? json_integer(number) : json_null();
}

json_t *json_time_or_null(int64_t unix_ms)
{
	return unix_ms ? json_string(timestamp_of(unix_ms).text) : json_null();
}

int member_of_type(const json_t *object, const char *key, json_type type, json_t **value,
		   struct error *err)
{
	static const char *const nouns[] = {
		[JSON_OBJECT] = "an object",   [JSON_ARRAY] = "an array",
		[JSON_STRING] = "a string",    [JSON_INTEGER] = "an integer",
		[JSON_TRUE] = "true or false",
	};
	json_t *member = json_object_get(object, key);
	if (!member || json_is_null(member))
		return 0;
	json_type actual = json_is_boolean(member) ? JSON_TRUE : json_typeof(member);
	if (actual != type)
		return error_set(err, ERR_WRONG_SHAPE, "%s must be %s", key, nouns[type]);
	*value = member;
	return 0;
}

int member_text(const json_t *object, const char *key, const char **value, struct error *err)
{
	json_t *member = NULL;
	int result = member_of_type(object, key, JSON_STRING, &member, err);
	if (member)
		*value = json_string_value(member);
	return result;
}

int member_int(const json_t *object, const char *key, int64_t *value, struct error *err)
{
	json_t *member = NULL;
	int result = member_of_type(object, key, JSON_INTEGER, &member, err);
	if (member) /* the lowest integer is left to mean "unset" */
		*value = greater(json_integer_value(member), INT64_MIN + 1);
	return result;
}

int member_bool(const json_t *object, const char *key, bool *value, struct error *err)
{
	json_t *member = NULL;
	int result = member_of_type(object, key, JSON_TRUE, &member, err);
	if (member)
		*value = json_is_true(member);
	return result;
}

int member_texts(const json_t *object, const char *key, struct strings *texts, struct error *err)
{
	json_t *array = NULL;
	if (member_of_type(object, key, JSON_ARRAY, &array, err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(array); i++) {
		if (!json_is_string(json_array_get(array, i)))
			return error_set(err, ERR_WRONG_SHAPE, "every item in %s must be a string",
					 key);
		strings_add(texts, "%s", json_string_value(json_array_get(array, i)));
	}
	return 0;
}

int member_required(const json_t *object, const char *key, struct error *err)
{
	json_t *member = json_object_get(object, key);
	if (!member || json_is_null(member))
		return error_set(err, ERR_WRONG_SHAPE, "%s is required", key);
	return 0;
}

int members_known(const json_t *object, const char *const *keys, struct error *err)
{
	if (!json_is_object(object))
		return error_set(err, ERR_WRONG_SHAPE, "an object is expected");
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)object, key, value)
		if (!text_among(key, keys))
			return error_set(err, ERR_WRONG_SHAPE, "unknown field '%.100s'", key);
	return 0;
}

struct digest digest_of_json(json_t *value)
{
	json_auto_t *owned_value = value;
	auto_free char *text =
		json_dumps(owned_value, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
	if (!text)
		abort();
	return digest_of(bytes_of_text(text));
}

void json_add_variables(json_t *object, struct strings *env)
{
	const char *name;
	json_t *value;
	json_object_foreach(object, name, value)
		strings_add(env, "%s=%s", name, json_string_value(value));
}

void json_replace(json_t **own, json_t *value)
{
	json_t *old = *own;
	*own = json_incref(value);
	json_decref(old);
}

json_t *json_keys_of(json_t *object)
{
	json_t *keys = json_array();
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		json_array_append_new(keys, json_string(json_object_iter_key(at)));
	return keys;
}

void json_list_keys(json_t *object, struct strings *keys)
{
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		strings_add(keys, "%s", json_object_iter_key(at));
}
