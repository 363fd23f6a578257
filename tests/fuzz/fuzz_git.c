/* A request's method, target and body, as a rule for one repository and one branch judges them. */
#include "base/alloc.h"
#include "fuzz.h"
#include "policy/git.h"

static void check_body(const struct git_rule *rule, enum git_action action,
		       const struct git_body *body)
{
	ENSURE(action != GIT_NONE);
	if (!rule->may_write)
		ENSURE(action == GIT_READ || (action == GIT_LFS_BATCH && body->is_download));
	for (size_t i = 0; action == GIT_PUSH && i < body->refs.count; i++) {
		ENSURE(text_after(body->refs.items[i], "refs/heads/agent/"));
		ENSURE(!strstr(body->refs.items[i], "..") && !strpbrk(body->refs.items[i], " \n"));
	}
}

void fuzz(struct bytes input)
{
	auto_free char *method = next_text(&input);
	auto_free char *target = next_text(&input);
	struct request_facts request = request_facts_of(method, target);
	enum git_action action = git_request_of(method, target).action;
	scoped(git_body) body = { 0 };
	if (git_body_parse(action, input, true, &body) == GIT_BODY_READ)
		request.git_body = &body;

	struct git_rule rule = { "/team/app", .is_one_repository = true,
				 .branches = { (char *[]){ "agent/*", NULL }, 1 } };
	for (int writes = 0; writes < 2; writes++) {
		rule.may_write = writes;
		if (!git_rule_covers(&rule, &request))
			continue;
		ENSURE(text_after(target, "/team/app/") || text_after(target, "/team/app.git/"));
		check_body(&rule, action, &body);
	}
}
