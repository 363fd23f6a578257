/* The bucket's calls as S3's requests. Each is safe to repeat, and none follows a redirect. */
#include <time.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/id.h"
#include "base/text.h"
#include "http/message.h"
#include "http/tls.h"
#include "http/url.h"
#include "store/bucket/blobs.h"
#include "store/bucket/s3_address.h"
#include "store/bucket/s3_xml.h"

#define TRIES 5
#define FIRST_PAUSE 100
#define GIVE_UP_AFTER SECONDS(14) /* of silence and pauses; not of a slow transfer */
#define FIRST_PATIENCE SECONDS(5)
#define TRANSFER_TIMEOUT MINUTES(5)
#define IDLE_TIMEOUT SECONDS(15)
#define WRITTEN_AT_ONCE KIB(64)
#define COMPLAINT_MAX KIB(64)
#define LISTING_MAX MIB(8)

struct s3 {
	struct blobs blobs;
	struct s3_address address;
	SSL_CTX *tls;
	struct idle_connection {
		struct stream *stream;
		int64_t until;
	} idle[16];
	size_t idle_count;
};

struct call {
	const char *method;
	const char *key; /* NULL for the bucket itself */
	const char *query;
	struct bytes body;
	size_t reply_max;

	struct digest body_digest;
	int64_t patience, deadline, last_progress; /* of this try */
	int status;                                /* 0 until a whole reply has come */
	int64_t answered_ms;                       /* by the server's clock */
	struct buffer reply, code;
};

static void call_clear(struct call *call)
{
	buffer_clear(&call->reply);
	buffer_clear(&call->code);
}

static struct s3 *s3_of(struct blobs *blobs)
{
	return container_of(blobs, struct s3, blobs);
}

/* Each step of a try asks once the one before it is done, so asking is what counts as progress. */
static int64_t next_deadline(struct call *call)
{
	call->last_progress = now_ms();
	return lesser(deadline_in(call->patience), call->deadline);
}

static void drop_idle(struct s3 *s3)
{
	while (s3->idle_count)
		stream_free(s3->idle[--s3->idle_count].stream);
}

static struct stream *get_connection(struct s3 *s3, int64_t deadline, struct error *err)
{
	while (s3->idle_count) {
		struct idle_connection idle = s3->idle[--s3->idle_count];
		if (now_ms() < idle.until && stream_is_quiet(idle.stream))
			return idle.stream;
		stream_free(idle.stream);
	}
	const struct endpoint *endpoint = &s3->address.endpoint;
	owned(stream) stream = tcp_connect(endpoint, deadline, err);
	if (!stream || (s3->tls && (tls_connect(stream, s3->tls, endpoint->host, err) < 0 ||
				    tls_handshake(stream, deadline, err) < 0)))
		return NULL;
	return take(stream);
}

static void write_head(const struct s3_address *address, const struct call *call,
		       struct buffer *head)
{
	scoped(buffer) path = { 0 };
	buffer_add_text(&path, address->bucket_path);
	if (call->key || !path.len)
		buffer_add_text(&path, "/");
	if (call->key) {
		s3_encode_path(address->root, &path);
		s3_encode_path(call->key, &path);
	}
	struct s3_signed request = { call->method,       address->host,
				     buffer_text(&path), call->query ? call->query : "",
				     call->body_digest,  wall_ms() };
	buffer_printf(head, "%s %s%s%s HTTP/1.1\r\n", request.method, request.path,
		      call->query ? "?" : "", request.query);
	s3_sign(&address->identity, &request, head);
	h1_put_field(head, "User-Agent", "airlock/" AIRLOCK_VERSION);
	if (text_equal(call->method, "PUT"))
		buffer_printf(head, "Content-Length: %zu\r\n", call->body.len);
	buffer_add_text(head, "\r\n");
}

static int send_request(struct s3 *s3, struct stream *stream, struct call *call, struct error *err)
{
	scoped(buffer) head = { 0 };
	write_head(&s3->address, call, &head);
	struct bytes part = buffer_bytes(&head), rest = call->body;
	while (part.len) {
		if (stream_write(stream, part, next_deadline(call), err) < 0)
			return -1;
		bytes_split(&rest, lesser(rest.len, WRITTEN_AT_ONCE), &part);
	}
	return 0;
}

static int64_t date_of(const struct h1_head *head)
{
	const char *date = h1_get(head, "Date");
	struct tm parts = { 0 };
	if (date && strptime(date, "%a, %d %b %Y %H:%M:%S GMT", &parts))
		return SECONDS(timegm(&parts));
	return wall_ms();
}

static int read_reply(struct stream *stream, struct call *call, struct h1_head *head,
		      struct error *err)
{
	int64_t deadline = next_deadline(call);
	do {
		h1_head_clear(head);
		if (http_read_response(stream, text_equal(call->method, "HEAD"), head, deadline,
				       err) < 0)
			return error_as(err, ERR_UNAVAILABLE);
	} while (head->status < 200);
	bool is_wanted = head->status == 200 && call->reply_max;
	size_t max = is_wanted ? call->reply_max : COMPLAINT_MAX;
	struct bytes data;
	do {
		if (http_read_some(stream, &head->body, &data, next_deadline(call), err) < 0)
			return error_as(err, ERR_UNAVAILABLE);
		if (data.len > max - call->reply.len)
			return error_set(err, is_wanted ? ERR_TOO_LARGE : ERR_UNAVAILABLE,
					 "the reply is over %zu bytes", max);
		buffer_add(&call->reply, data);
	} while (data.len);
	call->status = head->status;
	call->answered_ms = date_of(head);
	return 0;
}

static int exchange(struct s3 *s3, struct call *call, struct error *err)
{
	owned(stream) stream = get_connection(s3, next_deadline(call), err);
	if (!stream)
		return -1;
	/* A server that refuses a request may say why and close, before it has read the body. */
	bool is_sent = send_request(s3, stream, call, err) == 0;
	scoped(h1_head) head = { 0 };
	if ((!is_sent && stream_is_quiet(stream)) || read_reply(stream, call, &head, err) < 0)
		return -1;
	if (is_sent && head.keep_alive && h1_body_done(&head.body) &&
	    s3->idle_count < COUNT(s3->idle))
		s3->idle[s3->idle_count++] =
			(struct idle_connection){ take(stream), deadline_in(IDLE_TIMEOUT) };
	return 0;
}

static int judge_reply(struct call *call, struct error *err)
{
	if (call->status / 100 == 2)
		return 0;
	scoped(buffer) message = { 0 };
	s3_xml_text(buffer_bytes(&call->reply), "Code", &call->code);
	s3_xml_text(buffer_bytes(&call->reply), "Message", &message);
	bool is_absent = call->status == 404 && (text_equal(call->method, "HEAD") ||
						 text_equal(buffer_text(&call->code), "NoSuchKey"));
	error_set(err, is_absent ? ERR_NOT_FOUND : ERR_UNAVAILABLE, "%d %.60s%s%.160s",
		  call->status, call->code.len ? buffer_text(&call->code) : h1_reason(call->status),
		  message.len ? ": " : "", buffer_text(&message));
	text_make_printable(err->text);
	return -1;
}

static bool may_pass(const struct call *call, const struct error *err)
{
	if (!call->status)
		return err->kind != ERR_TOO_LARGE && err->kind != ERR_FORBIDDEN;
	return call->status >= 500 || call->status == 429 ||
	       text_among(buffer_text(&call->code), STRINGS("RequestTimeout", "OperationAborted"));
}

static bool pause_before_try(int tried, int64_t give_up_at)
{
	uint16_t chance;
	random_fill(&chance, sizeof(chance));
	int64_t pause = FIRST_PAUSE << (tried - 1);
	pause += chance % pause;
	return tried < TRIES && deadline_in(2 * pause) < give_up_at && fiber_sleep(pause);
}

static int digest_body(void *arg, struct error *err)
{
	struct call *call = arg;
	call->body_digest = digest_of(call->body);
	return 0;
}

static int perform(struct blobs *blobs, struct call *call, struct error *err)
{
	if (call->body.len > WRITTEN_AT_ONCE)
		fiber_offload(digest_body, call, err);
	else
		digest_body(call, err);
	int64_t give_up_at = deadline_in(GIVE_UP_AFTER);
	int tried = 0;
	do {
		call_clear(call);
		call->status = 0;
		call->patience = tried++ ? give_up_at - now_ms() : FIRST_PATIENCE;
		call->deadline = deadline_in(TRANSFER_TIMEOUT);
		int64_t began = now_ms();
		if (exchange(s3_of(blobs), call, err) == 0 && judge_reply(call, err) == 0)
			return 0;
		give_up_at += call->last_progress - began;
		if (!call->status && !fiber_interrupted()) /* they may be as dead as this one */
			drop_idle(s3_of(blobs));
	} while (may_pass(call, err) && pause_before_try(tried, give_up_at));
	if (err->kind != ERR_NOT_FOUND && err->kind != ERR_TOO_LARGE)
		error_rekind(err, ERR_UNAVAILABLE);
	return error_wrap(err, "S3: %s %s", call->key ? call->method : "list",
			  call->key ? call->key : "the bucket");
}

static int put(struct blobs *blobs, const char *key, struct bytes data, struct error *err)
{
	scoped(call) call = { "PUT", key, .body = data };
	return perform(blobs, &call, err);
}

static int get(struct blobs *blobs, const char *key, size_t max, struct buffer *out,
	       struct error *err)
{
	scoped(call) call = { "GET", key, .reply_max = greater(max, 1) };
	if (perform(blobs, &call, err) < 0)
		return -1;
	buffer_clear(out);
	*out = call.reply;
	call.reply = (struct buffer){ 0 };
	return 0;
}

static int exists(struct blobs *blobs, const char *key, struct error *err)
{
	scoped(call) call = { "HEAD", key };
	if (perform(blobs, &call, err) == 0)
		return 1;
	/* A refusal says why only in its body. */
	scoped(call) again = { "GET", key };
	struct error why;
	if (err->kind != ERR_NOT_FOUND && call.status && !may_pass(&call, err) &&
	    perform(blobs, &again, &why) < 0 && again.status == call.status)
		*err = why;
	return err->kind == ERR_NOT_FOUND ? 0 : -1;
}

/* Keys are not asked for URL-encoded, since servers differ on what a `+` then means. */
static int list(struct blobs *blobs, const char *prefix, const char *from, struct blob_page *page,
		struct error *err)
{
	const char *root = s3_of(blobs)->address.root;
	scoped(buffer) query = { 0 };
	if (from) {
		buffer_add_text(&query, "continuation-token=");
		url_encode(from, &query);
		buffer_add_text(&query, "&");
	}
	buffer_printf(&query, "list-type=2&max-keys=%d&prefix=", S3_PAGE_KEYS);
	url_encode(root, &query);
	url_encode(prefix, &query);
	scoped(call) call = { "GET", NULL, buffer_text(&query), .reply_max = LISTING_MAX };
	if (perform(blobs, &call, err) < 0)
		return error_as(err, ERR_UNAVAILABLE);
	page->listed_ms = call.answered_ms;
	if (!s3_xml_listing(buffer_bytes(&call.reply), root, page) || text_equal(page->next, from))
		return error_set(err, ERR_UNAVAILABLE, "S3: the bucket's listing is malformed");
	return 0;
}

static int remove_object(struct blobs *blobs, const char *key, struct error *err)
{
	scoped(call) call = { "DELETE", key };
	if (perform(blobs, &call, err) < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	return 0;
}

static void s3_free(struct blobs *blobs)
{
	struct s3 *s3 = s3_of(blobs);
	drop_idle(s3);
	tls_context_free(s3->tls);
	explicit_bzero(&s3->address.identity, sizeof(s3->address.identity));
	free(s3);
}

struct blobs *s3_open(const char *url, struct error *err)
{
	static const struct blobs_ops ops = { put, get, exists, list, remove_object, s3_free };
	auto_free struct s3 *s3 = xzalloc(sizeof(*s3));
	s3->blobs.ops = &ops;
	if (s3_address_parse(url, &s3->address, err) < 0)
		return NULL;
	if (s3->address.is_secure) {
		const char *roots = getenv("AWS_CA_BUNDLE");
		s3->tls = tls_client_context(roots && *roots ? roots : NULL, err);
		if (!s3->tls)
			return NULL;
	}
	return &take(s3)->blobs;
}
