#include "api/e2b/uploads.h"

#include <openssl/crypto.h>
#include <utlist.h>

#include "api/e2b/handlers.h"
#include "api/ingress/forward.h"
#include "base/alloc.h"
#include "base/fiber.h"
#include "store/templates.h"

#define KEPT_UNUSED MINUTES(30)
#define UPLOADS_MAX 1024
#define UPLOADS_PER_ORG 256

/* The hash is only the client's name for the files. The build's cache goes by their contents. */
struct upload {
	struct owner owner;
	char org_id[ID_SIZE], hash[129];
	struct secret token;
	struct bundle *files; /* NULL until they have come */
	int64_t expires_at;
	bool is_receiving;
	struct upload *prev, *next;
};

static struct upload *uploads;

static void expire(void *arg)
{
	struct upload *upload = arg;
	while (upload->is_receiving || now_ms() < upload->expires_at)
		fiber_sleep(greater(upload->expires_at - now_ms(), MINUTES(1)));
	DL_DELETE(uploads, upload);
	bundle_free(upload->files);
	free(upload);
}

static struct upload *find(const struct e2b_call *call, const char *hash)
{
	struct owner owner = owner_of(call->caller.org_id, &call->caller.scope);
	struct upload *upload = uploads;
	while (upload &&
	       !(text_equal(upload->owner.text, owner.text) && text_equal(upload->hash, hash)))
		upload = upload->next;
	return upload;
}

struct bundle *e2b_uploaded_files(const struct e2b_call *call, const char *hash)
{
	const struct upload *upload = find(call, hash);
	return upload ? upload->files : NULL;
}

static struct upload *expect(const struct e2b_call *call, const char *hash, struct error *err)
{
	size_t in_all = 0, of_org = 0;
	for (const struct upload *other = uploads; other; other = other->next, in_all++)
		of_org += text_equal(other->org_id, call->caller.org_id);
	if (in_all >= UPLOADS_MAX || of_org >= UPLOADS_PER_ORG) {
		error_set(err, ERR_RATE_LIMITED,
			  "too many uploads: an organisation may have %d, and each is kept for 30 "
			  "minutes",
			  UPLOADS_PER_ORG);
		return NULL;
	}
	auto_free struct upload *upload = xzalloc(sizeof(*upload));
	*upload =
		(struct upload){ owner_of(call->caller.org_id, &call->caller.scope),
				 .token = secret_new(""), .expires_at = deadline_in(KEPT_UNUSED) };
	text_copy(upload->org_id, call->caller.org_id);
	text_copy(upload->hash, hash);
	if (fiber_spawn(expire, upload, err) < 0)
		return NULL;
	DL_APPEND(uploads, upload);
	return take(upload);
}

int e2b_offer_upload(struct e2b_call *call, struct error *err)
{
	const char *hash = e2b_param(call, 1), *host = h1_get(call->head, "Host");
	if (!text_made_of(hash, LETTERS DIGITS "_-", 1, 128) ||
	    !text_made_of(host, LETTERS DIGITS "._-:[]", 1, 300))
		return error_set(err, ERR_INVALID, "the hash or the Host is malformed");
	struct upload *upload = find(call, hash);
	upload = upload ? upload : expect(call, hash, err);
	if (!upload)
		return -1;
	upload->expires_at = deadline_in(KEPT_UNUSED);
	return e2b_reply(call, 201,
			 json_pack("{sb so}", "present", upload->files != NULL, "url",
				   json_sprintf("%s://%s/templates/uploads/%s",
						came_by_https(call->http) ? "https" : "http", host,
						upload->token.text)));
}

int e2b_take_upload(struct e2b_call *call, struct error *err)
{
	const struct buffer *token = &call->params[0];
	struct upload *upload = uploads;
	while (upload && !(token->len == strlen(upload->token.text) &&
			   CRYPTO_memcmp(token->at, upload->token.text, token->len) == 0))
		upload = upload->next;
	if (!upload)
		return error_set(err, ERR_FORBIDDEN, "this upload URL is wrong or has expired");
	/* Two builds may send the same files at once. */
	for (int64_t deadline = deadline_in(MINUTES(5)); upload->is_receiving;)
		if (now_ms() > deadline || !fiber_sleep(50))
			return error_set(err, ERR_BUSY, "these files are being sent already");

	upload->is_receiving = true;
	struct bundle *files = bundle_of_archive(call->control, http_call_source(call->http), err);
	upload->is_receiving = false;
	upload->expires_at = deadline_in(KEPT_UNUSED);
	if (!files)
		return error_wrap(err, "the files");
	bundle_free(upload->files);
	upload->files = files;
	return e2b_reply(call, 200, json_object());
}
