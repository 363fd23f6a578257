#include "control/egress/neighbour_rules.h"

#include "policy/selector.h"

#define NEIGHBOURS_MAX 64

int neighbour_find(struct db *db, const char *org_id, const struct scope *scope,
		   const char *id_or_name, struct sandbox *neighbour, struct error *err)
{
	scoped(records) found = { 0 };
	if (sandbox_list_named(db, org_id, scope, id_or_name, &found, err) < 0)
		return -1;
	if (!found.count)
		return error_set(err, ERR_NOT_FOUND,
				 "there is no sandbox '%.100s' in this one's scope", id_or_name);
	if (found.count > 1)
		return error_set(err, ERR_NOT_FOUND,
				 "several sandboxes are named '%.100s'; give an id", id_or_name);
	struct sandbox *only = found.items;
	*neighbour = *only;
	*only = (struct sandbox){ 0 };
	return 0;
}

static json_t *allow_rules_of(const json_t *policy)
{
	return json_object_get(json_object_get(policy, "egress"), "allow");
}

static const json_t *find_rule(const json_t *policy, const char *id)
{
	const json_t *rules = allow_rules_of(policy);
	for (size_t i = 0; i < json_array_size(rules); i++)
		if (text_equal(json_get_text(json_array_get(rules, i), "sandbox"), id))
			return json_array_get(rules, i);
	return NULL;
}

static void set_default_name(json_t *rule, const char *name)
{
	if (!json_get_text(rule, "name"))
		json_object_set_new(rule, "name", json_string(name));
}

static int pin(struct db *db, const struct sandbox *sandbox, json_t *rule, const json_t *current,
	       struct error *err)
{
	const char *given = json_get_text(rule, "sandbox");
	const json_t *earlier = find_rule(current, given);
	if (earlier) {
		set_default_name(rule, json_get_text(earlier, "name") ?: given);
		return 0;
	}
	scoped(sandbox) neighbour = { 0 };
	if (neighbour_find(db, sandbox->org_id, &sandbox->scope, given, &neighbour, err) < 0) {
		if (err->kind == ERR_NOT_FOUND)
			return error_field(err, "network_policy", "%s", err->text);
		return -1;
	}
	char host[NAME_SIZE];
	bool has_host_name = neighbour.name && neighbour_name_of(neighbour.name, host);
	set_default_name(rule, has_host_name ? neighbour.name : given);
	json_object_set_new(rule, "sandbox", json_string(neighbour.id));
	return 0;
}

int neighbour_rules_pin(struct db *db, const struct sandbox *sandbox, json_t *policy,
			const json_t *current, struct error *err)
{
	const json_t *rules = allow_rules_of(policy);
	size_t count = 0;
	for (size_t i = 0; i < json_array_size(rules); i++) {
		json_t *rule = json_array_get(rules, i);
		if (!json_get_text(rule, "sandbox"))
			continue;
		if (++count > NEIGHBOURS_MAX)
			return error_field(err, "network_policy",
					   "a policy may have %d rules for sandboxes",
					   NEIGHBOURS_MAX);
		if (pin(db, sandbox, rule, current, err) < 0)
			return -1;
	}
	return 0;
}
