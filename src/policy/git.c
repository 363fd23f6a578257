#include "policy/git.h"

#include "base/alloc.h"
#include "policy/path.h"

#define NAME_BYTES LETTERS DIGITS "._-~+"
#define REF_BYTES NAME_BYTES "/@#=%"
#define REF_MAX 1024
#define PACKET_HEADER 4

/* Returns the length of what comes before `suffix`, or 0 if the text does not end so. */
static size_t length_before(const char *text, size_t length, const char *suffix)
{
	size_t suffix_length = strlen(suffix);
	if (length <= suffix_length)
		return 0;
	size_t start = length - suffix_length;
	return memcmp(text + start, suffix, suffix_length) == 0 ? start : 0;
}

static enum git_action lfs_action(const char *method, const char *endpoint)
{
	if (text_equal(method, "POST") && text_equal(endpoint, "objects/batch"))
		return GIT_LFS_BATCH;
	if (text_among(method, STRINGS("POST", "PUT")))
		return GIT_WRITE;
	return text_among(method, STRINGS("GET", "HEAD")) ? GIT_READ : GIT_NONE;
}

/* The second folder is where GitLab has the objects. */
static struct git_request lfs_request_of(const char *method, const char *target)
{
	const char *end = strstr(target, ".git/");
	if (!end || end > target + strcspn(target, "?"))
		return (struct git_request){ GIT_NONE };
	end += strlen(".git");
	const char *endpoint = text_after(end, "/info/lfs/") ?: text_after(end, "/gitlab-lfs/");
	if (!endpoint)
		return (struct git_request){ GIT_NONE };
	/* No other spelling of a batch may pass for a plain read or write. */
	enum git_action action = lfs_action(method, endpoint);
	if (action != GIT_LFS_BATCH && strcasestr(endpoint, "objects/batch") == endpoint)
		action = GIT_NONE;
	return (struct git_request){ action, (size_t)(end - target) };
}

struct git_request git_request_of(const char *method, const char *target)
{
	static const struct {
		const char *method, *suffix;
		enum git_action action;
	} endpoints[] = {
		{ "GET", "/info/refs?service=git-upload-pack", GIT_READ },
		{ "POST", "/git-upload-pack", GIT_READ },
		{ "GET", "/info/refs?service=git-receive-pack", GIT_WRITE },
		{ "POST", "/git-receive-pack", GIT_PUSH },
	};
	FOREACH(endpoint, endpoints) {
		size_t length = length_before(target, strlen(target), endpoint->suffix);
		if (length && !memchr(target, '?', length) && text_equal(method, endpoint->method))
			return (struct git_request){ endpoint->action, length };
	}
	return lfs_request_of(method, target);
}

void git_body_clear(struct git_body *body)
{
	strings_clear(&body->refs);
}

static bool is_object_id(struct bytes text)
{
	char id[65];
	if (!text_print(id, "%.*s", (int)text.len, text.at))
		return false;
	return text_made_of(id, LOWER_HEX, text.len, text.len) &&
	       (text.len == 40 || text.len == 64);
}

static bool is_ref_name(const char *name)
{
	return text_made_of(name, REF_BYTES, 1, REF_MAX) && !strstr(name, "..");
}

/* A command is "OLD NEW REF", and the first has capabilities after a NUL. A signed push has its
 * commands in another form, and so is malformed. */
static bool read_command(struct bytes line, struct git_body *body)
{
	auto_free char *text = xformat("%.*s", (int)line.len, line.at);
	struct bytes rest = bytes_of_text(text);
	if (rest.len && rest.at[rest.len - 1] == '\n')
		text[--rest.len] = 0;
	struct bytes old, new;
	if (!bytes_split_at(&rest, " ", &old))
		return false;
	if (bytes_equal(old, bytes_of_text("shallow")))
		return is_object_id(rest);
	if (!bytes_split_at(&rest, " ", &new) || !is_object_id(old) || !is_object_id(new))
		return false;
	strings_add(&body->refs, "%s", (const char *)rest.at);
	return is_ref_name((const char *)rest.at);
}

/* Each packet begins with its length, in four hex digits. The length 0 ends the commands. */
static enum git_body_result read_commands(struct bytes rest, struct git_body *body)
{
	for (struct bytes header; bytes_split(&rest, PACKET_HEADER, &header);) {
		char digits[PACKET_HEADER + 1] = "";
		memcpy(digits, header.at, PACKET_HEADER);
		if (!text_made_of(digits, LOWER_HEX, PACKET_HEADER, PACKET_HEADER))
			return GIT_BODY_MALFORMED;
		size_t length = strtoul(digits, NULL, 16);
		if (!length)
			return GIT_BODY_READ;
		if (length <= PACKET_HEADER)
			return GIT_BODY_MALFORMED;
		struct bytes line;
		if (!bytes_split(&rest, length - PACKET_HEADER, &line))
			break;
		if (!read_command(line, body))
			return GIT_BODY_MALFORMED;
	}
	return GIT_BODY_INCOMPLETE;
}

/* An unknown key is refused, because some servers would read "Operation" as the operation. */
static enum git_body_result read_batch(struct bytes text, struct git_body *body)
{
	struct error ignored;
	json_auto_t *batch = json_parse(text, &ignored);
	const char *const *keys = STRINGS("operation", "objects", "transfers", "ref", "hash_algo");
	if (!json_is_object(batch) || members_known(batch, keys, &ignored) < 0)
		return GIT_BODY_MALFORMED;
	body->is_download = text_equal(json_get_text(batch, "operation"), "download");
	return GIT_BODY_READ;
}

enum git_body_result git_body_parse(enum git_action action, struct bytes start, bool is_whole,
				    struct git_body *body)
{
	git_body_clear(body);
	if (action == GIT_LFS_BATCH)
		return is_whole ? read_batch(start, body) : GIT_BODY_INCOMPLETE;
	enum git_body_result result = read_commands(start, body);
	return result == GIT_BODY_INCOMPLETE && is_whole ? GIT_BODY_MALFORMED : result;
}

static int read_branches(const json_t *selector, struct git_rule *rule, struct error *err)
{
	if (member_texts(selector, "branches", &rule->branches, err) < 0)
		return -1;
	if (rule->branches.count && !rule->may_write)
		return error_set(err, ERR_INVALID, "branches go with \"write\": true");
	for (size_t i = 0; i < rule->branches.count; i++) {
		const char *branch = rule->branches.items[i];
		auto_free char *stem = xformat("%.*s", (int)strcspn(branch, "*"), branch);
		bool is_well_formed = is_ref_name(stem) || text_equal(branch, "*");
		if (!is_well_formed || strlen(branch) > strlen(stem) + 1 ||
		    text_after(stem, "refs/"))
			return error_set(err, ERR_INVALID,
					 "'%.100s' is not a branch such as main or agent/*",
					 branch);
	}
	return 0;
}

int git_rule_parse(const char *path, const json_t *selector, struct git_rule *rule,
		   struct error *err)
{
	size_t length = strlen(path);
	if (length > 1 && text_equal(path + length - 2, "/*"))
		length -= 2;
	else if (length > 1 && path[length - 1] == '/')
		length--;
	size_t without_suffix = length_before(path, length, ".git");
	rule->is_one_repository = without_suffix;
	rule->path = xformat("%.*s", (int)(without_suffix ?: length), path);
	rule->may_write = json_get_bool(selector, "write");
	if (!path_prefix_is_valid(path) || strchr(rule->path, '*') || text_equal(path, "/"))
		return error_set(
			err, ERR_INVALID,
			"git takes a host and the path of a repository or an owner, such as "
			"git.example.com/team/app");
	return read_branches(selector, rule, err);
}

void git_rule_clear(struct git_rule *rule)
{
	free(rule->path);
	strings_clear(&rule->branches);
}

/* A forge has pages under each repository, whose paths a guest could end like Git's. So a
 * repository is either right under its owner, or in a subgroup and written with `.git`. GitLab's
 * pages are under the segment `-`. */
static bool covers_repository(const struct git_rule *rule, const char *repository)
{
	const char *rest = text_after(repository, rule->path);
	if (!rest)
		return false;
	if (text_among(rest, STRINGS("", ".git")))
		return true;
	if (rule->is_one_repository || *rest != '/')
		return false;
	if (!text_made_of(rest, NAME_BYTES "/", 2, PATH_PREFIX_MAX))
		return false;
	if (strstr(rest, "/-/") || strstr(rest, ".git/"))
		return false;
	return !strchr(rest + 1, '/') || length_before(rest, strlen(rest), ".git");
}

static bool covers_ref(const struct git_rule *rule, const char *ref)
{
	const char *branch = text_after(ref, "refs/heads/");
	for (size_t i = 0; branch && i < rule->branches.count; i++) {
		const char *pattern = rule->branches.items[i];
		size_t stem = strcspn(pattern, "*");
		if (pattern[stem] ? strncmp(branch, pattern, stem) == 0
				  : text_equal(branch, pattern))
			return true;
	}
	return false;
}

static bool covers_push(const struct git_rule *rule, const struct git_body *body)
{
	if (!rule->branches.count)
		return true;
	if (!body)
		return false;
	for (size_t i = 0; i < body->refs.count; i++)
		if (!covers_ref(rule, body->refs.items[i]))
			return false;
	return true;
}

static bool covers_action(const struct git_rule *rule, enum git_action action,
			  const struct git_body *body)
{
	switch (action) {
	case GIT_READ:
		return true;
	case GIT_WRITE:
		return rule->may_write;
	case GIT_PUSH:
		return rule->may_write && covers_push(rule, body);
	case GIT_LFS_BATCH:
		return rule->may_write || (body && body->is_download);
	case GIT_NONE:
		break;
	}
	return false;
}

bool git_rule_covers(const struct git_rule *rule, const struct request_facts *request)
{
	if (!request->has_plain_path || request->overrides_method)
		return false;
	struct git_request git = git_request_of(request->method, request->target);
	if (!covers_action(rule, git.action, request->git_body))
		return false;
	auto_free char *repository = xformat("%.*s", (int)git.repository_length, request->target);
	return covers_repository(rule, repository);
}
