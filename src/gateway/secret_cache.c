#include "gateway/secret_cache.h"

#include "base/clock.h"
#include "base/text.h"
#include "gateway/daemon_link.h"

static struct loan {
	char secret[SECRET_NAME_SIZE], host[NAME_SIZE];
	struct buffer answer;
	int64_t ends;
} loans[8];

static int64_t forgotten_at;

void secret_cache_invalidate(void)
{
	forgotten_at = now_ms();
	FOREACH(loan, loans)
		loan->ends = 0;
}

/* Its own place, or else the one that ends first. */
static struct loan *place_of(const char *secret, const char *host, bool *is_own)
{
	struct loan *first = loans;
	FOREACH(loan, loans) {
		*is_own = text_equal(loan->secret, secret) && text_equal(loan->host, host);
		if (*is_own)
			return loan;
		first = loan->ends < first->ends ? loan : first;
	}
	return first;
}

static struct loan *borrow(const struct request_line *line, const char *secret, struct error *err)
{
	scoped(buffer) request = { 0 }, answer = { 0 };
	field_put_text(&request, GF_HOST, line->host);
	field_put_u64(&request, GF_PORT, line->port);
	field_put_text(&request, GF_METHOD, line->method);
	field_put_text(&request, GF_PATH, line->path);
	field_put_text(&request, GF_SECRET, secret);
	int64_t asked_at = now_ms();
	if (daemon_ask(GATEWAY_BORROW, &request, &answer, err) < 0)
		return NULL;

	struct loan *loan = place_of(secret, line->host, &(bool){ 0 });
	bool reusable =
		field_get_u64(buffer_bytes(&answer), GF_REUSABLE) && asked_at > forgotten_at;
	loan->ends = reusable ? asked_at + GATEWAY_LOAN_MS : 0;
	text_copy(loan->secret, secret);
	text_copy(loan->host, line->host);
	buffer_clear(&loan->answer);
	buffer_add(&loan->answer, buffer_bytes(&answer));
	return loan;
}

int secret_cache_get(const struct destination *to, const struct request_line *request,
		     const struct credential_rule *rule, const char *secret, struct borrowed *lent,
		     struct error *err)
{
	bool is_own;
	struct loan *loan = place_of(secret, request->host, &is_own);
	if (is_own && now_ms() < loan->ends && reports_flow()) {
		struct bytes fields = buffer_bytes(&loan->answer);
		struct verdict verdict;
		stpcpy(verdict.rule, rule->id);
		report_allowed(&(struct report){ REPORT_SECRET, to, request->method, request->path,
						 &verdict, field_get_text(fields, GF_SECRET),
						 field_get_text(fields, GF_SECRET_ID) });
	} else {
		loan = borrow(request, secret, err);
	}
	if (!loan)
		return -1;
	struct bytes answer = buffer_bytes(&loan->answer);
	*lent = (struct borrowed){ field_get(answer, GF_VALUE), field_get_text(answer, GF_SECRET),
				   field_get_text(answer, GF_SECRET_ID) };
	return 0;
}
