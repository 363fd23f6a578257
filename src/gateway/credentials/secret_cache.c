#include "gateway/credentials/secret_cache.h"

#include "base/fiber.h"
#include "base/text.h"
#include "gateway/daemon_link.h"
#include "gateway/report.h"

#define MINTING_TIMEOUT SECONDS(45)
#define ASKED_AGAIN_AFTER 50

static struct entry {
	char secret[SECRET_NAME_SIZE], host[NAME_SIZE];
	struct buffer answer; /* the daemon's, as fields */
	int64_t expires;
} entries[8];

static int64_t invalidated_at;

void secret_cache_invalidate(void)
{
	invalidated_at = now_ms();
	FOREACH(entry, entries)
		entry->expires = 0;
}

static struct entry *find(const char *secret, const char *host)
{
	FOREACH(entry, entries)
		if (text_equal(entry->secret, secret) && text_equal(entry->host, host))
			return entry;
	return NULL;
}

static struct entry *first_to_expire(void)
{
	struct entry *first = entries;
	FOREACH(entry, entries)
		if (entry->expires < first->expires)
			first = entry;
	return first;
}

static int ask_once(const struct request_line *line, const char *secret, const char *aws_scope,
		    struct buffer *answer, struct error *err)
{
	scoped(buffer) request = { 0 };
	field_put_text(&request, GF_HOST, line->host);
	field_put_u64(&request, GF_PORT, line->port);
	field_put_text(&request, GF_METHOD, line->method);
	field_put_text(&request, GF_PATH, line->path);
	field_put_text(&request, GF_SECRET, secret);
	field_put_text(&request, GF_AWS_SCOPE, aws_scope);
	buffer_clear(answer);
	return daemon_ask(GATEWAY_GET_SECRET, &request, answer, err);
}

int secret_fetch(const struct request_line *line, const char *secret, const char *aws_scope,
		 struct buffer *answer, struct error *err)
{
	int64_t deadline = deadline_in(MINTING_TIMEOUT);
	while (ask_once(line, secret, aws_scope, answer, err) < 0) {
		if (err->kind != ERR_BUSY)
			return -1;
		if (now_ms() > deadline || !fiber_sleep(ASKED_AGAIN_AFTER))
			return error_as(err, ERR_CAPACITY);
	}
	return 0;
}

static struct entry *fetch(const struct request_line *line, const char *secret, struct error *err)
{
	scoped(buffer) answer = { 0 };
	int64_t asked_at = now_ms();
	if (secret_fetch(line, secret, NULL, &answer, err) < 0)
		return NULL;

	struct entry *entry = find(secret, line->host);
	if (!entry)
		entry = first_to_expire();
	bool is_reusable =
		field_get_u64(buffer_bytes(&answer), GF_REUSABLE) && asked_at > invalidated_at;
	entry->expires = is_reusable ? asked_at + GATEWAY_SECRET_CACHE_MS : 0;
	text_copy(entry->secret, secret);
	text_copy(entry->host, line->host);
	buffer_clear(&entry->answer);
	buffer_add(&entry->answer, buffer_bytes(&answer));
	return entry;
}

static struct cached_secret secret_in(const struct entry *entry)
{
	struct bytes fields = buffer_bytes(&entry->answer);
	return (struct cached_secret){
		.value = field_get(fields, GF_VALUE),
		.name = field_get_text(fields, GF_SECRET),
		.id = field_get_text(fields, GF_SECRET_ID),
	};
}

static void report_reuse(const struct destination *to, const struct request_line *request,
			 const struct credential_rule *rule, const struct cached_secret *secret)
{
	struct verdict verdict;
	stpcpy(verdict.rule, rule->id);
	report_allowed(&(struct report){
		.kind = REPORT_SECRET,
		.to = to,
		.method = request->method,
		.path = request->path,
		.verdict = &verdict,
		.secret_name = secret->name,
		.secret_id = secret->id,
	});
}

int secret_cache_get(const struct destination *to, const struct request_line *request,
		     const struct credential_rule *rule, const char *secret,
		     struct cached_secret *found, struct error *err)
{
	/* A value is reused only while the report of that use is sure to be queued. */
	const struct entry *entry = find(secret, request->host);
	if (entry && now_ms() < entry->expires && daemon_keeps_up()) {
		*found = secret_in(entry);
		report_reuse(to, request, rule, found);
		return 0;
	}
	entry = fetch(request, secret, err);
	if (!entry)
		return -1;
	*found = secret_in(entry);
	return 0;
}
