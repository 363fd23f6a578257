#include "store/bucket/s3_sign.h"

#include "base/text.h"
#include "http/sigv4.h"

void s3_sign(const struct s3_identity *identity, const struct s3_signed *request,
	     struct buffer *head)
{
	struct timestamp time = sigv4_time(request->time_ms);
	const struct h1_field sorted[] = {
		{ "host", request->host },
		{ "x-amz-content-sha256", request->body.hex },
		{ "x-amz-date", time.text },
		{ "x-amz-security-token", identity->token[0] ? identity->token : NULL },
	};
	FOREACH(field, sorted)
		if (field->value)
			h1_put_field(head, field->name, field->value);

	char scope[SIGV4_SCOPE_SIZE];
	sigv4_scope(&time, identity->region, "s3", scope);
	const struct sigv4_request canonical = {
		.method = request->method,
		.path = request->path,
		.query = request->query,
		.fields = sorted,
		.field_count = COUNT(sorted),
		.payload_hash = request->body.hex,
		.time = time.text,
		.scope = scope,
	};
	struct mac key = sigv4_key(identity->secret, scope);
	scoped(buffer) authorization = { 0 };
	sigv4_authorize(identity->key_id, &key, &canonical, &authorization);
	h1_put_field(head, "Authorization", buffer_text(&authorization));
}
