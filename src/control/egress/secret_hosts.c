#include "control/egress/secret_hosts.h"

#include "control/common/limits.h"
#include "policy/selector.h"

bool secret_is_for_host(const struct stored_secret *secret, const char *host)
{
	for (size_t i = 0; i < json_array_size(secret->hosts); i++) {
		const char *pattern = json_string_value(json_array_get(secret->hosts, i));
		if (text_equal(pattern, ANY_HOST) || pattern_matches(pattern, host))
			return true;
	}
	return false;
}

int secret_set_hosts(struct stored_secret *secret, const json_t *hosts, struct error *err)
{
	if (!hosts)
		return error_field(err, "hosts", "hosts is required");
	if (schema_check(&secret_hosts_schema, "hosts", hosts, err) < 0)
		return -1;
	json_decref(secret->hosts);
	secret->hosts = json_array();
	for (size_t i = 0; i < json_array_size(hosts); i++) {
		const char *text = json_string_value(json_array_get(hosts, i));
		char pattern[PATTERN_SIZE];
		if (pattern_parse(text, pattern, err) < 0)
			return error_field(err, "hosts", "%s", err->text);
		json_array_append_new(secret->hosts, json_string(pattern));
	}
	return 0;
}
