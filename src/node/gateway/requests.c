#include "node/gateway/requests.h"

#include "base/fiber.h"
#include "base/log.h"
#include "node/gateway/neighbours.h"

#define METHOD_SIZE 33
#define CERTIFICATE_EVERY 10
#define CERTIFICATE_BURST SECONDS(1)

struct gateway_client gateway_client_of(const char *sandbox)
{
	return (struct gateway_client){
		.sandbox = sandbox,
		.questions = { "questions", .per_second = 2, .burst = 4 * GATEWAY_QUESTIONS_MAX },
	};
}

static const char *copy_printable(struct bytes fields, unsigned number, char *out, size_t size)
{
	const char *text = field_get_text(fields, number);
	size_t length = text ? strnlen(text, size - 1) : 0;
	for (size_t i = 0; i < length; i++)
		out[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
	out[length] = 0;
	return out;
}
#define COPY_PRINTABLE(fields, number, array) copy_printable(fields, number, array, sizeof(array))

static int take_report(struct gateway_client *client, struct bytes fields, struct error *err)
{
	static const char *const kinds[REPORT_KIND_COUNT] = {
		[REPORT_DNS] = "dns",   [REPORT_TCP] = "tcp",   [REPORT_UDP] = "udp",
		[REPORT_HTTP] = "http", [REPORT_LOST] = "lost", [REPORT_SECRET] = "secret",
	};
	uint64_t kind = field_get_u64(fields, GF_KIND);
	uint64_t count = field_get_u64(fields, GF_COUNT);
	if (kind >= REPORT_KIND_COUNT)
		return error_set(err, ERR_INVALID, "it sent an unknown kind of report");

	char host[NAME_SIZE], method[METHOD_SIZE], path[201], rule[PATTERN_SIZE + 24], reason[400];
	char secret_name[SECRET_NAME_SIZE], secret_id[ID_SIZE];
	struct egress_event event = {
		.kind = kinds[kind],
		.allowed = field_get_u64(fields, GF_ALLOWED),
		.host = COPY_PRINTABLE(fields, GF_HOST, host),
		.method = COPY_PRINTABLE(fields, GF_METHOD, method),
		.path = COPY_PRINTABLE(fields, GF_PATH, path),
		.rule = COPY_PRINTABLE(fields, GF_RULE, rule),
		.reason = COPY_PRINTABLE(fields, GF_REASON, reason),
		.secret_name = COPY_PRINTABLE(fields, GF_SECRET, secret_name),
		.secret_id = COPY_PRINTABLE(fields, GF_SECRET_ID, secret_id),
		.port = (uint16_t)field_get_u64(fields, GF_PORT),
		.count = kind == REPORT_LOST ? lesser(count, UINT32_MAX) : 1,
	};
	client->owner->report(client->owner->context, client->sandbox, &event);
	return 0;
}

/* Signing is rate-limited: it takes the daemon's one thread, which other sandboxes need too. */
static int certify(struct gateway_client *client, struct bytes fields, struct buffer *answer,
		   struct error *err)
{
	int64_t burst_start = now_ms() - CERTIFICATE_BURST;
	client->next_certificate_at =
		greater(client->next_certificate_at, burst_start) + CERTIFICATE_EVERY;
	fiber_sleep(client->next_certificate_at - now_ms());

	const struct node_owner *owner = client->owner;
	const char *host = field_get_text(fields, GF_HOST);
	scoped(certificate) leaf = { 0 };
	if (owner->certify(owner->context, client->sandbox, host ? host : "", &leaf, err) < 0)
		return -1;
	field_put(answer, GF_CERTIFICATE, buffer_bytes(&leaf.certificate));
	field_put(answer, GF_KEY, buffer_bytes(&leaf.key));
	return 0;
}

static int lend(struct gateway_client *client, struct bytes fields, struct buffer *answer,
		struct error *err)
{
	char host[NAME_SIZE], method[METHOD_SIZE], secret[SECRET_NAME_SIZE];
	const struct secret_order order = {
		.request.host = COPY_PRINTABLE(fields, GF_HOST, host),
		.request.port = (uint16_t)field_get_u64(fields, GF_PORT),
		.request.method = COPY_PRINTABLE(fields, GF_METHOD, method),
		.request.path = field_get_text(fields, GF_PATH),
		.secret = COPY_PRINTABLE(fields, GF_SECRET, secret),
		.aws_scope = field_get_text(fields, GF_AWS_SCOPE),
	};
	if (!order.request.path)
		return error_set(err, ERR_INVALID, "the request has no path");

	const struct node_owner *owner = client->owner;
	struct lent_secret lent;
	if (owner->lend_secret(owner->context, client->sandbox, &order, &lent, err) < 0)
		return -1;
	field_put(answer, GF_VALUE, lent.value);
	field_put_text(answer, GF_SECRET, lent.name);
	field_put_text(answer, GF_SECRET_ID, lent.id);
	field_put_u64(answer, GF_REUSABLE, lent.reusable);
	field_put_text(answer, GF_AWS_KEY_ID, lent.aws_key_id);
	field_put_text(answer, GF_AWS_TOKEN, lent.aws_token);
	return 0;
}

/* Asks whether a secret is still valid. If the owner cannot tell, the answer is no. */
static int confirm(struct gateway_client *client, struct bytes fields, struct buffer *answer,
		   struct error *err)
{
	char host[NAME_SIZE], secret_id[ID_SIZE];
	const struct node_owner *owner = client->owner;
	COPY_PRINTABLE(fields, GF_HOST, host);
	COPY_PRINTABLE(fields, GF_SECRET_ID, secret_id);
	if (owner->confirm_secret(owner->context, client->sandbox, secret_id, host, err) == 0)
		return 0;
	if (err->kind == ERR_FORBIDDEN)
		return -1;
	log_error("%s: %s", client->sandbox, err->text);
	return error_set(err, ERR_FORBIDDEN, "the server cannot tell whether it has been revoked");
}

/* Each question costs two commits, so a gateway cannot open them at will. */
static int ask(struct gateway_client *client, struct bytes fields, struct buffer *answer,
	       struct error *err)
{
	if (throttle_is_exhausted(&client->questions))
		return error_set(err, ERR_RATE_LIMITED, "its questions come too fast");
	if (throttle_wait(&client->questions, err) < 0)
		return -1;
	char host[NAME_SIZE], method[METHOD_SIZE], path[GATEWAY_ASKED_PATH_MAX + 1];
	const struct request_line request = {
		.host = COPY_PRINTABLE(fields, GF_HOST, host),
		.port = (uint16_t)field_get_u64(fields, GF_PORT),
		.method = COPY_PRINTABLE(fields, GF_METHOD, method),
		.path = COPY_PRINTABLE(fields, GF_PATH, path),
	};
	struct id approval;
	if (client->owner->ask(client->owner->context, client->sandbox, &request, &approval, err) <
	    0)
		return -1;
	field_put_text(answer, GF_APPROVAL, approval.text);
	return 0;
}

static int poll_approval(struct gateway_client *client, struct bytes fields, struct buffer *answer,
			 struct error *err)
{
	char id[ID_SIZE];
	COPY_PRINTABLE(fields, GF_APPROVAL, id);
	bool is_granted;
	if (client->owner->poll(client->owner->context, client->sandbox, id, &is_granted, err) < 0)
		return -1;
	field_put_u64(answer, GF_ALLOWED, is_granted);
	return 0;
}

static int withdraw(struct gateway_client *client, struct bytes fields, struct buffer *answer,
		    struct error *err)
{
	char id[ID_SIZE];
	COPY_PRINTABLE(fields, GF_APPROVAL, id);
	return client->owner->withdraw(client->owner->context, client->sandbox, id, err);
}

static int dial(struct gateway_client *client, struct bytes fields, struct error *err)
{
	struct neighbour_order order = {
		.owner = client->owner,
		.tag = field_get_u64(fields, GF_TAG),
		.port = (uint16_t)field_get_u64(fields, GF_PORT),
	};
	COPY_PRINTABLE(fields, GF_HOST, order.host);
	text_copy(order.sandbox, client->sandbox);
	return neighbour_dial_soon(&order, err);
}

/* A gateway learns why it was denied or must wait, but nothing of the daemon's own failures. */
static void put_refusal(const struct gateway_client *client, struct error *refusal,
			struct buffer *answer)
{
	enum error_kind kind = refusal->kind;
	if (kind != ERR_FORBIDDEN && kind != ERR_RATE_LIMITED && kind != ERR_BUSY &&
	    kind != ERR_UPSTREAM) {
		log_error("%s: %s", client->sandbox, refusal->text);
		error_set(refusal, ERR_CAPACITY,
			  "the sandbox's server has failed; its log says why");
	}
	field_put_u64(answer, GF_REFUSAL, refusal->kind);
	field_put_text(answer, GF_REASON, refusal->text);
	field_put_u64(answer, GF_RETRY_AFTER, refusal->retry_after_s);
}

typedef int request_handler(struct gateway_client *, struct bytes fields, struct buffer *answer,
			    struct error *);

static request_handler *handler_of(unsigned type)
{
	switch (type) {
	case GATEWAY_CERTIFY:
		return certify;
	case GATEWAY_GET_SECRET:
		return lend;
	case GATEWAY_CONFIRM:
		return confirm;
	case GATEWAY_ASK:
		return ask;
	case GATEWAY_POLL:
		return poll_approval;
	case GATEWAY_WITHDRAW:
		return withdraw;
	default:
		return NULL;
	}
}

int gateway_request_serve(struct gateway_client *client, const struct field *message,
			  struct buffer *answers, struct error *err)
{
	client->last_request_at = now_ms();
	if (message->number == GATEWAY_REPORT)
		return take_report(client, message->value, err);
	if (message->number == GATEWAY_DIAL)
		return dial(client, message->value, err);
	request_handler *handle = handler_of(message->number);
	if (!handle)
		return error_set(err, ERR_INVALID, "it sent an unknown request");

	scoped(buffer) answer = { 0 };
	field_put_u64(&answer, GF_TAG, field_get_u64(message->value, GF_TAG));
	struct error refusal;
	if (handle(client, message->value, &answer, &refusal) < 0)
		put_refusal(client, &refusal, &answer);
	field_put(answers, GATEWAY_ANSWER, buffer_bytes(&answer));
	return 0;
}
