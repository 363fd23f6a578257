#include "control/sessions/steps/terminal_watch.h"

#include "base/alloc.h"
#include "base/log.h"
#include "control/sandboxes/recording/checkpoints.h"

#define LOOKED_AT_EVERY 500
#define REQUEST_LOOKED_AT_AFTER 50 /* so that a flood of requests is no flood of looks */
#define CHECKPOINTS_APART SECONDS(3)
/* A guest whose commands use less of one processor than this counts as waiting. */
#define BUSY_PERCENT 25
/* A reply may take minutes, during which an agent's spinner keeps an emulated guest busy. */
#define REQUEST_COUNTS_FOR CHECKPOINTS_APART

struct watch_entry {
	struct terminal_watches *owner;
	char sandbox_id[ID_SIZE];
	unsigned holds;
	struct guest_activity last;
	int64_t looked_at, requested_at, next_checkpoint_at;
	bool has_changed;
	UT_hash_handle hh;
};

struct terminal_watches {
	struct sandboxes *sandboxes;
	struct egress_contexts *egress;
	struct watch_entry *by_sandbox;
};

struct terminal_watches *terminal_watches_new(struct sandboxes *sandboxes,
					      struct egress_contexts *egress)
{
	struct terminal_watches *watches = xzalloc(sizeof(*watches));
	*watches = (struct terminal_watches){ sandboxes, egress };
	return watches;
}

static int take_checkpoint(struct watch_entry *entry, const char *cause, struct error *err)
{
	struct sandboxes *sandboxes = entry->owner->sandboxes;
	struct db *db = sandboxes->db;
	scoped(transaction) transaction = { 0 };
	scoped(sandbox) sandbox = { 0 };
	scoped(step) step = { 0 };
	if (transaction_begin(&transaction, db, LAZY, entry->sandbox_id, err) < 0)
		return -1;
	if (sandbox_find(db, entry->sandbox_id, &sandbox, err) < 0)
		return -1;
	if (checkpoint_queue_step(db, &sandbox, cause, NULL, &step, err) < 0)
		return -1;
	if (transaction_commit(&transaction, err) < 0)
		return -1;
	runners_kick(sandboxes->operations->runners, entry->sandbox_id);
	entry->has_changed = false;
	int result = checkpoints_await(sandboxes->checkpoints, &sandbox, err);
	entry->next_checkpoint_at = deadline_in(CHECKPOINTS_APART);
	return result;
}

static bool is_idle(const struct watch_entry *entry, const struct guest_activity *now)
{
	int64_t elapsed = now_ms() - entry->looked_at;
	uint64_t busy_ms = now->busy_ms - entry->last.busy_ms;
	return elapsed >= LOOKED_AT_EVERY / 2 && busy_ms < (uint64_t)elapsed * BUSY_PERCENT / 100;
}

static int look(struct watch_entry *entry, struct error *err)
{
	struct node *node = entry->owner->sandboxes->node;
	struct guest_activity now;
	if (node->ops->read_activity(node, entry->sandbox_id, &now, err) < 0)
		return -1;
	const char *cause = NULL;
	if (now_ms() - entry->requested_at < REQUEST_COUNTS_FOR)
		cause = CHECKPOINT_FOR_REPLY;
	else if (is_idle(entry, &now))
		cause = CHECKPOINT_FOR_INPUT;
	entry->has_changed |= now.has_changed_files;
	entry->last = now;
	entry->looked_at = now_ms();
	if (!entry->has_changed || !cause || now_ms() < entry->next_checkpoint_at)
		return 0;
	return take_checkpoint(entry, cause, err);
}

static void await_request(struct watch_entry *entry)
{
	fiber_sleep(REQUEST_LOOKED_AT_AFTER);
	owned(egress_context) context =
		egress_contexts_find(entry->owner->egress, entry->sandbox_id);
	if (!context) {
		fiber_sleep(LOOKED_AT_EVERY);
		return;
	}
	if (context->requested_at <= entry->requested_at)
		waitq_wait(&context->requested, deadline_in(LOOKED_AT_EVERY));
	entry->requested_at = context->requested_at;
}

static void watch(void *arg)
{
	auto_free struct watch_entry *entry = arg;
	while (entry->holds) {
		struct error err;
		if (look(entry, &err) < 0 && err.kind == ERR_INTERNAL)
			log_warning("%s: %s", entry->sandbox_id, err.text);
		await_request(entry);
	}
	HASH_DEL(entry->owner->by_sandbox, entry);
}

static struct watch_entry *find(struct terminal_watches *watches, const char *sandbox_id)
{
	struct watch_entry *entry;
	HASH_FIND_STR(watches->by_sandbox, sandbox_id, entry);
	return entry;
}

void terminal_watches_hold(struct terminal_watches *watches, const char *sandbox_id)
{
	struct watch_entry *entry = find(watches, sandbox_id);
	if (entry) {
		entry->holds++;
		return;
	}
	entry = xzalloc(sizeof(*entry));
	*entry = (struct watch_entry){ watches, .holds = 1, .looked_at = now_ms() };
	text_copy(entry->sandbox_id, sandbox_id);
	struct error err;
	if (fiber_spawn(watch, entry, &err) < 0) {
		log_error("%s: watch its terminal: %s", sandbox_id, err.text);
		free(entry);
		return;
	}
	HASH_ADD_STR(watches->by_sandbox, sandbox_id, entry);
}

void terminal_watches_release(struct terminal_watches *watches, const char *sandbox_id)
{
	struct watch_entry *entry = find(watches, sandbox_id);
	if (entry && entry->holds)
		entry->holds--;
}
