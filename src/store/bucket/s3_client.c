#include "store/bucket/s3_client.h"

#include <openssl/evp.h>
#include <openssl/md5.h>
#include <stdlib.h>
#include <time.h>

#include "base/fiber.h"
#include "base/id.h"
#include "base/text.h"
#include "http/message.h"
#include "store/bucket/s3_xml.h"

#define TRIES 5
#define FIRST_PAUSE 100
#define GIVE_UP_AFTER SECONDS(14) /* of silence and pauses; not of a slow transfer */
#define FIRST_STALL_TIMEOUT SECONDS(5)
#define TRANSFER_TIMEOUT MINUTES(5)
#define IDLE_TIMEOUT SECONDS(15)
#define WRITTEN_AT_ONCE KIB(64)
#define ERROR_REPLY_MAX KIB(64)

void s3_call_clear(struct s3_call *call)
{
	buffer_clear(&call->reply);
	buffer_clear(&call->code);
}

/* Each step of a try asks for its deadline once the step before it is done, so asking counts as
 * progress. */
static int64_t next_deadline(struct s3_call *call)
{
	call->last_progress = now_ms();
	return lesser(deadline_in(call->stall_timeout), call->deadline);
}

static void drop_idle(struct s3_client *client)
{
	while (client->idle_count)
		stream_free(client->idle[--client->idle_count].stream);
}

static struct stream *get_connection(struct s3_client *client, int64_t deadline, struct error *err)
{
	while (client->idle_count) {
		struct idle_connection idle = client->idle[--client->idle_count];
		if (now_ms() < idle.until && stream_is_quiet(idle.stream))
			return idle.stream;
		stream_free(idle.stream);
	}
	const struct endpoint *endpoint = &client->address.endpoint;
	owned(stream) stream = tcp_connect(endpoint, deadline, err);
	if (!stream)
		return NULL;
	if (!client->tls)
		return take(stream);
	if (tls_connect(stream, client->tls, endpoint->host, err) < 0)
		return NULL;
	if (tls_handshake(stream, deadline, err) < 0)
		return NULL;
	return take(stream);
}

static void write_head(const struct s3_address *address, const struct s3_call *call,
		       struct buffer *head)
{
	scoped(buffer) path = { 0 };
	buffer_add_text(&path, address->bucket_path);
	if (call->key || !path.len)
		buffer_add_text(&path, "/");
	if (call->key) {
		sigv4_encode_path(address->root, &path);
		sigv4_encode_path(call->key, &path);
	}
	struct s3_signed request = { call->method,       address->host,
				     buffer_text(&path), call->query ? call->query : "",
				     call->body_digest,  wall_ms() };
	buffer_printf(head, "%s %s%s%s HTTP/1.1\r\n", request.method, request.path,
		      call->query ? "?" : "", request.query);
	s3_sign(&address->identity, &request, head);
	h1_put_field(head, "User-Agent", "airlock/" AIRLOCK_VERSION);
	if (text_equal(call->method, "PUT")) {
		buffer_printf(head, "Content-Length: %zu\r\n", call->body.len);
		if (call->body_md5[0]) /* a bucket with Object Lock takes no object without it */
			h1_put_field(head, "Content-MD5", call->body_md5);
	}
	buffer_add_text(head, "\r\n");
}

static int send_request(struct s3_client *client, struct stream *stream, struct s3_call *call,
			struct error *err)
{
	scoped(buffer) head = { 0 };
	write_head(&client->address, call, &head);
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

static int read_reply(struct stream *stream, struct s3_call *call, struct h1_head *head,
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
	size_t max = is_wanted ? call->reply_max : ERROR_REPLY_MAX;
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

static int exchange(struct s3_client *client, struct s3_call *call, struct error *err)
{
	owned(stream) stream = get_connection(client, next_deadline(call), err);
	if (!stream)
		return -1;
	/* A server that refuses a request may say why and close, before it has read the body. */
	bool is_sent = send_request(client, stream, call, err) == 0;
	if (!is_sent && stream_is_quiet(stream))
		return -1;
	scoped(h1_head) head = { 0 };
	if (read_reply(stream, call, &head, err) < 0)
		return -1;
	bool is_reusable = is_sent && head.keep_alive && h1_body_done(&head.body);
	if (is_reusable && client->idle_count < COUNT(client->idle))
		client->idle[client->idle_count++] =
			(struct idle_connection){ take(stream), deadline_in(IDLE_TIMEOUT) };
	return 0;
}

static int check_status(struct s3_call *call, struct error *err)
{
	if (call->status / 100 == 2)
		return 0;
	scoped(buffer) message = { 0 };
	s3_xml_text(buffer_bytes(&call->reply), "Code", &call->code);
	s3_xml_text(buffer_bytes(&call->reply), "Message", &message);
	bool is_absent = call->status == 404 && (text_equal(call->method, "HEAD") ||
						 text_equal(buffer_text(&call->code), "NoSuchKey"));
	error_fill(err, is_absent ? ERR_NOT_FOUND : ERR_UNAVAILABLE, "%d %.60s%s%.160s",
		   call->status,
		   call->code.len ? buffer_text(&call->code) : h1_reason(call->status),
		   message.len ? ": " : "", buffer_text(&message));
	text_make_printable(err->text);
	return -1;
}

bool s3_is_retryable(const struct s3_call *call, const struct error *err)
{
	if (!call->status)
		return err->kind != ERR_TOO_LARGE && err->kind != ERR_FORBIDDEN;
	return call->status >= 500 || call->status == 429 ||
	       text_among(buffer_text(&call->code), STRINGS("RequestTimeout", "OperationAborted"));
}

/* Exponential backoff with jitter. False if no further try should be made. */
static bool back_off(int tries, int64_t give_up_at)
{
	uint16_t jitter;
	random_fill(&jitter, sizeof(jitter));
	int64_t pause = FIRST_PAUSE << (tries - 1);
	pause += jitter % pause;
	if (tries >= TRIES || deadline_in(2 * pause) >= give_up_at)
		return false;
	return fiber_sleep(pause);
}

static int digest_body(void *arg, struct error *err)
{
	struct s3_call *call = arg;
	call->body_digest = digest_of(call->body);
	if (!text_equal(call->method, "PUT"))
		return 0;
	uint8_t md5[MD5_DIGEST_LENGTH];
	if (!EVP_Digest(call->body.at, call->body.len, md5, NULL, EVP_md5(), NULL))
		return 0; /* a library in FIPS mode has none, and only Object Lock needs it */
	EVP_EncodeBlock((uint8_t *)call->body_md5, md5, sizeof(md5));
	return 0;
}

static int try_once(struct s3_client *client, struct s3_call *call, int64_t stall_timeout,
		    struct error *err)
{
	s3_call_clear(call);
	call->status = 0;
	call->stall_timeout = stall_timeout;
	call->deadline = deadline_in(TRANSFER_TIMEOUT);
	if (exchange(client, call, err) < 0) {
		if (!fiber_interrupted()) /* the idle connections may be as dead as this one */
			drop_idle(client);
		return -1;
	}
	return check_status(call, err);
}

static int try_repeatedly(struct s3_client *client, struct s3_call *call, struct error *err)
{
	int64_t give_up_at = deadline_in(GIVE_UP_AFTER);
	for (int tries = 1;; tries++) {
		int64_t began = now_ms();
		int64_t stall_timeout = tries == 1 ? FIRST_STALL_TIMEOUT : give_up_at - began;
		if (try_once(client, call, stall_timeout, err) == 0)
			return 0;
		give_up_at += call->last_progress - began;
		if (!s3_is_retryable(call, err))
			return -1;
		if (!back_off(tries, give_up_at))
			return -1;
	}
}

int s3_perform(struct s3_client *client, struct s3_call *call, struct error *err)
{
	if (call->body.len > WRITTEN_AT_ONCE)
		fiber_offload(digest_body, call, err);
	else
		digest_body(call, err);
	if (try_repeatedly(client, call, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND && err->kind != ERR_TOO_LARGE)
		error_rekind(err, ERR_UNAVAILABLE);
	if (!call->key)
		return error_wrap(err, "S3: list the bucket");
	return error_wrap(err, "S3: %s %s", call->method, call->key);
}

int s3_client_init(struct s3_client *client, const char *url, struct error *err)
{
	*client = (struct s3_client){ 0 };
	if (s3_address_parse(url, &client->address, err) < 0)
		return -1;
	if (!client->address.is_secure)
		return 0;
	const char *roots = getenv("AWS_CA_BUNDLE");
	client->tls = tls_client_context(roots && *roots ? roots : NULL, err);
	return client->tls ? 0 : -1;
}

void s3_client_clear(struct s3_client *client)
{
	drop_idle(client);
	tls_context_free(client->tls);
	explicit_bzero(&client->address.identity, sizeof(client->address.identity));
}
