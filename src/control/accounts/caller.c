#include "control/accounts/caller.h"

struct caller caller_of_key(const struct api_key *key)
{
	struct caller caller = { .admin = key->admin, .scope = key->scope };
	text_copy(caller.org_id, key->org_id);
	text_copy(caller.key_id, key->id);
	return caller;
}

bool caller_reaches(const struct caller *caller, const char *org_id, const struct scope *scope)
{
	return text_equal(caller->org_id, org_id) && scope_contains(&caller->scope, scope);
}

int caller_complete_scope(const struct caller *caller, struct scope *scope, struct error *err)
{
	if (!scope->project[0])
		text_copy(scope->project, caller->scope.project);
	if (!scope->user[0])
		text_copy(scope->user, caller->scope.user);
	if (!scope_contains(&caller->scope, scope))
		return error_set(err, ERR_FORBIDDEN,
				 "that project or user is outside this API key's scope");
	return 0;
}

int caller_find_sandbox(struct db *db, const struct caller *caller, const char *id,
			struct sandbox *sandbox, struct error *err)
{
	if (sandbox_find(db, id, sandbox, err) < 0)
		return -1;
	bool is_hidden = sandbox->is_admin_only && !caller->admin;
	if (is_hidden || !caller_reaches(caller, sandbox->org_id, &sandbox->scope))
		return error_set(err, ERR_NOT_FOUND, "no such sandbox");
	return 0;
}

int check_key_not_revoked(struct db *db, const char *key_id, struct error *err)
{
	struct api_key key = { 0 };
	if (api_key_find(db, key_id, &key, err) < 0)
		return -1;
	if (key.revoked_at)
		return error_set(err, ERR_UNAUTHORIZED, "the API key behind this token is revoked");
	return 0;
}
