#include "control/egress/references.h"

#include "base/alloc.h"

static int check_same_pointer(const struct secrets *secrets, const struct stored_secret *secret,
			      const json_t *settings, struct error *err)
{
	scoped(buffer) stored = { 0 }, wanted = { 0 };
	if (secret_unseal(secrets->master_key, secret, &stored, err) < 0)
		return -1;
	json_write(settings, &wanted);
	if (secret->kind != SECRET_AWS_SECRETS_MANAGER ||
	    !bytes_equal(buffer_bytes(&stored), buffer_bytes(&wanted)))
		return error_set(err, ERR_CONFLICT,
				 "this request_id was used for another secret_arn");
	return 0;
}

/* A reference may go to any host, and AWS's tag names a whole organisation. So a narrower key could
 * otherwise send itself a secret that was meant for another project. */
int references_create(struct secrets *secrets, const struct caller *caller,
		      const struct reference_request *request, struct stored_secret *secret,
		      struct error *err)
{
	if (caller->scope.project[0] || caller->scope.user[0])
		return error_set(err, ERR_FORBIDDEN,
				 "only a key for the whole organisation may do this");
	if (!secrets->has_aws_credentials)
		return error_field(
			err, "provider",
			"this server was started without --aws-credentials; store the value "
			"with POST /v1/secrets, and use its id as credential_reference_id");

	auto_free char *name =
		xformat("reference-%.32s", digest_of(bytes_of_text(request->request_id)).hex);
	json_auto_t *settings = json_pack("{ss}", "secret_arn", request->secret_arn);
	const struct secret_request wanted = {
		.settings = settings,
		.kind = SECRET_AWS_SECRETS_MANAGER,
		.name = name,
		.is_for_any_host = true,
	};
	if (secrets_create(secrets, caller, &(struct idempotency){ 0 }, &wanted, secret, err) == 0)
		return 0;
	struct error absent;
	if (err->kind != ERR_CONFLICT ||
	    secrets_resolve(secrets, caller, name, secret, &absent) < 0)
		return -1;
	return check_same_pointer(secrets, secret, settings, err);
}
