#include "api/e2b/uploads.h"

#include <openssl/crypto.h>
#include <utlist.h>

#include "api/e2b/handlers.h"
#include "api/ingress/forward.h"
#include "base/alloc.h"
#include "base/fiber.h"
#include "store/tables/templates.h"

#define KEPT_UNUSED MINUTES(30)
#define UPLOADS_MAX 4096
#define UPLOADS_PER_ORG 256
#define RECEIVING_PER_ORG 4
#define MEMORY_PER_ORG MIB(256)
#define DISK_PER_ORG MIB(2048 * BUNDLE_GIB_MAX)

/* The hash is only the client's name for the files. The build's cache goes by their contents. */
struct upload {
	struct owner owner;
	char org_id[ID_SIZE], key_id[ID_SIZE], hash[129]; /* the key has been given the token */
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

struct holdings {
	size_t of_anybody, count, receiving;
	uint64_t memory, disk;
};

static struct holdings holdings_of(const char *org_id)
{
	struct holdings all = { 0 };
	for (const struct upload *each = uploads; each; each = each->next, all.of_anybody++) {
		const struct bundle *files = each->files;
		if (!text_equal(each->org_id, org_id))
			continue;
		all.count++;
		all.receiving += each->is_receiving;
		all.memory += files ? files->index_bytes + files->count * sizeof(*files->items) : 0;
		all.disk += files ? files->size : 0;
	}
	return all;
}

static struct upload *expect(const struct e2b_call *call, const char *hash, struct error *err)
{
	struct holdings held = holdings_of(call->caller.org_id);
	if (held.of_anybody >= UPLOADS_MAX || held.count >= UPLOADS_PER_ORG) {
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
	text_copy(upload->key_id, call->caller.key_id);
	const char *node_id = call->services->operations->node_id;
	return e2b_reply(
		call, 201,
		json_pack("{sb so}", "present", upload->files != NULL, "url",
			  json_sprintf("%s://%s/templates/uploads/%s%s%s",
				       came_by_https(call->http) ? "https" : "http", host,
				       upload->token.text, *node_id ? "?node=" : "", node_id)));
}

static struct upload *find_by_token(struct e2b_call *call, struct error *err)
{
	const struct buffer *token = &call->params[0];
	struct upload *upload = uploads;
	while (upload && !(token->len == strlen(upload->token.text) &&
			   CRYPTO_memcmp(token->at, upload->token.text, token->len) == 0))
		upload = upload->next;
	if (!upload) {
		error_set(err, ERR_FORBIDDEN, "this upload URL is wrong or has expired");
		return NULL;
	}
	text_copy(call->caller.key_id, upload->key_id);
	/* So that it is still there after the check, which waits. */
	upload->expires_at = deadline_in(KEPT_UNUSED);
	if (e2b_check_key(call, err) < 0)
		return NULL;
	return upload;
}

/* Two builds may send the same files at once. */
static struct upload *await_turn(struct e2b_call *call, struct error *err)
{
	for (int64_t deadline = deadline_in(MINUTES(5)); now_ms() < deadline; fiber_sleep(50)) {
		struct upload *upload = find_by_token(call, err);
		if (!upload)
			return NULL;
		struct holdings held = holdings_of(upload->org_id);
		if (held.memory > MEMORY_PER_ORG || held.disk > DISK_PER_ORG)
			break;
		if (!upload->is_receiving && held.receiving < RECEIVING_PER_ORG)
			return upload;
	}
	error_set(err, ERR_RATE_LIMITED,
		  "the organisation's other uploads are too many or too large");
	return NULL;
}

int e2b_take_upload(struct e2b_call *call, struct error *err)
{
	struct upload *upload = await_turn(call, err);
	if (!upload)
		return -1;
	upload->is_receiving = true;
	struct bundle *files =
		bundle_of_archive(call->services->node, http_call_source(call->http), err);
	upload->is_receiving = false;
	if (!files)
		return error_wrap(err, "the files");
	upload->expires_at = deadline_in(KEPT_UNUSED);
	bundle_free(upload->files);
	upload->files = files;
	return e2b_reply(call, 200, json_object());
}
