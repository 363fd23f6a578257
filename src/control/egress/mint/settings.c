#include "control/egress/mint/settings.h"

#include "control/egress/fetch.h"
#include "control/egress/mint/aws.h"
#include "control/egress/mint/github_app.h"
#include "policy/credentials.h"
#include "schema/tables.h"

#define URL LENGTH(1, 2048)
#define NAME LENGTH(1, 2048)
#define CONFIDENTIAL(most, ...) LENGTH(1, most, .is_write_only = true, __VA_ARGS__)

// clang-format off
const struct schema oauth2_settings_schema = { TYPE_STRICT_OBJECT, "OAuth2Settings",
	"How an `oauth2` secret gets its access tokens.", FIELDS(
	{ "token_url", URL, "The token endpoint, which must be HTTPS.", REQUIRED },
	{ "client_id", NAME, "The client's id.", REQUIRED },
	{ "client_secret", CONFIDENTIAL(4096),
	  "The client's secret. Only a client with a refresh token may have none." },
	{ "refresh_token", CONFIDENTIAL(16384),
	  "A refresh token. Without one, the grant is `client_credentials`." },
	{ "scope", NAME, "The scopes to ask for, with blanks between them." },
	{ "audience", NAME, "The `audience` parameter, which some servers need." },
	{ "client_auth", CHOICE("basic", "post"),
	  "Whether the client's secret goes in Authorization or in the body.", .preset = "basic" },
) };

const struct schema github_app_settings_schema = { TYPE_STRICT_OBJECT, "GitHubAppSettings",
	"How a `github-app` secret gets its installation tokens.", FIELDS(
	{ "app_id", RANGE(1, NO_MAX), "The app's id.", REQUIRED },
	{ "installation_id", RANGE(1, NO_MAX), "The id of its installation.", REQUIRED },
	{ "private_key", CONFIDENTIAL(16384), "The app's private key, as PEM.", REQUIRED },
	{ "repositories", ARRAY_OF(LENGTH(1, 100, .charset = "A-Za-z0-9._-"), LIMITS(1, 500)),
	  "The only repositories that a token is good for, without their owner.", REQUIRED },
	{ "permissions", MAP_OF(CHOICE("read", "write", "admin")),
	  "What a token may do. By default, it has all of the installation's permissions." },
	{ "api_url", URL, "The root of the API.", .preset = GITHUB_API_URL },
) };

const struct schema aws_settings_schema = { TYPE_STRICT_OBJECT, "AwsSettings",
	"The keys with which an `aws` secret signs, or with which it assumes a role.", FIELDS(
	{ "access_key_id", LENGTH(1, 128, .charset = "A-Za-z0-9._@+-"), "The key's id.", REQUIRED },
	{ "secret_access_key", CONFIDENTIAL(256), "The key.", REQUIRED },
	{ "session_token", CONFIDENTIAL(8192, .charset = "!-~"), "The token of a temporary key." },
	{ "role_arn", NAME, "A role to assume. Requests are then signed as that role." },
	{ "external_id", NAME, "The external id that the role demands." },
	{ "region", LENGTH(1, 63, .charset = "a-z0-9-"), "The region of STS.",
	  .preset = AWS_DEFAULT_REGION },
	{ "sts_url", URL, "Another endpoint of STS than that region's, which must be HTTPS." },
) };

static const struct schema pointer_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "secret_arn", NAME, "The secret in AWS Secrets Manager.", REQUIRED },
) };
// clang-format on

static int check_url(const json_t *settings, const char *key, struct error *err)
{
	const char *url = json_get_text(settings, key);
	if (url && fetch_check_secure_url(url, err) < 0)
		return error_field(err, "settings", "settings.%s: %s", key, err->text);
	return 0;
}

static int check_oauth2(const json_t *settings, struct error *err)
{
	if (!json_get_text(settings, "client_secret") && !json_get_text(settings, "refresh_token"))
		return error_field(err, "settings",
				   "settings needs a client_secret or a refresh_token");
	return check_url(settings, "token_url", err);
}

static int check_github_app(const json_t *settings, struct error *err)
{
	if (!github_app_key_is_valid(json_get_text(settings, "private_key")))
		return error_field(
			err, "settings",
			"settings.private_key must be an RSA key as PEM, with no password");
	return check_url(settings, "api_url", err);
}

static int check_aws(const json_t *settings, struct error *err)
{
	bool is_about_role =
		json_get_text(settings, "external_id") || json_get_text(settings, "sts_url");
	if (is_about_role && !json_get_text(settings, "role_arn"))
		return error_field(err, "settings", "external_id and sts_url go with a role_arn");
	return check_url(settings, "sts_url", err);
}

static int check_pointer(const json_t *settings, struct error *err)
{
	struct secret_arn arn;
	if (!secret_arn_parse(json_get_text(settings, "secret_arn"), &arn))
		return error_field(
			err, "secret_arn",
			"secret_arn must be arn:aws:secretsmanager:REGION:ACCOUNT:secret:NAME");
	return 0;
}

/* An issuer would only say that the credential is wrong. */
static int check_stray_blanks(const json_t *settings, struct error *err)
{
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)settings, key, value) {
		const char *text = json_string_value(value);
		if (text && !text_equal(key, "private_key") && !secret_text_is_clean(text))
			return error_field(err, "settings",
					   "settings.%s must have no control character, and no "
					   "blank at either end",
					   key);
	}
	return 0;
}

bool mint_settings_resemble(const char *value)
{
	json_auto_t *json = json_parse(bytes_of_text(value), &(struct error){ 0 });
	static const char *const keys[] = { "token_url", "installation_id", "secret_access_key" };
	FOREACH(key, keys)
		if (json_object_get(json, *key))
			return true;
	return false;
}

int mint_settings_check(enum secret_kind kind, const json_t *settings, struct error *err)
{
	static const struct {
		const struct schema *schema;
		int (*check)(const json_t *settings, struct error *);
	} kinds[] = {
		[SECRET_OAUTH2] = { &oauth2_settings_schema, check_oauth2 },
		[SECRET_GITHUB_APP] = { &github_app_settings_schema, check_github_app },
		[SECRET_AWS] = { &aws_settings_schema, check_aws },
		[SECRET_AWS_SECRETS_MANAGER] = { &pointer_schema, check_pointer },
	};
	if (schema_check(kinds[kind].schema, "settings", settings, err) < 0)
		return -1;
	if (check_stray_blanks(settings, err) < 0)
		return -1;
	// NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): each kind with settings has a row
	return kinds[kind].check(settings, err);
}
