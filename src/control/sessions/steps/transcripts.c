#include "control/sessions/steps/transcripts.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/task.h"
#include "control/sandboxes/recording/checkpoints.h"
#include "control/sessions/steps/follower.h"
#include "control/sessions/steps/terminal_watch.h"

#define STORED_EVERY SECONDS(1)
#define GRACE_MARGIN SECONDS(2)

struct key {
	char sandbox_id[ID_SIZE], process_id[ID_SIZE];
};

struct entry {
	struct transcript transcript;
	struct transcripts *owner;
	struct key key;
	unsigned holds;
	bool is_listed; /* under its key; one that has been interrupted makes way for a successor */
	bool is_known;  /* the database has been asked for its step, or has just been given it */
	bool has_client, is_watched;
	struct semaphore opening;

	struct task follower;
	int64_t grace_ms;
	bool follows_again;

	UT_hash_handle hh;
	struct entry *prev, *next;
};

struct transcripts {
	struct sandboxes *sandboxes;
	struct egress_contexts *egress;
	struct terminal_watches *watches;
	struct entry *by_key, *all;
};

struct transcripts *transcripts_new(struct sandboxes *sandboxes, struct egress_contexts *egress)
{
	struct transcripts *transcripts = xzalloc(sizeof(*transcripts));
	*transcripts =
		(struct transcripts){ sandboxes, egress, terminal_watches_new(sandboxes, egress) };
	return transcripts;
}

static bool is_open(const struct entry *entry)
{
	return entry->transcript.step.number && !entry->transcript.has_ended;
}

static struct entry *hold_entry(struct transcripts *transcripts, const struct session *session)
{
	struct key key = { 0 };
	text_copy(key.sandbox_id, session->sandbox_id);
	text_copy(key.process_id, session->id);
	struct entry *entry;
	HASH_FIND(hh, transcripts->by_key, &key, sizeof(key), entry);
	if (!entry) {
		entry = xzalloc(sizeof(*entry));
		*entry = (struct entry){ { transcripts->sandboxes }, transcripts, key };
		entry->is_listed = true;
		HASH_ADD(hh, transcripts->by_key, key, sizeof(key), entry);
		DL_APPEND(transcripts->all, entry);
	}
	entry->holds++;
	return entry;
}

static void unlist(struct entry *entry)
{
	if (entry->is_listed)
		HASH_DEL(entry->owner->by_key, entry);
	entry->is_listed = false;
}

/* A sandbox's egress counts towards its newest open step, or else towards the last that it had. */
static void note_current_step(struct transcripts *transcripts, const char *sandbox_id)
{
	int64_t newest = 0;
	for (const struct entry *each = transcripts->all; each; each = each->next)
		if (is_open(each) && text_equal(each->key.sandbox_id, sandbox_id))
			newest = greater(newest, each->transcript.step.number);
	owned(egress_context) context = egress_contexts_find(transcripts->egress, sandbox_id);
	if (context && newest)
		context->who.step = newest;
}

static void set_watched(struct entry *entry, bool is_watched)
{
	if (is_watched && !entry->is_watched)
		terminal_watches_hold(entry->owner->watches, entry->key.sandbox_id);
	if (!is_watched && entry->is_watched)
		terminal_watches_release(entry->owner->watches, entry->key.sandbox_id);
	entry->is_watched = is_watched;
}

/* Call this after a step has been opened or has ended. */
static void note_change(struct entry *entry)
{
	const struct transcript *transcript = &entry->transcript;
	set_watched(entry, is_open(entry) && transcript->step.kind == STEP_TERMINAL &&
				   input_log_is_on(&transcript->inputs));
	note_current_step(entry->owner, entry->key.sandbox_id);
}

static void drop_if_unused(struct entry *entry)
{
	if (entry->holds || entry->follower.is_running || entry->transcript.is_dirty)
		return;
	set_watched(entry, false);
	unlist(entry);
	DL_DELETE(entry->owner->all, entry);
	transcript_clear(&entry->transcript);
	free(entry);
}

static int forget_variables(void *context, struct error *err)
{
	const struct entry *entry = context;
	return session_forget_env(entry->owner->sandboxes->db, entry->key.sandbox_id,
				  entry->key.process_id, err);
}

static void store(struct entry *entry)
{
	struct transcript *transcript = &entry->transcript;
	/* After an interrupt, a rollback may have brought the session back. */
	bool is_over = transcript->has_ended && entry->is_listed;
	const struct companion companion = { forget_variables, entry };
	struct error err;
	if (transcript_store(transcript, is_over ? &companion : NULL, &err) == 0)
		return;
	if (err.kind == ERR_UNAVAILABLE || err.kind == ERR_CAPACITY)
		return; /* it is tried again */
	log_warning("%s: store its history: %s", entry->key.sandbox_id, err.text);
	excerpt_parts_clear(&transcript->unwritten);
	transcript->is_dirty = false;
}

static void follow(void *arg)
{
	struct entry *entry = arg;
	do {
		entry->follows_again = false;
		follower_run(&entry->transcript, entry->grace_ms);
	} while (entry->follows_again && is_open(entry) && !fiber_interrupted());
	note_change(entry);
	if (entry->transcript.is_dirty && !fiber_interrupted())
		store(entry);
}

static void start_follower(struct entry *entry, int64_t grace_ms)
{
	if (!is_open(entry) || entry->has_client)
		return;
	entry->grace_ms = grace_ms + GRACE_MARGIN;
	entry->follows_again = true;
	if (entry->follower.is_running)
		return;
	entry->follower = (struct task){ 0 };
	struct error err;
	if (task_start(&entry->follower, follow, entry, &err) < 0)
		log_error("%s: follow its output: %s", entry->key.process_id, err.text);
}

void transcript_hold_clear(struct transcript_hold *hold)
{
	if (!hold->transcript)
		return;
	struct entry *entry = container_of(take(hold->transcript), struct entry, transcript);
	if (hold->is_clients) {
		entry->has_client = false;
		note_change(entry);
		start_follower(entry, AGENT_DETACH_GRACE);
	}
	entry->holds--;
	drop_if_unused(entry);
}

static int take_up_open_step(struct entry *entry, const struct session *session, struct error *err)
{
	struct db *db = entry->owner->sandboxes->db;
	scoped(step) step = { 0 };
	scoped(sandbox) sandbox = { 0 };
	if (step_find_open(db, session->sandbox_id, session->id, &step, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	if (sandbox_find(db, session->sandbox_id, &sandbox, err) < 0)
		return -1;
	transcript_take_up(&entry->transcript, &sandbox, session, &step);
	note_change(entry);
	return 0;
}

int transcripts_hold(struct transcripts *transcripts, const struct session *session,
		     struct transcript_hold *hold, struct error *err)
{
	struct entry *entry = hold_entry(transcripts, session);
	*hold = (struct transcript_hold){ &entry->transcript };
	HOLD_SEMAPHORE(&entry->opening);
	bool may_have_step = session->state == SESSION_ATTACHING || session->state == SESSION_OPEN;
	if (entry->is_known || !may_have_step)
		return 0;
	if (take_up_open_step(entry, session, err) < 0)
		return -1;
	entry->is_known = true;
	return 0;
}

int transcripts_hold_for_client(struct transcripts *transcripts, const struct session *session,
				struct transcript_hold *hold, struct error *err)
{
	if (transcripts_hold(transcripts, session, hold, err) < 0)
		return -1;
	struct entry *entry = container_of(hold->transcript, struct entry, transcript);
	hold->is_clients = entry->has_client = true;
	task_clear(&entry->follower);
	return 0;
}

static int await_checkpoints(struct checkpoints *checkpoints, const struct sandbox *sandbox,
			     struct error *err)
{
	if (checkpoints_catch_up(checkpoints, sandbox, err) < 0)
		return -1;
	return checkpoints_await(checkpoints, sandbox, err);
}

int transcripts_admit_input(struct transcript_hold *hold, const struct process_input *input,
			    struct error *err)
{
	struct transcript *transcript = hold->transcript;
	if (!input_log_is_on(&transcript->inputs))
		return 0;
	struct sandboxes *sandboxes = transcript->sandboxes;
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(sandboxes->db, transcript->step.sandbox_id, &sandbox, err) < 0)
		return -1;
	if (await_checkpoints(sandboxes->checkpoints, &sandbox, err) < 0)
		return -1;
	transcript_note_input(transcript, input);
	return 0;
}

int transcripts_begin(struct transcript_hold *hold, const struct sandbox *sandbox,
		      const struct session *session, const struct process_spec *spec,
		      const struct companion *companion, struct error *err)
{
	struct entry *entry = container_of(hold->transcript, struct entry, transcript);
	if (await_checkpoints(entry->owner->sandboxes->checkpoints, sandbox, err) < 0)
		return -1;
	HOLD_SEMAPHORE(&entry->opening);
	if (transcript_begin(&entry->transcript, sandbox, session, spec, companion, err) < 0)
		return -1;
	entry->is_known = true;
	note_change(entry);
	return 0;
}

static int begin_if_resumed(struct entry *entry, const struct sandbox *sandbox,
			    const struct session *session, struct error *err)
{
	HOLD_SEMAPHORE(&entry->opening);
	if (entry->transcript.step.number || !entry->is_listed || session->state != SESSION_OPEN)
		return 0;
	return transcript_begin_resumed(&entry->transcript, sandbox, session, err);
}

static int review_process(struct transcripts *transcripts, const struct sandbox *sandbox,
			  const char *process_id, bool is_running, struct error *err)
{
	scoped(session) session = { 0 };
	if (session_find(transcripts->sandboxes->db, sandbox->id, process_id, &session, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	scoped(transcript_hold) hold = { 0 };
	if (transcripts_hold(transcripts, &session, &hold, err) < 0)
		return -1;
	struct entry *entry = container_of(hold.transcript, struct entry, transcript);
	if (is_running && begin_if_resumed(entry, sandbox, &session, err) < 0)
		return -1;
	note_change(entry);
	start_follower(entry, AGENT_RECONNECT_GRACE);
	return 0;
}

static int review_open_steps(struct transcripts *transcripts, const struct sandbox *sandbox,
			     struct error *err)
{
	scoped(records) open = { 0 };
	if (step_list_open(transcripts->sandboxes->db, sandbox->id, &open, err) < 0)
		return -1;
	const struct step *steps = open.items;
	for (size_t i = 0; i < open.count; i++)
		if (step_has_process(&steps[i]) &&
		    review_process(transcripts, sandbox, steps[i].process_id, false, err) < 0)
			return -1;
	return 0;
}

static int review(struct transcripts *transcripts, const char *sandbox_id, struct error *err)
{
	struct db *db = transcripts->sandboxes->db;
	struct node *node = transcripts->sandboxes->node;
	int64_t sessions;
	if (session_count_open(db, sandbox_id, &sessions, err) < 0)
		return -1;
	if (!sessions)
		return 0;
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(db, sandbox_id, &sandbox, err) < 0)
		return -1;
	if (sandbox.kind != SANDBOX_OF_USER || sandbox.state != SANDBOX_RUNNING)
		return 0;
	if (review_open_steps(transcripts, &sandbox, err) < 0)
		return -1;
	scoped(process_list) known = { 0 };
	if (node->ops->processes(node, (struct process_ref){ sandbox_id }, &known, err) < 0)
		return -1;
	for (size_t i = 0; i < known.count; i++)
		if (known.items[i].outcome == OUTCOME_RUNNING &&
		    review_process(transcripts, &sandbox, known.items[i].id, true, err) < 0)
			return -1;
	return 0;
}

struct review {
	struct transcripts *transcripts;
	struct id sandbox;
};

static void run_review(void *arg)
{
	auto_free struct review *job = arg;
	struct error err;
	if (review(job->transcripts, job->sandbox.text, &err) < 0 && err.kind == ERR_INTERNAL)
		log_warning("%s: look for its processes: %s", job->sandbox.text, err.text);
}

void transcripts_review(struct transcripts *transcripts, const char *sandbox_id)
{
	struct review *job = xzalloc(sizeof(*job));
	job->transcripts = transcripts;
	text_copy(job->sandbox.text, sandbox_id);
	if (fiber_spawn(run_review, job, &(struct error){ 0 }) < 0)
		run_review(job);
}

/* Calls `visit` for each entry, which is held meanwhile. So `visit` may wait. */
static void visit_all(struct transcripts *transcripts,
		      void (*visit)(struct entry *, const void *context), const void *context)
{
	struct entry *entry = transcripts->all;
	while (entry) {
		// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a freed entry has left the list
		entry->holds++;
		visit(entry, context);
		struct entry *visited = entry;
		entry = entry->next;
		visited->holds--;
		drop_if_unused(visited);
	}
}

static void interrupt_if_of(struct entry *entry, const void *sandbox_id)
{
	if (!entry->is_listed || !text_equal(entry->key.sandbox_id, sandbox_id))
		return;
	unlist(entry);
	task_cancel(&entry->follower);
	/* The recording is the checkpoint's by now, in which the process may run on. */
	entry->transcript.inputs.limit = 0;
	transcript_end(&entry->transcript, STEP_INTERRUPTED, NULL);
	set_watched(entry, false);
}

void transcripts_interrupt(struct transcripts *transcripts, const char *sandbox_id)
{
	visit_all(transcripts, interrupt_if_of, sandbox_id);
}

static void store_if_dirty(struct entry *entry, const void *unused)
{
	if (entry->transcript.is_dirty)
		store(entry);
}

void transcripts_store_all(struct transcripts *transcripts)
{
	visit_all(transcripts, store_if_dirty, NULL);
}

static void store_forever(void *transcripts)
{
	while (fiber_sleep(STORED_EVERY))
		transcripts_store_all(transcripts);
}

static int interrupt_others(struct db *db, const char *sandbox_id, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, sandbox_id, err) < 0)
		return -1;
	if (step_interrupt_others(db, sandbox_id, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int transcripts_start(struct transcripts *transcripts, struct error *err)
{
	struct sandboxes *sandboxes = transcripts->sandboxes;
	scoped(strings) ids = { 0 };
	if (step_list_sandboxes_with_open(sandboxes->db, sandboxes->handoff->node_id, &ids, err) <
	    0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		struct error failure; /* a full disk must not keep the server from starting */
		if (interrupt_others(sandboxes->db, ids.items[i], &failure) < 0)
			log_warning("%s: %s", ids.items[i], failure.text);
		transcripts_review(transcripts, ids.items[i]);
	}
	return fiber_spawn(store_forever, transcripts, err);
}
