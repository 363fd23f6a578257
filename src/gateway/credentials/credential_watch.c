#include "gateway/credentials/credential_watch.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/daemon_link.h"
#include "gateway/gateway.h"

static struct credential_watch *watches;
static uint64_t generation; /* a new one makes every use of a secret unconfirmed */

void credential_watch_add(struct credential_watch *watch, const char *name, const char *secret_id)
{
	watch->uses = xrealloc(watch->uses, (watch->count + 1) * sizeof(*watch->uses));
	struct credential_use *use = &watch->uses[watch->count++];
	text_copy(use->name, name);
	text_copy(use->secret_id, secret_id);
	use->confirmed_in = generation;
}

void credential_watch_start(struct credential_watch *watch, const struct request_line *request)
{
	watch->request = *request;
	if (watch->count)
		DL_APPEND(watches, watch);
}

void credential_watch_clear(struct credential_watch *watch)
{
	if (watch->prev)
		DL_DELETE(watches, watch);
	watch->prev = NULL;
	free(take(watch->uses));
	watch->count = 0;
}

static void cut(struct credential_watch *watch, const struct error *why)
{
	credential_watch_clear(watch);
	watch->cut(watch, why);
}

static bool is_secret(const struct credential_use *use)
{
	return use->secret_id[0];
}

static bool has_rule(const struct request_line *request, const struct credential_use *use)
{
	const struct credential_rules *rules = &settings.policy->credentials;
	if (!is_secret(use))
		return credential_rule_for_header(rules, request, use->name);
	return credential_rule_for_secret(rules, request, use->name) ||
	       credential_rule_for_secret(rules, request, use->secret_id);
}

static int check_rules(const struct credential_watch *watch, struct error *err)
{
	for (size_t i = 0; i < watch->count; i++) {
		const struct credential_use *use = &watch->uses[i];
		if (!has_rule(&watch->request, use))
			return error_set(err, ERR_FORBIDDEN,
					 "cut by a change of policy: no rule puts the %s %s into "
					 "this request",
					 is_secret(use) ? "secret" : "header", use->name);
	}
	return 0;
}

/* Finds an unconfirmed use of that secret, or of any secret if `secret_id` is NULL. */
static struct credential_use *find_unconfirmed(const struct credential_watch *watch,
					       const char *secret_id)
{
	for (size_t i = 0; i < watch->count; i++) {
		struct credential_use *use = &watch->uses[i];
		if (!is_secret(use) || use->confirmed_in == generation)
			continue;
		if (!secret_id || text_equal(use->secret_id, secret_id))
			return use;
	}
	return NULL;
}

static struct credential_watch *first_unconfirmed(void)
{
	struct credential_watch *watch = watches;
	while (watch && !find_unconfirmed(watch, NULL))
		watch = watch->next;
	return watch;
}

bool credential_watches_recheck(void)
{
	generation++;
	struct credential_watch *watch, *next;
	DL_FOREACH_SAFE(watches, watch, next)
	{
		struct error why;
		if (check_rules(watch, &why) < 0)
			cut(watch, &why);
	}
	return first_unconfirmed();
}

/* Only a refusal counts. A daemon that has gone sends a policy when it is back, and so is asked
 * again. */
static bool daemon_refuses(const struct credential_use *use, const char *host, struct error *why)
{
	scoped(buffer) request = { 0 }, answer = { 0 };
	field_put_text(&request, GF_SECRET_ID, use->secret_id);
	field_put_text(&request, GF_HOST, host);
	if (daemon_ask(GATEWAY_CONFIRM, &request, &answer, why) == 0 || why->kind != ERR_FORBIDDEN)
		return false;
	error_wrap(why, "cut for its use of the secret %s", use->name);
	return true;
}

/* Asks about one secret of this request. The answer holds for all requests to the same host. */
static void confirm_one(const struct credential_watch *unconfirmed)
{
	/* These are copies, because the request may end while the daemon answers. */
	const struct credential_use asked = *find_unconfirmed(unconfirmed, NULL);
	auto_free char *host = xstrdup(unconfirmed->request.host);
	uint64_t asked_in = generation;
	struct error why;
	bool is_refused = daemon_refuses(&asked, host, &why);
	if (asked_in != generation)
		return;

	struct credential_watch *watch, *next;
	DL_FOREACH_SAFE(watches, watch, next)
	{
		struct credential_use *use = find_unconfirmed(watch, asked.secret_id);
		if (!use || !text_equal(watch->request.host, host))
			continue;
		use->confirmed_in = generation;
		if (is_refused)
			cut(watch, &why);
	}
}

void credential_watches_confirm(void)
{
	for (struct credential_watch *watch = first_unconfirmed(); watch;
	     watch = first_unconfirmed())
		confirm_one(watch);
}

void credential_watches_cut_secrets(const struct error *why)
{
	generation++;
	for (struct credential_watch *watch = first_unconfirmed(); watch;
	     watch = first_unconfirmed())
		cut(watch, why);
}
