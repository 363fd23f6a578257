#include "control/borrowers.h"

#include "base/log.h"
#include "base/task.h"
#include "control/private.h"
#include "control/tenants.h"

#define LAST_CHANGE "secrets_changed" /* a setting */

struct borrowers {
	/* By secret: {org, version, sandboxes: {ID: true}, checked: LAST_CHANGE at the last look}
	 */
	json_t *loans;
	bool is_watching;
	int64_t looked_at;
};

struct notice {
	struct control *control;
	const char *sandbox_id;
	struct task task;
};

struct recall {
	struct control *control;
	json_t *sandboxes;
};

static void list_keys(json_t *object, struct strings *keys)
{
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		strings_add(keys, "%s", json_object_iter_key(at));
}

/* It fails only where there is no gateway, and so no open request. */
static void serve_notice(void *arg)
{
	const struct notice *notice = arg;
	struct node *node = notice->control->node;
	struct error err;
	if (node->ops->enforce(node, notice->sandbox_id, &err) < 0)
		log_warning("%s: recall a secret: %s", notice->sandbox_id, err.text);
}

/* All at once, so that a gateway that hangs delays no other. Frees its argument. */
static void notify_all(void *arg)
{
	auto_free struct recall *recall = arg;
	json_auto_t *sandboxes = recall->sandboxes;
	scoped(strings) ids = { 0 };
	list_keys(sandboxes, &ids);
	auto_free struct notice *notices = xzalloc((ids.count + 1) * sizeof(*notices));
	for (size_t i = 0; i < ids.count; i++) {
		struct error err;
		notices[i] = (struct notice){ recall->control, ids.items[i] };
		if (task_start(&notices[i].task, serve_notice, &notices[i], &err) < 0)
			serve_notice(&notices[i]);
	}
	for (size_t i = 0; i < ids.count; i++)
		while (notices[i].task.is_running)
			waitq_wait_regardless(&notices[i].task.ended);
}

/* A gateway that goes on using the secret is noted again when it asks. */
static struct recall *take_recall(struct control *control, const char *secret_id)
{
	json_t *loans = control->borrowers->loans;
	struct recall *recall = xzalloc(sizeof(*recall));
	recall->control = control;
	recall->sandboxes =
		json_incref(json_object_get(json_object_get(loans, secret_id), "sandboxes"));
	json_object_del(loans, secret_id);
	return recall;
}

void borrowers_recall(struct control *control, const char *secret_id)
{
	if (control->borrowers)
		notify_all(take_recall(control, secret_id));
}

static void recall_soon(struct control *control, const char *secret_id)
{
	struct recall *recall = take_recall(control, secret_id);
	struct error err;
	if (fiber_spawn(notify_all, recall, &err) < 0)
		notify_all(recall);
}

int borrowers_announce_change(struct db *db, struct error *err)
{
	json_auto_t *mark = json_pack("{ss}", "id", id_new("").text);
	return setting_put(db, LAST_CHANGE, mark, err);
}

static int check_loan(struct control *control, const char *secret_id, json_t *last_change,
		      struct error *err)
{
	json_auto_t *loan = json_incref(json_object_get(control->borrowers->loans, secret_id));
	if (!loan || json_equal(json_object_get(loan, "checked"), last_change))
		return 0;
	scoped(stored_secret) secret = { 0 };
	int found = secret_find(control->db, json_get_text(loan, "org"), secret_id, &secret, err);
	if (found < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	if (found == 0 && secret.version == json_get_int(loan, "version"))
		json_object_set(loan, "checked", last_change);
	else
		recall_soon(control, secret_id);
	return 0;
}

static int check_loans(struct control *control, const struct strings *secret_ids, struct error *err)
{
	json_auto_t *last_change = setting_get(control->db, LAST_CHANGE, err);
	if (!last_change)
		return -1;
	for (size_t i = 0; i < secret_ids->count; i++)
		if (check_loan(control, secret_ids->items[i], last_change, err) < 0)
			return -1;
	return 0;
}

bool borrowers_out_of_touch(const struct control *control)
{
	const struct borrowers *borrowers = control->borrowers;
	return borrowers && borrowers->is_watching &&
	       now_ms() - borrowers->looked_at > GATEWAY_UNCHECKED_MAX_MS;
}

static void watch_for_changes(void *arg)
{
	struct control *control = arg;
	struct borrowers *borrowers = control->borrowers;
	while (fiber_sleep(SECRET_KEPT_MS)) {
		scoped(strings) secret_ids = { 0 };
		struct error err;
		list_keys(borrowers->loans, &secret_ids);
		if (check_loans(control, &secret_ids, &err) == 0)
			borrowers->looked_at = now_ms();
		for (size_t i = 0; i < secret_ids.count && borrowers_out_of_touch(control); i++)
			recall_soon(control, secret_ids.items[i]);
		if (!json_object_size(borrowers->loans) && !borrowers_out_of_touch(control))
			break;
	}
	borrowers->is_watching = false;
}

static void start_watching(struct control *control)
{
	struct error err;
	control->borrowers->looked_at = now_ms();
	control->borrowers->is_watching = fiber_spawn(watch_for_changes, control, &err) == 0;
	if (!control->borrowers->is_watching)
		log_warning("watch for revoked secrets: %s", err.text);
}

void borrowers_note(struct control *control, const struct stored_secret *secret,
		    const char *sandbox_id)
{
	if (!control->borrowers) {
		control->borrowers = xzalloc(sizeof(*control->borrowers));
		control->borrowers->loans = json_object();
	}
	json_t *loan = json_object_get(control->borrowers->loans, secret->id);
	if (!loan) {
		loan = json_pack("{ss sI s{}}", "org", secret->org_id, "version",
				 (json_int_t)secret->version, "sandboxes");
		json_object_set_new(control->borrowers->loans, secret->id, loan);
	}
	/* An older version, from a sandbox's cache, has to be looked at even if a newer one was. */
	if (secret->version < json_get_int(loan, "version")) {
		json_object_set_new(loan, "version", json_integer(secret->version));
		json_object_del(loan, "checked");
	}
	json_object_set_new(json_object_get(loan, "sandboxes"), sandbox_id, json_true());
	if (control->cluster && !control->borrowers->is_watching)
		start_watching(control);
}

static void drop_absent(struct control *control, const char *secret_id)
{
	json_t *loans = control->borrowers->loans;
	json_auto_t *loan = json_incref(json_object_get(loans, secret_id));
	json_t *sandboxes = json_object_get(loan, "sandboxes");
	scoped(strings) ids = { 0 };
	list_keys(sandboxes, &ids);
	for (size_t i = 0; i < ids.count; i++) {
		struct node_report report;
		struct error err;
		int inspected =
			control->node->ops->inspect(control->node, ids.items[i], &report, &err);
		if (inspected == 0 && report.state == NODE_ABSENT)
			json_object_del(sandboxes, ids.items[i]);
		fiber_share();
	}
	if (!json_object_size(sandboxes) && json_object_get(loans, secret_id) == loan)
		json_object_del(loans, secret_id);
}

void borrowers_tidy(struct control *control)
{
	scoped(strings) secret_ids = { 0 };
	if (control->borrowers)
		list_keys(control->borrowers->loans, &secret_ids);
	for (size_t i = 0; i < secret_ids.count; i++)
		drop_absent(control, secret_ids.items[i]);
}
