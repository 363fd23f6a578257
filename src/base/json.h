/* Small conveniences over jansson. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"

json_t *json_parse(struct bytes text, struct error *err);
/* About how many values it holds. Each costs far more memory, once parsed, than its text. */
size_t json_count_values(struct bytes text);
void json_write(const json_t *value, struct buffer *out); /* on one line, keys in order */

/* Members of an object; NULL, 0 or false when absent or of another type. */
const char *json_get_text(const json_t *object, const char *key);
int64_t json_get_int(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);

/* JSON null for NULL, "" or 0. */
json_t *json_text_or_null(const char *text); /* mends bad UTF-8 */
json_t *json_int_or_null(int64_t number);
json_t *json_time_or_null(int64_t unix_ms);
