#include "control/egress/secret_usage.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/log.h"
#include "base/task.h"

struct secret_usage {
	struct db *db;
	struct node *node;
	json_t *by_secret; /* {org, version, sandboxes: {ID: true}, checked: the last mark} */
	uint64_t generation;
	int64_t cached_until;
};

struct recall {
	struct node *node;
	json_t *sandboxes;
};

struct enforcement {
	struct node *node;
	const char *sandbox_id;
	struct task task;
};

struct secret_usage *secret_usage_new(struct db *db, struct node *node)
{
	struct secret_usage *usage = xzalloc(sizeof(*usage));
	usage->db = db;
	usage->node = node;
	usage->by_secret = json_object();
	return usage;
}

void secret_usage_note(struct secret_usage *usage, const struct stored_secret *secret,
		       const char *sandbox_id)
{
	json_t *entry = json_object_get(usage->by_secret, secret->id);
	if (!entry) {
		entry = json_pack("{ss sI s{}}", "org", secret->org_id, "version",
				  (json_int_t)secret->version, "sandboxes");
		json_object_set_new(usage->by_secret, secret->id, entry);
	}
	/* An older version, from a sandbox's cache, has to be verified even if a newer one was. */
	if (secret->version < json_get_int(entry, "version")) {
		json_object_set_new(entry, "version", json_integer(secret->version));
		json_object_del(entry, "checked");
	}
	json_object_set_new(json_object_get(entry, "sandboxes"), sandbox_id, json_true());
}

void secret_usage_note_cached(struct secret_usage *usage)
{
	usage->cached_until = deadline_in(SECRET_CACHE_MS + 1);
}

void secret_usage_list(const struct secret_usage *usage, struct strings *secret_ids)
{
	json_list_keys(usage->by_secret, secret_ids);
}

bool secret_usage_is_empty(const struct secret_usage *usage)
{
	return !json_object_size(usage->by_secret);
}

uint64_t secret_usage_generation(const struct secret_usage *usage)
{
	return usage->generation;
}

int64_t secret_usage_invalidate(struct secret_usage *usage)
{
	usage->generation++;
	return usage->cached_until - now_ms();
}

/* Enforcing fails only where there is no gateway, and so no open request. */
static void enforce(void *arg)
{
	const struct enforcement *enforcement = arg;
	struct node *node = enforcement->node;
	struct error err;
	if (node->ops->enforce(node, enforcement->sandbox_id, &err) < 0)
		log_warning("%s: recall a secret: %s", enforcement->sandbox_id, err.text);
}

/* Asks all gateways at once, so that one that hangs delays no other. Frees the recall. */
static void run_recall(void *arg)
{
	auto_free struct recall *recall = arg;
	json_auto_t *sandboxes = recall->sandboxes;
	scoped(strings) ids = { 0 };
	json_list_keys(sandboxes, &ids);
	auto_free struct enforcement *all = xzalloc((ids.count + 1) * sizeof(*all));
	for (size_t i = 0; i < ids.count; i++) {
		struct error err;
		all[i] = (struct enforcement){ recall->node, ids.items[i] };
		if (task_start(&all[i].task, enforce, &all[i], &err) < 0)
			enforce(&all[i]);
	}
	for (size_t i = 0; i < ids.count; i++)
		while (all[i].task.is_running)
			waitq_wait_regardless(&all[i].task.ended);
}

/* Forgets the secret's users. A gateway that goes on using it is noted again when it asks. */
static struct recall *take_recall(struct secret_usage *usage, const char *secret_id)
{
	json_t *entry = json_object_get(usage->by_secret, secret_id);
	struct recall *recall = xzalloc(sizeof(*recall));
	recall->node = usage->node;
	recall->sandboxes = json_incref(json_object_get(entry, "sandboxes"));
	json_object_del(usage->by_secret, secret_id);
	return recall;
}

void secret_usage_recall(struct secret_usage *usage, const char *secret_id)
{
	run_recall(take_recall(usage, secret_id));
}

void secret_usage_recall_soon(struct secret_usage *usage, const char *secret_id)
{
	struct recall *recall = take_recall(usage, secret_id);
	struct error err;
	if (fiber_spawn(run_recall, recall, &err) < 0)
		run_recall(recall);
}

int secret_usage_verify(struct secret_usage *usage, const char *secret_id, json_t *mark,
			struct error *err)
{
	json_auto_t *entry = json_incref(json_object_get(usage->by_secret, secret_id));
	if (!entry || json_equal(json_object_get(entry, "checked"), mark))
		return 0;
	scoped(stored_secret) secret = { 0 };
	int found = secret_find(usage->db, json_get_text(entry, "org"), secret_id, &secret, err);
	if (found < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	if (found == 0 && secret.version == json_get_int(entry, "version"))
		json_object_set(entry, "checked", mark);
	else
		secret_usage_recall_soon(usage, secret_id);
	return 0;
}

static void drop_absent_users(struct secret_usage *usage, const char *secret_id)
{
	json_auto_t *entry = json_incref(json_object_get(usage->by_secret, secret_id));
	json_t *sandboxes = json_object_get(entry, "sandboxes");
	scoped(strings) ids = { 0 };
	json_list_keys(sandboxes, &ids);
	for (size_t i = 0; i < ids.count; i++) {
		struct node_report report;
		struct error err;
		int inspected = usage->node->ops->inspect(usage->node, ids.items[i], &report, &err);
		if (inspected == 0 && report.state == NODE_ABSENT)
			json_object_del(sandboxes, ids.items[i]);
		fiber_share();
	}
	if (!json_object_size(sandboxes) && json_object_get(usage->by_secret, secret_id) == entry)
		json_object_del(usage->by_secret, secret_id);
}

void secret_usage_drop_absent(struct secret_usage *usage)
{
	scoped(strings) secret_ids = { 0 };
	secret_usage_list(usage, &secret_ids);
	for (size_t i = 0; i < secret_ids.count; i++)
		drop_absent_users(usage, secret_ids.items[i]);
}
