/* Routes for the files of COPY steps, which an SDK sends before it starts a build. */
#include "build/sources/uploads.h"

#include "api/e2b/handlers.h"
#include "api/ingress/forward.h"

int e2b_offer_upload(struct e2b_call *call, struct error *err)
{
	const char *hash = e2b_param(call, 1);
	const char *host = h1_get(call->head, "Host");
	if (!text_made_of(hash, LETTERS DIGITS "_-", 1, 128) ||
	    !text_made_of(host, LETTERS DIGITS "._-:[]", 1, 300))
		return error_set(err, ERR_INVALID, "the hash or the Host is malformed");
	struct upload_offer offer;
	if (uploads_offer(call->services->uploads, &call->caller, hash, &offer, err) < 0)
		return -1;

	const char *scheme = came_by_https(call->http) ? "https" : "http";
	json_t *url = json_sprintf("%s://%s/templates/uploads/%s%s%s", scheme, host,
				   offer.token.hex, *offer.node_id ? "?node=" : "", offer.node_id);
	return e2b_reply(call, 201, json_pack("{sb so}", "present", offer.is_present, "url", url));
}

int e2b_take_upload(struct e2b_call *call, struct error *err)
{
	struct id key_id = { 0 };
	int result = uploads_receive(call->services->uploads, buffer_bytes(&call->router.params[0]),
				     http_call_source(call->http), &key_id, err);
	text_copy(call->caller.key_id, key_id.text); /* for the access log */
	if (result == 0)
		return e2b_reply(call, 200, json_object());
	if (err->kind == ERR_UNAUTHORIZED)
		return error_set(err, ERR_UNAUTHORIZED, KEY_REVOKED);
	return -1;
}
