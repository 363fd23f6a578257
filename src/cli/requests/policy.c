#include "cli/requests/policy.h"

#include "cli/requests/body.h"
#include "cli/requests/policy_warnings.h"
#include "cli/requests/secrets.h"

/* Checks that the secret of a --secret exists, and adds `text` to `aws_secrets` if it is AWS's. */
static int look_up_secret(struct client *client, const char *text, struct strings *aws_secrets,
			  struct error *err)
{
	struct secret_flag flag;
	if (read_secret_flag(text, &flag, err) < 0)
		return -1;
	if (own_variable(flag.name))
		return 0;
	json_auto_t *stored = NULL;
	if (secrets_named(client, flag.name, &stored, err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(stored); i++)
		if (text_equal(json_get_text(json_array_get(stored, i), "kind"), "aws"))
			strings_add(aws_secrets, "%s", text);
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

int policy_add_flags(struct client *client, const struct policy_flags *flags, json_t *policy,
		     struct error *err)
{
	scoped(strings) aws_secrets = { 0 };
	for (size_t i = 0; i < flags->secrets.count; i++)
		if (look_up_secret(client, flags->secrets.items[i], &aws_secrets, err) < 0)
			return -1;
	struct policy_flags informed = *flags;
	informed.aws_secrets = &aws_secrets;
	return policy_flags_apply(&informed, policy, err);
}

int policy_from_flags(struct client *client, const struct policy_flags *flags, json_t **policy,
		      struct error *err)
{
	if (!policy_flags_given(flags))
		return 0;
	*policy = read_policy_file(flags->file, err);
	if (!*policy || policy_add_flags(client, flags, *policy, err) < 0)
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

static int store_all(struct client *client, json_t *secrets, const char *sandbox_id,
		     struct error *err)
{
	json_auto_t *scope = json_pack("{ss}", "sandbox_id", sandbox_id);
	const char *name;
	json_t *secret;
	json_object_foreach(secrets, name, secret) {
		json_auto_t *stored = secret_store(client, name, NULL, scope, secret, err);
		if (!stored)
			return error_wrap(err, "store $%s", name);
	}
	return 0;
}

int policy_store_secrets(struct client *client, const struct policy_flags *flags,
			 const char *sandbox_id, struct error *err)
{
	json_auto_t *secrets = policy_own_secrets(flags, err);
	if (!secrets)
		return -1;
	return store_all(client, secrets, sandbox_id, err);
}

static int add_stored_hosts(struct client *client, const char *name, const char *sandbox_id,
			    json_t *hosts, struct error *err)
{
	json_auto_t *stored = NULL;
	scoped(strings) all = { 0 };
	if (secrets_named(client, name, &stored, err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(stored); i++) {
		const json_t *secret = json_array_get(stored, i);
		const char *owner = json_get_text(json_object_get(secret, "scope"), "sandbox_id");
		if (text_equal(owner, sandbox_id) && member_texts(secret, "hosts", &all, err) < 0)
			return -1;
	}
	for (size_t i = 0; i < json_array_size(hosts); i++) {
		const char *host = json_string_value(json_array_get(hosts, i));
		if (!strings_contain(&all, host))
			strings_add(&all, "%s", host);
	}
	json_array_clear(hosts);
	for (size_t i = 0; i < all.count; i++)
		json_array_append_new(hosts, json_text(all.items[i]));
	return 0;
}

int policy_store_more_secrets(struct client *client, const struct policy_flags *flags,
			      const char *sandbox_id, struct error *err)
{
	json_auto_t *secrets = policy_own_secrets(flags, err);
	if (!secrets)
		return -1;
	const char *name;
	json_t *secret;
	json_object_foreach(secrets, name, secret) {
		json_t *hosts = json_object_get(secret, "hosts");
		if (add_stored_hosts(client, name, sandbox_id, hosts, err) < 0)
			return -1;
	}
	return store_all(client, secrets, sandbox_id, err);
}
