#include "api/native/sandboxes/sandbox_filter.h"

#include "base/alloc.h"
#include "http/url.h"

static int add_state(const char *name, struct sandbox_filter *filter, struct error *err)
{
	for (size_t state = 0; state < SANDBOX_STATE_COUNT; state++) {
		if (text_equal(name, sandbox_state_names[state])) {
			filter->states[state] = true;
			return 0;
		}
	}
	return error_field(err, "state",
			   "'%.32s' is not a state, such as running, paused, suspended, stopped or "
			   "failed",
			   name);
}

static int parse_states(const char *query, struct sandbox_filter *filter, struct error *err)
{
	scoped(buffer) list = { 0 };
	int found = query_get(query, "state", &list, err);
	if (found <= 0)
		return found;
	filter->by_state = true;
	auto_free char *names = xstrdup(buffer_text(&list));
	for (char *rest = names; rest;)
		if (add_state(strsep(&rest, ","), filter, err) < 0)
			return -1;
	return 0;
}

static int parse_metadata(const char *query, struct sandbox_filter *filter, struct error *err)
{
	for (struct query_pair pair; query_next(&query, &pair);) {
		scoped(buffer) name = { 0 }, value = { 0 };
		if (!query_decode(pair.name, &name) || !query_decode(pair.value, &value))
			return error_set(err, ERR_INVALID, "the query is badly encoded");
		const char *key = text_after(buffer_text(&name), "metadata.");
		if (!key)
			continue;
		strings_add(&filter->keys, "%s", key);
		strings_add(&filter->values, "%s", buffer_text(&value));
	}
	return 0;
}

int sandbox_filter_parse(const char *query, struct sandbox_filter *filter, struct error *err)
{
	int has_name = query_get(query, "name", &filter->name, err);
	if (has_name < 0 || parse_states(query, filter, err) < 0)
		return -1;
	filter->by_name = has_name;
	return parse_metadata(query, filter, err);
}

/* A number or a boolean matches as JSON writes it. */
static bool value_matches(const json_t *value, const char *wanted)
{
	if (!value)
		return false;
	if (json_is_string(value))
		return text_equal(json_string_value(value), wanted);
	auto_free char *written = json_dumps(value, JSON_ENCODE_ANY);
	return text_equal(written, wanted);
}

bool sandbox_filter_passes(const struct sandbox_filter *filter, const struct sandbox *sandbox)
{
	if (filter->by_state && !filter->states[sandbox->state])
		return false;
	if (filter->by_name && !text_equal(sandbox->name, buffer_text(&filter->name)))
		return false;
	for (size_t i = 0; i < filter->keys.count; i++) {
		const json_t *value = json_object_get(sandbox->metadata, filter->keys.items[i]);
		if (!value_matches(value, filter->values.items[i]))
			return false;
	}
	return true;
}

void sandbox_filter_clear(struct sandbox_filter *filter)
{
	buffer_clear(&filter->name);
	strings_clear(&filter->keys);
	strings_clear(&filter->values);
}
