/* The bucket's operations as requests to S3. */
#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"
#include "store/bucket/blobs.h"
#include "store/bucket/s3_client.h"
#include "store/bucket/s3_xml.h"

#define LISTING_MAX MIB(8)

struct s3 {
	struct blobs blobs;
	struct s3_client client;
};

static struct s3_client *client_of(struct blobs *blobs)
{
	return &container_of(blobs, struct s3, blobs)->client;
}

static int put(struct blobs *blobs, const char *key, struct bytes data, struct error *err)
{
	scoped(s3_call) call = { "PUT", key, .body = data };
	return s3_perform(client_of(blobs), &call, err);
}

static int get(struct blobs *blobs, const char *key, size_t max, struct buffer *out,
	       struct error *err)
{
	scoped(s3_call) call = { "GET", key, .reply_max = greater(max, 1) };
	if (s3_perform(client_of(blobs), &call, err) < 0)
		return -1;
	buffer_clear(out);
	*out = call.reply;
	call.reply = (struct buffer){ 0 };
	return 0;
}

/* S3 says why it refuses a request only in the reply's body, and a reply to HEAD has none. */
static void ask_for_reason(struct blobs *blobs, const struct s3_call *refused, struct error *err)
{
	scoped(s3_call) call = { "GET", refused->key };
	struct error why;
	if (s3_perform(client_of(blobs), &call, &why) < 0 && call.status == refused->status)
		*err = why;
}

static enum lookup exists(struct blobs *blobs, const char *key, struct error *err)
{
	scoped(s3_call) call = { "HEAD", key };
	if (s3_perform(client_of(blobs), &call, err) == 0)
		return LOOKUP_FOUND;
	if (err->kind != ERR_NOT_FOUND && call.status && !s3_is_retryable(&call, err))
		ask_for_reason(blobs, &call, err);
	return err->kind == ERR_NOT_FOUND ? LOOKUP_ABSENT : LOOKUP_FAILED;
}

/* Keys are not asked for URL-encoded, since servers differ on what a `+` then means. */
static int list(struct blobs *blobs, const char *prefix, const char *from, struct blob_page *page,
		struct error *err)
{
	const char *root = client_of(blobs)->address.root;
	scoped(buffer) query = { 0 };
	if (from) {
		buffer_add_text(&query, "continuation-token=");
		url_encode(from, &query);
		buffer_add_text(&query, "&");
	}
	buffer_printf(&query, "list-type=2&max-keys=%d&prefix=", S3_PAGE_KEYS);
	url_encode(root, &query);
	url_encode(prefix, &query);
	scoped(s3_call) call = { "GET", NULL, buffer_text(&query), .reply_max = LISTING_MAX };
	if (s3_perform(client_of(blobs), &call, err) < 0)
		return error_as(err, ERR_UNAVAILABLE);
	page->listed_ms = call.answered_ms;
	if (!s3_xml_listing(buffer_bytes(&call.reply), root, page) || text_equal(page->next, from))
		return error_set(err, ERR_UNAVAILABLE, "S3: the bucket's listing is malformed");
	return 0;
}

static int remove_object(struct blobs *blobs, const char *key, struct error *err)
{
	scoped(s3_call) call = { "DELETE", key };
	if (s3_perform(client_of(blobs), &call, err) < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	return 0;
}

static void s3_free(struct blobs *blobs)
{
	struct s3 *s3 = container_of(blobs, struct s3, blobs);
	s3_client_clear(&s3->client);
	free(s3);
}

static const struct blobs_ops s3_ops = {
	.put = put,
	.get = get,
	.exists = exists,
	.list = list,
	.remove = remove_object,
	.free = s3_free,
};

struct blobs *s3_open(const char *url, struct error *err)
{
	auto_free struct s3 *s3 = xzalloc(sizeof(*s3));
	s3->blobs.ops = &s3_ops;
	if (s3_client_init(&s3->client, url, err) < 0)
		return NULL;
	return &take(s3)->blobs;
}
