#include "gateway/credential_watch.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/daemon_link.h"
#include "gateway/gateway.h"

static struct uses *watched;
static uint64_t review;

void uses_add(struct uses *uses, const char *name, const char *secret_id)
{
	uses->items = xrealloc(uses->items, (uses->count + 1) * sizeof(*uses->items));
	struct use *use = &uses->items[uses->count++];
	text_copy(use->name, name);
	text_copy(use->secret_id, secret_id);
	use->confirmed_in = review;
}

void uses_watch(struct uses *uses)
{
	if (uses->count)
		DL_APPEND(watched, uses);
}

void uses_clear(struct uses *uses)
{
	if (uses->prev)
		DL_DELETE(watched, uses);
	uses->prev = NULL;
	free(take(uses->items));
	uses->count = 0;
}

static void cut(struct uses *uses, const struct error *why)
{
	uses_clear(uses);
	uses->cut(uses, why);
}

static bool has_rule(const struct uses *uses, const struct use *use)
{
	const struct credential_rules *rules = &settings.policy->credentials;
	if (!use->secret_id[0])
		return credential_rule_for_header(rules, &uses->request, use->name);
	return credential_rule_for_secret(rules, &uses->request, use->name) ||
	       credential_rule_for_secret(rules, &uses->request, use->secret_id);
}

static void judge(struct uses *uses)
{
	for (const struct use *use = uses->items; use < uses->items + uses->count; use++) {
		if (has_rule(uses, use))
			continue;
		struct error why;
		error_set(&why, ERR_FORBIDDEN,
			  "cut by a change of policy: no rule puts the %s %s into this request",
			  use->secret_id[0] ? "secret" : "header", use->name);
		cut(uses, &why);
		return;
	}
}

/* Of that secret, or with NULL of any. */
static struct use *find_unconfirmed(const struct uses *uses, const char *secret_id)
{
	for (struct use *use = uses->items; use < uses->items + uses->count; use++)
		if (use->secret_id[0] && use->confirmed_in != review &&
		    (!secret_id || text_equal(use->secret_id, secret_id)))
			return use;
	return NULL;
}

static struct uses *first_unconfirmed(void)
{
	struct uses *uses = watched;
	while (uses && !find_unconfirmed(uses, NULL))
		uses = uses->next;
	return uses;
}

bool uses_judge_again(void)
{
	review++;
	for (struct uses *uses = watched, *next; uses; uses = next) {
		next = uses->next;
		judge(uses);
	}
	return first_unconfirmed();
}

/* One answer does for all requests to that host. A daemon that has gone sends a policy when it is
 * back, and so is asked again. */
static void confirm(struct use about, const char *its_host)
{
	auto_free char *host = xstrdup(its_host);
	scoped(buffer) request = { 0 }, answer = { 0 };
	uint64_t asked_in = review;
	struct error why;
	field_put_text(&request, GF_SECRET_ID, about.secret_id);
	field_put_text(&request, GF_HOST, host);
	int answered = daemon_ask(GATEWAY_CONFIRM, &request, &answer, &why);
	bool is_refused = answered < 0 && why.kind == ERR_FORBIDDEN;
	if (is_refused)
		error_wrap(&why, "cut for its use of the secret %s", about.name);

	for (struct uses *uses = watched, *next; asked_in == review && uses; uses = next) {
		next = uses->next;
		struct use *use = find_unconfirmed(uses, about.secret_id);
		if (!use || !text_equal(uses->request.host, host))
			continue;
		use->confirmed_in = review;
		if (is_refused)
			cut(uses, &why);
	}
}

void uses_confirm(void)
{
	for (struct uses *uses; (uses = first_unconfirmed());)
		confirm(*find_unconfirmed(uses, NULL), uses->request.host);
}

void uses_cut_secrets(const struct error *why)
{
	review++;
	for (struct uses *uses; (uses = first_unconfirmed());)
		cut(uses, why);
}
