/* Small conveniences over jansson. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"
#include "base/encoding.h"
#include "base/error.h"
#include "base/text.h"

json_t *json_parse(struct bytes text, struct error *err);
json_t *json_read_file(const char *path, struct error *err); /* skips a byte order mark; blocks */

/* Estimates how many values a text holds. Once parsed, each costs far more memory than its text. */
size_t json_count_values(struct bytes text);
void json_write(const json_t *value, struct buffer *out); /* on one line, keys in order */

/* Members of an object; NULL, 0 or false when absent or of another type. */
const char *json_get_text(const json_t *object, const char *key);
int64_t json_get_int(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);

/* JSON null for NULL, "" or 0. */
json_t *json_text_or_null(const char *text); /* repairs bad UTF-8 */
json_t *json_text(const char *text);         /* likewise, but "" stays a string */
json_t *json_int_or_null(int64_t number);
json_t *json_time_or_null(int64_t unix_ms);

/* These leave `value` alone if the member is absent or null. What they return is borrowed. */
int member_text(const json_t *object, const char *key, const char **value, struct error *err);
int member_int(const json_t *object, const char *key, int64_t *value, struct error *err);
int member_bool(const json_t *object, const char *key, bool *value, struct error *err);
int member_of_type(const json_t *object, const char *key, json_type type, json_t **value,
		   struct error *err);

/* Adds copies of the strings in a member that is an array. */
int member_texts(const json_t *object, const char *key, struct strings *texts, struct error *err);
int member_required(const json_t *object, const char *key, struct error *err);

/* Refuses unknown members, for objects in which a misspelt one could allow more than was meant. */
int members_known(const json_t *object, const char *const *keys, struct error *err);

struct digest digest_of_json(json_t *value);    /* takes it; the order of keys does not count */
void json_replace(json_t **own, json_t *value); /* takes a reference to `value` */
void json_list_keys(json_t *object, struct strings *keys);
json_t *json_keys_of(json_t *object);                         /* as a new array */
void json_add_variables(json_t *object, struct strings *env); /* as NAME=VALUE */
