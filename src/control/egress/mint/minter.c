#include "control/egress/mint/minter.h"

#include <uthash.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"
#include "control/egress/mint/aws.h"
#include "control/egress/mint/github_app.h"
#include "control/egress/mint/oauth2.h"
#include "control/egress/secrets.h"

#define RETRIED_AFTER SECONDS(5)
#define BUSY_RETRIED_AFTER 200
#define JOBS_MAX 64
#define STOP_TIMEOUT SECONDS(40)

static mint_function *const mint_functions[] = {
	[SECRET_OAUTH2] = oauth2_mint,
	[SECRET_GITHUB_APP] = github_app_mint,
	[SECRET_AWS] = aws_mint_keys,
	[SECRET_AWS_SECRETS_MANAGER] = aws_read_secret,
};

/* One version of one secret. */
struct entry {
	char key[ID_SIZE + 24];
	struct minter *minter;
	struct stored_secret secret; /* without the members that it would own */
	json_t *settings;            /* while a job runs */
	struct minted minted;
	struct error failure; /* of the last job, until `retry_at` */
	int64_t retry_at;
	UT_hash_handle hh;
};

struct minter {
	struct mint_parts parts;
	struct entry *entries;
	unsigned jobs;
	struct waitq job_ended;
	bool is_stopping;
};

struct minter *minter_new(const struct mint_parts *parts)
{
	struct minter *minter = xzalloc(sizeof(*minter));
	minter->parts = *parts;
	return minter;
}

static bool is_usable(const struct minted *minted)
{
	return wall_ms() < minted->usable_until;
}

static int mint(const struct entry *entry, struct minted *minted, struct error *err)
{
	const struct stored_secret *secret = &entry->secret;
	const struct mint_order order = {
		&entry->minter->parts, secret->org_id, secret->id, secret->version, entry->settings,
	};
	if (mint_functions[secret->kind](&order, minted, err) < 0)
		return -1;
	if (secret_check_value(buffer_text(&minted->value), err) < 0)
		return error_wrap(err, "what was issued cannot go into a header");
	if (!is_usable(minted))
		return error_set(err, ERR_UPSTREAM,
				 "what was issued has expired already; check the clock");
	return 0;
}

static void note_failure(struct entry *entry, struct error *err)
{
	bool is_busy = err->kind == ERR_BUSY;
	entry->retry_at = deadline_in(is_busy ? BUSY_RETRIED_AFTER : RETRIED_AFTER);
	error_prefix(err, "the secret %s cannot be minted", entry->secret.name);
	if (!is_busy && err->kind != ERR_FORBIDDEN)
		error_rekind(err, ERR_UPSTREAM);
	if (!is_busy)
		log_warning("%s: %s", entry->secret.id, err->text);
	entry->failure = *err;
}

static void run_job(void *arg)
{
	struct entry *entry = arg;
	struct minted fresh = { 0 };
	struct error err;
	if (mint(entry, &fresh, &err) == 0) {
		minted_clear(&entry->minted);
		entry->minted = fresh;
	} else {
		minted_clear(&fresh);
		note_failure(entry, &err);
	}
	json_decref(take(entry->settings));
	entry->minter->jobs--;
	waitq_wake(&entry->minter->job_ended);
}

static int start_job(struct entry *entry, struct bytes settings, struct error *err)
{
	struct minter *minter = entry->minter;
	if (minter->is_stopping || minter->jobs == JOBS_MAX)
		return error_set(err, ERR_BUSY, "the server cannot mint just now");
	json_auto_t *parsed = json_parse(settings, err);
	if (!parsed || fiber_spawn(run_job, entry, err) < 0)
		return -1;
	entry->settings = json_incref(parsed);
	minter->jobs++;
	return 0;
}

static struct entry *find_or_add(struct minter *minter, const struct stored_secret *secret)
{
	char key[sizeof(((struct entry *)0)->key)];
	text_print(key, "%s %lld", secret->id, (long long)secret->version);
	struct entry *entry;
	HASH_FIND_STR(minter->entries, key, entry);
	if (entry)
		return entry;
	entry = xzalloc(sizeof(*entry));
	text_copy(entry->key, key);
	entry->minter = minter;
	entry->secret = *secret;
	entry->secret.hosts = entry->secret.metadata = NULL;
	entry->secret.sealed = NULL;
	HASH_ADD_STR(minter->entries, key, entry);
	return entry;
}

/* Leaves in `err` why there is no newer credential yet. */
static void renew_if_due(struct entry *entry, struct bytes settings, struct error *err)
{
	error_set(err, ERR_BUSY, "the secret %s is being minted", entry->secret.name);
	if (entry->settings || wall_ms() < entry->minted.renew_at)
		return;
	if (now_ms() < entry->retry_at)
		*err = entry->failure;
	else
		start_job(entry, settings, err);
}

const struct minted *minter_find(struct minter *minter, const struct stored_secret *secret,
				 struct bytes settings, struct error *err)
{
	struct entry *entry = find_or_add(minter, secret);
	renew_if_due(entry, settings, err);
	return is_usable(&entry->minted) ? &entry->minted : NULL;
}

void minter_drop_expired(struct minter *minter)
{
	struct entry *entry, *next;
	HASH_ITER(hh, minter->entries, entry, next) {
		if (entry->settings || is_usable(&entry->minted))
			continue;
		HASH_DEL(minter->entries, entry); // NOLINT(clang-analyzer-unix.Malloc): uthash
		minted_clear(&entry->minted);
		free(entry);
	}
}

void minter_stop(struct minter *minter)
{
	minter->is_stopping = true;
	int64_t deadline = deadline_in(STOP_TIMEOUT);
	while (minter->jobs && now_ms() < deadline) {
		fiber_clear_interrupt();
		waitq_wait(&minter->job_ended, deadline);
	}
}
