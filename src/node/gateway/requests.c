#include "node/gateway/requests.h"

#include "base/log.h"
#include "node/machine/instance.h"

#define CERTIFICATE_EVERY 10
#define CERTIFICATE_BURST SECONDS(1)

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

static int take_report(struct instance *instance, struct bytes fields, struct error *err)
{
	static const char *const kinds[REPORT_KIND_COUNT] = {
		[REPORT_DNS] = "dns",   [REPORT_TCP] = "tcp",   [REPORT_UDP] = "udp",
		[REPORT_HTTP] = "http", [REPORT_LOST] = "lost", [REPORT_SECRET] = "secret",
	};
	uint64_t kind = field_get_u64(fields, GF_KIND), count = field_get_u64(fields, GF_COUNT);
	if (kind >= REPORT_KIND_COUNT)
		return error_set(err, ERR_INVALID, "it sent an unknown kind of report");

	char host[NAME_SIZE], method[33], path[201], rule[PATTERN_SIZE + 24], reason[400];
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
	instance->host->owner->report(instance->host->owner->context, instance->id, &event);
	return 0;
}

/* Signing takes the daemon's one thread, which other sandboxes need too. */
static int certify(struct instance *instance, struct bytes fields, struct buffer *answer,
		   struct error *err)
{
	int64_t *next = &instance->gateway.next_certificate;
	*next = greater(*next, now_ms() - CERTIFICATE_BURST) + CERTIFICATE_EVERY;
	fiber_sleep(*next - now_ms());

	const struct node_owner *owner = instance->host->owner;
	const char *host = field_get_text(fields, GF_HOST);
	scoped(certificate) leaf = { 0 };
	if (owner->certify(owner->context, instance->id, host ? host : "", &leaf, err) < 0)
		return -1;
	field_put(answer, GF_CERTIFICATE, buffer_bytes(&leaf.certificate));
	field_put(answer, GF_KEY, buffer_bytes(&leaf.key));
	return 0;
}

static int lend(struct instance *instance, struct bytes fields, struct buffer *answer,
		struct error *err)
{
	char host[NAME_SIZE], method[33], secret[SECRET_NAME_SIZE];
	struct request_line line = {
		.host = COPY_PRINTABLE(fields, GF_HOST, host),
		.port = (uint16_t)field_get_u64(fields, GF_PORT),
		.method = COPY_PRINTABLE(fields, GF_METHOD, method),
		.path = field_get_text(fields, GF_PATH),
	};
	if (!line.path)
		return error_set(err, ERR_INVALID, "the request has no path");

	const struct node_owner *owner = instance->host->owner;
	struct lent_secret lent;
	if (owner->lend_secret(owner->context, instance->id, &line,
			       COPY_PRINTABLE(fields, GF_SECRET, secret), &lent, err) < 0)
		return -1;
	field_put(answer, GF_VALUE, lent.value);
	field_put_text(answer, GF_SECRET, lent.name);
	field_put_text(answer, GF_SECRET_ID, lent.id);
	field_put_u64(answer, GF_REUSABLE, lent.reusable);
	return 0;
}

/* What cannot be checked is refused. */
static int confirm(struct instance *instance, struct bytes fields, struct buffer *answer,
		   struct error *err)
{
	char host[NAME_SIZE], secret_id[ID_SIZE];
	const struct node_owner *owner = instance->host->owner;
	COPY_PRINTABLE(fields, GF_HOST, host);
	COPY_PRINTABLE(fields, GF_SECRET_ID, secret_id);
	if (owner->confirm_secret(owner->context, instance->id, secret_id, host, err) == 0)
		return 0;
	if (err->kind == ERR_FORBIDDEN)
		return -1;
	log_error("%s: %s", instance->id, err->text);
	return error_set(err, ERR_FORBIDDEN, "the server cannot tell whether it has been revoked");
}

int gateway_request_serve(struct instance *instance, const struct field *message,
			  struct buffer *answers, struct error *err)
{
	static typeof(&lend) const servers[] = {
		[GATEWAY_CERTIFY] = certify,
		[GATEWAY_BORROW] = lend,
		[GATEWAY_CONFIRM] = confirm,
	};
	instance->gateway.last_report = now_ms();
	if (message->number == GATEWAY_REPORT)
		return take_report(instance, message->value, err);
	if (message->number >= COUNT(servers) || !servers[message->number])
		return error_set(err, ERR_INVALID, "it sent an unknown request");

	scoped(buffer) answer = { 0 };
	struct error refusal;
	field_put_u64(&answer, GF_TAG, field_get_u64(message->value, GF_TAG));
	if (servers[message->number](instance, message->value, &answer, &refusal) < 0) {
		if (refusal.kind != ERR_FORBIDDEN && refusal.kind != ERR_RATE_LIMITED) {
			log_error("%s: %s", instance->id, refusal.text);
			error_set(&refusal, ERR_CAPACITY,
				  "the sandbox's server has failed; its log says why");
		}
		field_put_u64(&answer, GF_REFUSAL, refusal.kind);
		field_put_text(&answer, GF_REASON, refusal.text);
		field_put_u64(&answer, GF_RETRY_AFTER, refusal.retry_after_s);
	}
	field_put(answers, GATEWAY_ANSWER, buffer_bytes(&answer));
	return 0;
}
