#include "cluster/secret_sync.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"

#define MARK_SETTING "secrets_changed"
#define CACHE_MS 200 /* and the time between two polls */

struct cluster_sync {
	struct secret_sync sync;
	struct db *db;
	struct secret_usage *usage;
	bool is_polling;
	int64_t polled_at;
};

static struct cluster_sync *own_of(struct secret_sync *sync)
{
	return container_of(sync, struct cluster_sync, sync);
}

static int take_turn(struct secret_sync *sync, const struct stored_secret *secret, int64_t *wait_ns,
		     struct error *err)
{
	return secret_take_turn(own_of(sync)->db, secret, wait_ns, err);
}

static int record_withdrawal(struct secret_sync *sync, struct error *err)
{
	json_auto_t *mark = json_pack("{ss}", "id", id_new("").text);
	return setting_put(own_of(sync)->db, MARK_SETTING, mark, err);
}

static bool is_out_of_touch(struct secret_sync *sync)
{
	const struct cluster_sync *own = own_of(sync);
	return own->is_polling && now_ms() - own->polled_at > GATEWAY_UNCHECKED_MAX_MS;
}

static int verify_all(struct cluster_sync *own, const struct strings *secret_ids, struct error *err)
{
	json_auto_t *mark = setting_get(own->db, MARK_SETTING, err);
	if (!mark)
		return -1;
	for (size_t i = 0; i < secret_ids->count; i++)
		if (secret_usage_verify(own->usage, secret_ids->items[i], mark, err) < 0)
			return -1;
	return 0;
}

/* A node that cannot read the database recalls every secret, since any may have been revoked. */
static void poll_once(struct cluster_sync *own)
{
	scoped(strings) secret_ids = { 0 };
	secret_usage_list(own->usage, &secret_ids);
	struct error err;
	if (verify_all(own, &secret_ids, &err) == 0)
		own->polled_at = now_ms();
	if (!is_out_of_touch(&own->sync))
		return;
	for (size_t i = 0; i < secret_ids.count; i++)
		secret_usage_recall_soon(own->usage, secret_ids.items[i]);
}

static void poll_while_in_use(void *arg)
{
	struct cluster_sync *own = arg;
	while (fiber_sleep(CACHE_MS)) {
		poll_once(own);
		if (secret_usage_is_empty(own->usage) && !is_out_of_touch(&own->sync))
			break;
	}
	own->is_polling = false;
}

static void note_use(struct secret_sync *sync)
{
	struct cluster_sync *own = own_of(sync);
	if (own->is_polling)
		return;
	own->polled_at = now_ms();
	struct error err;
	own->is_polling = fiber_spawn(poll_while_in_use, own, &err) == 0;
	if (!own->is_polling)
		log_warning("watch for revoked secrets: %s", err.text);
}

struct secret_sync *secret_sync_new_in_cluster(struct db *db, struct secret_usage *usage)
{
	static const struct secret_sync_ops ops = {
		.take_turn = take_turn,
		.record_withdrawal = record_withdrawal,
		.note_use = note_use,
		.is_out_of_touch = is_out_of_touch,
	};
	struct cluster_sync *own = xzalloc(sizeof(*own));
	own->sync = (struct secret_sync){
		.ops = &ops,
		.cache_ms = CACHE_MS,
		.spread_ms = CACHE_MS + SECRET_GRACE_MS + SECRET_CACHE_MS,
		.gateways_must_recheck = true,
	};
	own->db = db;
	own->usage = usage;
	return &own->sync;
}
