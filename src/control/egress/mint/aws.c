#include "control/egress/mint/aws.h"

#include "base/alloc.h"
#include "control/egress/mint/issuer.h"
#include "http/sigv4.h"
#include "store/bucket/s3_xml.h"

#define REGION_BYTES "abcdefghijklmnopqrstuvwxyz-" DIGITS

struct aws_call {
	const char *url; /* NULL for the service's own endpoint in the region */
	const char *region, *service;
	const char *content_type, *target; /* the second is X-Amz-Target, or NULL */
	struct bytes body;
};

bool secret_arn_parse(const char *text, struct secret_arn *arn)
{
	enum { ARN, PARTITION, SERVICE, REGION, ACCOUNT, TYPE, NAME, PART_COUNT };
	auto_free char *copy = xstrdup(text);
	char *rest = copy;
	const char *parts[PART_COUNT];
	for (size_t i = 0; i < PART_COUNT; i++)
		parts[i] = strsep(&rest, ":") ?: "";
	if (rest || !text_equal(parts[ARN], "arn") ||
	    !text_equal(parts[SERVICE], "secretsmanager") || !text_equal(parts[TYPE], "secret"))
		return false;
	if (!text_among(parts[PARTITION], STRINGS("aws", "aws-cn", "aws-us-gov")))
		return false;
	if (!text_made_of(parts[ACCOUNT], DIGITS, 12, 12) ||
	    !text_made_of(parts[NAME], LETTERS DIGITS "/_+=.@-", 1, 1024))
		return false;
	text_copy(arn->region, parts[REGION]);
	return text_made_of(parts[REGION], REGION_BYTES, 1, sizeof(arn->region) - 1);
}

static char *url_of(const struct aws_call *call)
{
	if (call->url)
		return xstrdup(call->url);
	const char *suffix = text_after(call->region, "cn-") ? ".cn" : "";
	return xformat("https://%s.%s.amazonaws.com%s/", call->service, call->region, suffix);
}

/* Adds the fields that sign the call. */
static void sign(const struct minted *keys, const struct aws_call *call, const char *url,
		 struct buffer *fields)
{
	const char *authority = text_after(url, "https://");
	size_t authority_length = strcspn(authority, "/");
	auto_free char *host = xformat("%.*s", (int)authority_length, authority);
	const struct timestamp time = sigv4_time(wall_ms());
	char scope[SIGV4_SCOPE_SIZE];
	sigv4_scope(&time, call->region, call->service, scope);

	const struct h1_field signed_fields[] = {
		{ "host", host },
		{ "x-amz-date", time.text },
		{ "x-amz-security-token",
		  keys->aws_token.len ? buffer_text(&keys->aws_token) : NULL },
		{ "x-amz-target", call->target },
	};
	const struct digest payload = digest_of(call->body);
	const struct sigv4_request request = {
		.method = "POST",
		.path = authority[authority_length] ? authority + authority_length : "/",
		.query = "",
		.fields = signed_fields,
		.field_count = COUNT(signed_fields),
		.payload_hash = payload.hex,
		.time = time.text,
		.scope = scope,
	};
	const struct mac key = sigv4_key(buffer_text(&keys->value), scope);
	scoped(buffer) authorization = { 0 };
	sigv4_authorize(buffer_text(&keys->aws_key_id), &key, &request, &authorization);
	h1_put_field(fields, "Authorization", buffer_text(&authorization));
	FOREACH(field, signed_fields)
		if (field->value && !text_equal(field->name, "host"))
			h1_put_field(fields, field->name, field->value);
}

static int call_aws(const struct mint_parts *parts, const struct minted *keys,
		    const struct aws_call *call, struct issuer_reply *reply, struct error *err)
{
	auto_free char *url = url_of(call);
	scoped(buffer) fields = { 0 };
	sign(keys, call, url, &fields);
	const struct issuer_call signed_call = {
		.url = url,
		.post = { call->content_type, buffer_bytes(&fields), call->body },
	};
	return issuer_ask(parts, &signed_call, reply, err);
}

static void copy_keys(const json_t *settings, struct minted *keys)
{
	buffer_add_text(&keys->aws_key_id, json_get_text(settings, "access_key_id"));
	buffer_add_text(&keys->value, json_get_text(settings, "secret_access_key"));
	buffer_add_text(&keys->aws_token, json_get_text(settings, "session_token") ?: "");
	int64_t now = wall_ms();
	minted_set_lifetime(keys, now, now + HOURS(1));
}

/* The key's id and the token go into header fields. */
static bool read_role_keys(const struct issuer_reply *reply, struct minted *keys)
{
	const struct bytes xml = buffer_bytes(&reply->body);
	scoped(buffer) expiry = { 0 };
	int64_t expires_at;
	if (!s3_xml_text(xml, "AccessKeyId", &keys->aws_key_id) ||
	    !s3_xml_text(xml, "SecretAccessKey", &keys->value) ||
	    !s3_xml_text(xml, "SessionToken", &keys->aws_token) ||
	    !s3_xml_text(xml, "Expiration", &expiry))
		return false;
	if (!timestamp_parse(buffer_text(&expiry), &expires_at))
		return false;
	minted_set_lifetime(keys, reply->asked_at, expires_at);
	return text_made_of(buffer_text(&keys->aws_key_id), LETTERS DIGITS "_", 1, 128) &&
	       text_made_of(buffer_text(&keys->aws_token), LETTERS DIGITS "+/=._-", 1, 8192);
}

static int assume_role(const struct mint_order *order, const json_t *settings, struct minted *keys,
		       struct error *err)
{
	/* CloudTrail shows this name beside all that the role does. */
	auto_free char *session = xformat("airlock-%s", order->secret_id);
	scoped(buffer) form = { 0 };
	form_add(&form, "Action", "AssumeRole");
	form_add(&form, "Version", "2011-06-15");
	form_add(&form, "RoleArn", json_get_text(settings, "role_arn"));
	form_add(&form, "RoleSessionName", session);
	form_add(&form, "ExternalId", json_get_text(settings, "external_id"));
	const struct aws_call call = {
		.url = json_get_text(settings, "sts_url"),
		.region = json_get_text(settings, "region") ?: AWS_DEFAULT_REGION,
		.service = "sts",
		.content_type = FORM_TYPE,
		.body = buffer_bytes(&form),
	};
	scoped(minted) own = { 0 };
	copy_keys(settings, &own);
	scoped(issuer_reply) reply = { 0 };
	if (call_aws(order->parts, &own, &call, &reply, err) < 0)
		return -1;
	if (reply.status == 200 && read_role_keys(&reply, keys))
		return 0;
	scoped(buffer) code = { 0 };
	s3_xml_text(buffer_bytes(&reply.body), "Code", &code);
	return issuer_refusal(&reply, buffer_text(&code), err);
}

static int get_keys(const struct mint_order *order, const json_t *settings, struct minted *keys,
		    struct error *err)
{
	if (json_get_text(settings, "role_arn"))
		return assume_role(order, settings, keys, err);
	copy_keys(settings, keys);
	return 0;
}

int aws_mint_keys(const struct mint_order *order, struct minted *minted, struct error *err)
{
	return get_keys(order, order->settings, minted, err);
}

static json_t *ask_secrets_manager(const struct mint_order *order, const struct minted *keys,
				   const char *action, struct error *err)
{
	const char *secret_arn = json_get_text(order->settings, "secret_arn");
	struct secret_arn arn;
	secret_arn_parse(secret_arn, &arn);
	json_auto_t *input = json_pack("{ss}", "SecretId", secret_arn);
	scoped(buffer) body = { 0 };
	json_write(input, &body);
	auto_free char *target = xformat("secretsmanager.%s", action);
	const struct aws_call call = {
		.region = arn.region,
		.service = "secretsmanager",
		.content_type = "application/x-amz-json-1.1",
		.target = target,
		.body = buffer_bytes(&body),
	};
	scoped(issuer_reply) reply = { 0 };
	if (call_aws(order->parts, keys, &call, &reply, err) < 0)
		return NULL;
	json_auto_t *output = issuer_json(&reply);
	if (reply.status == 200 && output)
		return json_incref(output);
	issuer_refusal(&reply, json_get_text(output, "__type"), err);
	return NULL;
}

static bool is_tagged_for(const json_t *description, const char *org_id)
{
	const json_t *tags = json_object_get(description, "Tags");
	for (size_t i = 0; i < json_array_size(tags); i++) {
		const json_t *tag = json_array_get(tags, i);
		if (text_equal(json_get_text(tag, "Key"), AWS_OWNER_TAG))
			return text_equal(json_get_text(tag, "Value"), org_id);
	}
	return false;
}

int aws_read_secret(const struct mint_order *order, struct minted *minted, struct error *err)
{
	if (!order->parts->aws_credentials)
		return error_set(err, ERR_UPSTREAM,
				 "this server was started without --aws-credentials");
	scoped(minted) keys = { 0 };
	if (get_keys(order, order->parts->aws_credentials, &keys, err) < 0)
		return -1;
	json_auto_t *description = ask_secrets_manager(order, &keys, "DescribeSecret", err);
	if (!description)
		return -1;
	if (!is_tagged_for(description, order->org_id))
		return error_set(err, ERR_FORBIDDEN, "in AWS it lacks the tag " AWS_OWNER_TAG "=%s",
				 order->org_id);

	int64_t asked_at = wall_ms();
	json_auto_t *secret = ask_secrets_manager(order, &keys, "GetSecretValue", err);
	if (!secret)
		return -1;
	const char *value = json_get_text(secret, "SecretString");
	if (!value)
		return error_set(err, ERR_FORBIDDEN, "in AWS it has no text as its value");
	buffer_add_text(&minted->value, value);
	minted_set_lifetime(minted, asked_at, asked_at + DEFAULT_LIFETIME);
	return 0;
}
