#include "cli/requests/policy.h"

#include "cli/requests/body.h"
#include "cli/requests/policy_warnings.h"
#include "cli/requests/secrets.h"

static int check_secret_exists(struct client *client, const char *text, struct error *err)
{
	struct secret_flag flag;
	if (read_secret_flag(text, &flag, err) < 0)
		return -1;
	if (own_variable(flag.name))
		return 0;
	json_auto_t *stored = NULL;
	if (secrets_named(client, flag.name, &stored, err) < 0)
		return -1;
	if (json_array_size(stored))
		return 0;
	return error_set(err, ERR_INVALID,
			 "--secret: $%s is not set here, and no stored secret has that name",
			 flag.name);
}

/* Without a file, the flags add to an empty policy. */
static json_t *read_policy_file(const char *file, struct error *err)
{
	if (!file)
		return json_object();
	json_auto_t *policy = json_read_file(text_equal(file, "-") ? "/dev/stdin" : file, err);
	if (policy && !json_is_object(policy)) {
		error_set(err, ERR_INVALID, "%s must hold a JSON object", file);
		return NULL;
	}
	return json_incref(policy);
}

int policy_from_flags(struct client *client, const struct policy_flags *flags, json_t **policy,
		      struct error *err)
{
	if (!policy_flags_given(flags))
		return 0;
	for (size_t i = 0; i < flags->secrets.count; i++)
		if (check_secret_exists(client, flags->secrets.items[i], err) < 0)
			return -1;
	*policy = read_policy_file(flags->file, err);
	if (!*policy || policy_flags_apply(flags, *policy, err) < 0)
		return -1;
	warn_of_unreachable_secrets(*policy);
	return 0;
}

json_t *policy_own_secrets(const struct policy_flags *flags, struct error *err)
{
	json_auto_t *secrets = json_object();
	for (size_t i = 0; i < flags->secrets.count; i++) {
		struct secret_flag flag;
		if (read_secret_flag(flags->secrets.items[i], &flag, err) < 0)
			return NULL;
		if (!own_variable(flag.name))
			continue;
		json_t *secret = member_or_new(secrets, flag.name, json_object);
		json_array_append_new(member_or_new(secret, "hosts", json_array),
				      json_string(flag.host));
		if (set_text(secret, "value", own_variable(flag.name), err) < 0)
			return NULL;
	}
	return json_incref(secrets);
}

int policy_store_secrets(struct client *client, const struct policy_flags *flags,
			 const char *sandbox_id, struct error *err)
{
	json_auto_t *secrets = policy_own_secrets(flags, err);
	json_auto_t *scope = json_pack("{ss}", "sandbox_id", sandbox_id);
	if (!secrets)
		return -1;
	const char *name;
	json_t *secret;
	json_object_foreach(secrets, name, secret) {
		json_auto_t *settings =
			json_pack("{sO}", "hosts", json_object_get(secret, "hosts"));
		json_auto_t *stored =
			secret_store(client, name, scope, own_variable(name), settings, err);
		if (!stored)
			return error_wrap(err, "store $%s", name);
	}
	return 0;
}
