#include "client/policy_suggestion.h"

#include "base/alloc.h"
#include "base/file.h"
#include "client/policy_flags.h"
#include "client/selector_text.h"
#include "policy/path.h"
#include "policy/verdict.h"

#define AUDITED_PATH_MAX 200
/* A host with more paths gets their folders instead, so that a person can still read the rule. */
#define PATHS_PER_RULE 32
#define ANY "*"

struct usage {
	json_t *destinations; /* by "HOST PORT": {host, port, is_opaque, methods: {METHOD: {PATH}}}
			       */
	json_t *repositories; /* git selectors, by their text */
	json_t *secrets;      /* as a set of NAME@HOST */
	struct strings *warnings;
};

static void usage_clear(struct usage *usage)
{
	json_decref(usage->destinations);
	json_decref(usage->repositories);
	json_decref(usage->secrets);
}

static void warn_once(struct usage *usage, const char *text)
{
	if (!strings_contain(usage->warnings, text))
		strings_add(usage->warnings, "%s", text);
}

static json_t *destination_of(struct usage *usage, const json_t *record)
{
	const char *host = json_get_text(record, "host");
	json_int_t port = json_get_int(record, "port");
	json_t *destination = member_or_new(usage->destinations,
					    path_of("%s %lld", host, port).text, json_object);
	json_object_set_new(destination, "host", json_string(host));
	json_object_set_new(destination, "port", json_integer(port));
	return destination;
}

/* Cuts the last segment off. The top stays "/". */
static void climb(char *path)
{
	char *slash = strrchr(path, '/');
	slash[slash == path] = 0;
}

/* The longest prefix that a rule can have and that surely covers the request. */
static struct path prefix_of(const char *logged)
{
	struct path prefix = path_of("%s", logged && *logged == '/' ? logged : "/");
	if (strlen(prefix.text) >= AUDITED_PATH_MAX)
		climb(prefix.text);
	if (!path_is_plain(prefix.text))
		return path_of("/");
	while (strchr(prefix.text, '*'))
		climb(prefix.text);
	return prefix;
}

/* The log has no queries, so it does not show whether a list of refs was for a push. */
static struct git_request git_request_in(const char *method, const char *path)
{
	struct git_request git = git_request_of(method, path);
	if (git.action != GIT_NONE)
		return git;
	return git_request_of(method, path_of("%s?service=git-upload-pack", path).text);
}

/* A request that a git rule has allowed needs one again, or it would lose the limit on branches. */
static bool note_git(struct usage *usage, const json_t *record)
{
	const char *rule = text_after(json_get_text(record, "rule") ?: "", "git ");
	const char *method = json_get_text(record, "method");
	const char *path = json_get_text(record, "path");
	if (!rule || !method || !path)
		return false;
	struct git_request git = git_request_in(method, path);
	json_auto_t *selector = git_selector_from_text(rule, &(struct error){ 0 });
	if (git.action == GIT_NONE || !selector)
		return false;

	struct path name = path_of("%.*s", (int)git.repository_length, path);
	bool has_suffix = text_equal(strrchr(name.text, '.'), ".git");
	struct path repository = path_of("%s:%lld%s%s", json_get_text(record, "host"),
					 (long long)json_get_int(record, "port"), name.text,
					 has_suffix ? "" : ".git");
	json_object_set_new(selector, "git", json_text(repository.text));
	bool writes = git.action == GIT_PUSH || git.action == GIT_WRITE;
	if (!writes) {
		json_object_set_new(selector, "write", json_false());
		json_object_del(selector, "branches");
	}
	if (writes || !json_object_get(usage->repositories, repository.text))
		json_object_set(usage->repositories, repository.text, selector);
	return true;
}

static void note_request(struct usage *usage, const json_t *record)
{
	const char *method = json_get_text(record, "method");
	if (!method || !json_get_text(record, "path"))
		warn_once(usage,
			  "the log has lost some paths, so their rules cover the whole host");
	json_t *methods = member_or_new(destination_of(usage, record), "methods", json_object);
	json_t *paths = member_or_new(methods, method_is_valid(method) ? method : ANY, json_object);
	json_object_set_new(paths, prefix_of(json_get_text(record, "path")).text, json_true());
}

static void note(struct usage *usage, const json_t *record)
{
	const char *kind = json_get_text(record, "kind");
	const char *host = json_get_text(record, "host");
	if (text_equal(kind, "dns"))
		return;
	json_auto_t *selector = host ? selector_of_host(host) : NULL;
	if (!selector || !json_get_int(record, "port")) {
		warn_once(usage, "the log has lost some hosts, which this policy leaves out");
	} else if (text_equal(kind, "secret")) {
		const char *name = json_get_text(record, "secret_name") ?: "NAME";
		json_object_set_new(usage->secrets, path_of("%s@%s", name, host).text, json_true());
	} else if (!text_equal(kind, "http")) {
		json_object_set_new(destination_of(usage, record), "is_opaque", json_true());
	} else if (!note_git(usage, record)) {
		note_request(usage, record);
	}
}

static size_t depth_of(const char *path)
{
	size_t depth = 0;
	for (; *path; path++)
		depth += *path == '/';
	return depth;
}

/* The paths, cut to that depth and sorted, without those that another covers. Returns NULL as soon
 * as they are too many. */
static json_t *prefixes_at(json_t *paths, size_t depth)
{
	scoped(strings) sorted = { 0 };
	json_list_keys(paths, &sorted);
	for (size_t i = 0; i < sorted.count; i++)
		while (depth_of(sorted.items[i]) > depth)
			climb(sorted.items[i]);
	strings_sort(&sorted);

	json_auto_t *prefixes = json_array();
	for (size_t i = 0; i < sorted.count; i++) {
		bool is_covered = false;
		for (size_t k = 0; k < json_array_size(prefixes); k++)
			is_covered |= path_is_under(sorted.items[i],
						    json_string_value(json_array_get(prefixes, k)));
		if (!is_covered)
			json_array_append_new(prefixes, json_string(sorted.items[i]));
		if (json_array_size(prefixes) > PATHS_PER_RULE)
			return NULL;
	}
	return json_incref(prefixes);
}

/* Returns NULL for the whole host. */
static json_t *prefixes_of(json_t *paths)
{
	if (json_object_get(paths, "/"))
		return NULL;
	size_t deepest = 0;
	const char *path;
	json_t *unused;
	json_object_foreach(paths, path, unused)
		deepest = greater(deepest, depth_of(path));
	json_t *prefixes = NULL;
	for (size_t depth = deepest; depth && !prefixes; depth--)
		prefixes = prefixes_at(paths, depth);
	return prefixes;
}

static json_t *selector_of(const json_t *destination)
{
	json_t *selector = selector_of_host(json_get_text(destination, "host"));
	json_object_set_new(selector, "ports",
			    json_pack("[O]", json_object_get(destination, "port")));
	return selector;
}

static void allow_requests(struct usage *usage, const json_t *destination, json_t *allow)
{
	const char *method;
	json_t *paths;
	json_object_foreach(json_object_get(destination, "methods"), method, paths) {
		json_t *selector = selector_of(destination);
		if (!text_equal(method, ANY))
			json_object_set_new(selector, "methods", json_pack("[s]", method));
		json_t *prefixes = prefixes_of(paths);
		if (!prefixes)
			strings_add(usage->warnings, "the rule for %s %s covers every path", method,
				    json_get_text(destination, "host"));
		json_object_set_new(selector, "paths", prefixes);
		json_array_append_new(allow, selector);
	}
}

/* On the web's ports, a name admits no other opaque flow than TLS that is exempt. */
static bool needs_exemption(const json_t *destination, const struct policy *current)
{
	const char *host = json_get_text(destination, "host");
	if (port_is_web((uint16_t)json_get_int(destination, "port")))
		return true;
	if (!current)
		return false;
	FOREACH_SELECTOR(exemption, &current->exempt)
		if (exemption->pattern && pattern_matches(exemption->pattern, host))
			return true;
	return false;
}

static bool was_requested(const struct usage *usage, const char *pattern)
{
	const char *key;
	json_t *each;
	json_object_foreach(usage->destinations, key, each)
		if (pattern_matches(pattern, json_get_text(each, "host")))
			return true;
	json_object_foreach(usage->repositories, key, each)
		if (pattern_matches(pattern, path_of("%.*s", (int)strcspn(key, ":"), key).text))
			return true;
	return false;
}

static json_t *rules_in_use(const struct usage *usage, const json_t *json,
			    const struct policy *current)
{
	json_t *rules = json_array();
	const json_t *all = json_object_get(json, "network_credential_rules");
	for (size_t i = 0; current && i < current->credentials.count; i++)
		if (was_requested(usage, current->credentials.items[i].host))
			json_array_append(rules, json_array_get(all, i));
	return rules;
}

/* A neighbour's rule keeps the sandbox's id, which the log does not have. */
static const char *id_of_neighbour(const struct policy *current, const char *host)
{
	if (!current)
		return NULL;
	FOREACH_SELECTOR(rule, &current->neighbours)
		if (text_equal(rule->pattern, host))
			return rule->sandbox;
	return NULL;
}

/* The name alone may be another sandbox's by now, so without the id it is for the user to allow. */
static void allow_neighbour(struct usage *usage, const json_t *destination,
			    const struct policy *current, json_t *allow)
{
	const char *host = json_get_text(destination, "host");
	struct path name = path_of("%.*s", (int)(strlen(host) - strlen(NEIGHBOUR_DOMAIN)), host);
	json_int_t port = json_get_int(destination, "port");
	const char *id = id_of_neighbour(current, host);
	if (id)
		json_array_append_new(allow, json_pack("{ss ss s[I]}", "sandbox", id, "name",
						       name.text, "ports", port));
	else
		strings_add(usage->warnings,
			    "it has reached a neighbour; add --allow-sandbox %s:%lld", name.text,
			    port);
}

static void warn_of_unknown_rules(struct usage *usage)
{
	const char *secret;
	json_t *unused;
	json_object_foreach(usage->secrets, secret, unused)
		strings_add(usage->warnings,
			    "it has used a secret; add --secret %s, and --exclusive if it had that",
			    secret);
}

/* The deny rules stay, since a suggested path may cover more than was asked for. */
json_t *policy_suggest(const json_t *records, json_t *current, struct strings *warnings)
{
	scoped(usage) usage = { json_object(), json_object(), json_object(), warnings };
	for (size_t i = 0; i < json_array_size(records); i++)
		note(&usage, json_array_get(records, i));
	json_auto_t *source = json_pack("{sO*}", "policy", current);
	owned(policy) parsed = current ? policy_parse(source, &(struct error){ 0 }) : NULL;
	if (!parsed)
		warn_of_unknown_rules(&usage);

	json_t *allow = json_array(), *exempt = json_array();
	const char *key;
	json_t *each;
	json_object_foreach(usage.repositories, key, each)
		json_array_append(allow, each);
	json_object_foreach(usage.destinations, key, each) {
		if (name_is_neighbours(json_get_text(each, "host"))) {
			allow_neighbour(&usage, each, parsed, allow);
			continue;
		}
		if (!json_get_bool(each, "is_opaque")) {
			allow_requests(&usage, each, allow);
			continue;
		}
		json_array_append_new(allow, selector_of(each));
		if (needs_exemption(each, parsed))
			json_array_append_new(exempt, selector_of(each));
	}
	json_t *deny = json_object_get(json_object_get(current, "egress"), "deny");
	return json_pack("{s{ss so sO*} so so}", "egress", "default_action", "deny", "allow", allow,
			 "deny", deny, "tls_interception_exemptions", exempt,
			 "network_credential_rules", rules_in_use(&usage, current, parsed));
}
