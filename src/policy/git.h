/* Git over HTTP, as gitprotocol-http(5) and the API of Git LFS define it: which requests read or
 * write which repository. */
#pragma once

#include "policy/request.h"

enum git_action {
	GIT_NONE,
	GIT_READ,
	GIT_WRITE,
	GIT_PUSH,      /* a write, whose body names the branches */
	GIT_LFS_BATCH, /* its body says whether it reads or writes */
};

struct git_request {
	enum git_action action;
	size_t repository_length; /* of the path's beginning */
};
struct git_request git_request_of(const char *method, const char *target);

struct git_body {
	struct strings refs; /* that a push changes */
	bool is_download;    /* of a batch */
};
void git_body_clear(struct git_body *body);

/* Reads the start of the body of a GIT_PUSH, or the whole of a GIT_LFS_BATCH's. */
enum git_body_result { GIT_BODY_MALFORMED = -1, GIT_BODY_INCOMPLETE, GIT_BODY_READ };
enum git_body_result git_body_parse(enum git_action action, struct bytes start, bool is_whole,
				    struct git_body *body);

struct git_rule {
	char *path; /* of a repository or an owner, without `.git`; NULL if it is no such rule */
	bool is_one_repository, may_write;
	struct strings branches; /* none for all refs */
};

/* `path` is what follows the host in the selector's `git`. */
int git_rule_parse(const char *path, const json_t *selector, struct git_rule *rule,
		   struct error *err);
void git_rule_clear(struct git_rule *rule);
bool git_rule_covers(const struct git_rule *rule, const struct request_facts *request);
