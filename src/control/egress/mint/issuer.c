#include "control/egress/mint/issuer.h"

#include "http/url.h"

#define BODY_MAX KIB(256)
#define CODE_MAX 40

void issuer_reply_clear(struct issuer_reply *reply)
{
	if (reply->body.at)
		explicit_bzero(reply->body.at, reply->body.len);
	buffer_clear(&reply->body);
}

int issuer_ask(const struct mint_parts *parts, const struct issuer_call *call,
	       struct issuer_reply *reply, struct error *err)
{
	const struct fetch_request request = {
		.policies = parts->policies,
		.url = call->url,
		.accept = call->accept,
		.authorization = call->authorization,
	};
	struct fetch_post post = call->post;
	post.timeout_ms = ISSUER_TIMEOUT;
	reply->asked_at = wall_ms();
	scoped(fetched) fetched = { 0 };
	if (fetch_post(&request, &post, &fetched, err) < 0)
		return err->kind == ERR_BUSY ? -1 : error_as(err, ERR_UPSTREAM);
	text_copy(reply->origin, fetched.origin);
	reply->status = fetched.head.status;
	if (http_read_all(fetched.stream, &fetched.head.body, BODY_MAX, &reply->body,
			  deadline_in(ISSUER_TIMEOUT), err) < 0)
		return error_wrap(err, "%s", reply->origin);
	return 0;
}

int issuer_refusal(const struct issuer_reply *reply, const char *code, struct error *err)
{
	if (reply->status / 100 == 2)
		return error_set(err, ERR_UPSTREAM, "%s answered with no usable credential",
				 reply->origin);
	if (code && text_made_of(code, LETTERS "_", 1, CODE_MAX))
		return error_set(err, ERR_UPSTREAM, "%s answered %d (%s)", reply->origin,
				 reply->status, code);
	return error_set(err, ERR_UPSTREAM, "%s answered %d", reply->origin, reply->status);
}

json_t *issuer_json(const struct issuer_reply *reply)
{
	return json_parse(buffer_bytes(&reply->body), &(struct error){ 0 });
}

void form_add(struct buffer *form, const char *name, const char *value)
{
	if (!value)
		return;
	buffer_printf(form, "%s%s=", form->len ? "&" : "", name);
	url_encode(value, form);
}
