#include "cli/requests/body.h"

#include "base/alloc.h"
#include "base/duration.h"

int set_text(json_t *object, const char *key, const char *text, struct error *err)
{
	if (text && json_object_set_new(object, key, json_string(text)) < 0)
		return error_set(err, ERR_INVALID, "%s is not valid UTF-8", key);
	return 0;
}

json_t *pairs_to_json(const struct strings *pairs, bool inherit, struct error *err)
{
	json_auto_t *object = json_object();
	for (size_t i = 0; i < pairs->count; i++) {
		auto_free char *pair = xstrdup(pairs->items[i]);
		char *rest = pair;
		const char *name = strsep(&rest, "=");
		const char *value = rest;
		if (!value)
			value = inherit ? getenv(name) : "";
		if (set_text(object, name, value, err) < 0)
			return NULL;
	}
	return json_incref(object);
}

json_t *size_view(const struct size_flags *flags)
{
	return json_pack("{so so so}", "vcpu", json_int_or_null((int64_t)flags->vcpu), "memory_mib",
			 json_int_or_null((int64_t)flags->memory_mib), "disk_mib",
			 json_int_or_null((int64_t)flags->disk_mib));
}

int set_scope(json_t *object, const struct scope_flags *flags, struct error *err)
{
	if (set_text(object, "project", flags->project, err) < 0)
		return -1;
	return set_text(object, "user", flags->user, err);
}

json_t *arguments_to_json(const char *const *argv, struct error *err)
{
	json_auto_t *arguments = json_array();
	for (; *argv; argv++) {
		if (json_array_append_new(arguments, json_string(*argv)) < 0) {
			error_set(err, ERR_INVALID, "the argument '%s' is not valid UTF-8", *argv);
			return NULL;
		}
	}
	return json_incref(arguments);
}

int since_from_text(const char *text, struct timestamp *start, struct error *err)
{
	int64_t ago, when;
	if (duration_parse(text, &ago))
		when = greater(wall_ms() - ago, 0);
	else if (!timestamp_parse(text, &when))
		return error_set(err, ERR_INVALID,
				 "--since takes a duration, such as 10m, 2h or 1d, or a time, such "
				 "as 2026-01-31T12:00:00Z");
	*start = timestamp_of(when);
	return 0;
}
