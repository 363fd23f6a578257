#include "control/sandboxes/build_sandbox.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"
#include "control/sandboxes/create.h"
#include "control/sandboxes/queue.h"
#include "control/sandboxes/recording/checkpoints.h"
#include "control/sandboxes/snapshots.h"
#include "control/volumes/mounts.h"

#define SUBJECT "the build's sandbox" /* in errors */
#define READ_WAIT SECONDS(5)
#define DELETE_TIMEOUT MINUTES(5)

static int store_secrets(const struct build_sandbox *sandbox, struct error *err)
{
	const struct build_sandbox_spec *spec = sandbox->spec;
	const char *name;
	json_t *given;
	json_object_foreach(spec->secrets, name, given) {
		struct secret_request request = {
			.value = json_get_text(given, "value"),
			.hosts = json_object_get(given, "hosts"),
			.name = name,
			.sandbox_id = sandbox->id,
		};
		scoped(stored_secret) secret = { 0 };
		if (secrets_create(spec->all->secrets, &spec->caller, &(struct idempotency){ 0 },
				   &request, &secret, err) < 0)
			return error_wrap(err, "the secret %s", name);
	}
	return 0;
}

/* A bare image is a variant under its own digest. */
static int ensure_variant(struct db *db, const struct digest *image, struct error *err)
{
	scoped(variant) variant = { *image, *image, json_object(), .created_at = wall_ms() };
	if (db_lock(db, image_lock_name(image->hex).text, LOCK_SHARED, err) < 0)
		return -1;
	if (variant_find(db, image->hex, &variant, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	return variant_put(db, &variant, err);
}

static void draft_record(const struct build_sandbox_spec *spec, const struct digest *image,
			 struct sandbox *record)
{
	const char *label = spec->is_shared ? "shared build" : "build";
	*record = (struct sandbox){
		.kind = SANDBOX_OF_BUILD,
		.is_admin_only = spec->is_shared,
		.scope = spec->caller.scope,
		.template = xstrdup(spec->label ?: label), /* only for show */
		.template_digest = *image,
		.resolved = spec->size,
		.env = json_object(),
		.metadata = json_object(),
		.network_policy = json_incref(spec->network_policy),
		.idle_policy = json_object(),
		.snapshot_schedule = json_object(),
		.created_at = wall_ms(),
		.updated_at = wall_ms(),
	};
	text_copy(record->id, id_new("sbx_").text);
	text_copy(record->org_id, spec->caller.org_id);
	text_copy(record->key_id, spec->caller.key_id);
	text_copy(record->parent_id, spec->build_id);
}

int build_sandbox_check_mounts(const struct build_sandbox_spec *spec, struct error *err)
{
	struct sandboxes *sandboxes = spec->all->sandboxes;
	scoped(sandbox) record = { 0 };
	draft_record(spec, &(struct digest){ 0 }, &record);
	return mounts_add(sandboxes->db, &record, spec->volume_mounts, sandboxes->handoff->node_id,
			  err);
}

int build_sandbox_open(struct build_sandbox *sandbox, const struct build_sandbox_spec *spec,
		       const struct cache_entry *from, struct error *err)
{
	struct sandboxes *sandboxes = spec->all->sandboxes;
	scoped(submission) submission = { sandboxes->operations };
	struct sandbox *record = &submission.sandbox;
	draft_record(spec, &from->image, record);
	record->ignores_quota = sandbox->ignores_quota;
	if (transaction_begin(&submission.transaction, sandboxes->db, DURABLE, record->id, err) <
		    0 ||
	    check_key_not_revoked(sandboxes->db, record->key_id, err) < 0 ||
	    ensure_variant(sandboxes->db, &from->image, err) < 0)
		return -1;
	if (from->snapshot_id[0] && check_not_thinned(sandboxes->db, from->snapshot_id, err) < 0)
		return -1;
	if (mounts_add(sandboxes->db, record, spec->volume_mounts, sandboxes->handoff->node_id,
		       err) < 0)
		return -1;

	/* From here on it must be deleted, since a commit that fails may have taken effect. */
	sandbox->spec = spec;
	text_copy(sandbox->id, record->id);
	struct operation create;
	if (sandboxes_queue_create(sandboxes, record, from->snapshot_id, &create, err) < 0 ||
	    submission_commit(&submission, &create, err) < 0) {
		transaction_clear(&submission.transaction);
		sandboxes_abandon_create(sandboxes, record->id);
		return -1;
	}
	if (operations_await_success(sandboxes->operations, &create, NEVER, SUBJECT, err) < 0)
		return -1;
	return store_secrets(sandbox, err);
}

static int queue_delete(const struct build_sandboxes *all, const char *sandbox_id,
			struct operation *operation, struct error *err)
{
	return operations_queue_automatic(all->sandboxes->operations, sandbox_id, VERB_DELETE,
					  REASON_NONE, operation, err);
}

static int delete_and_wait(const struct build_sandbox *sandbox, struct error *err)
{
	struct operation operation;
	while (queue_delete(sandbox->spec->all, sandbox->id, &operation, err) < 0)
		if (!db_wait_to_retry(err))
			return -1;
	return operations_await_success(sandbox->spec->all->sandboxes->operations, &operation,
					deadline_in(DELETE_TIMEOUT), SUBJECT, err);
}

void build_sandbox_clear(struct build_sandbox *sandbox)
{
	if (!sandbox->spec)
		return;
	bool was_interrupted = fiber_interrupted();
	fiber_clear_interrupt();
	struct error err;
	if (delete_and_wait(sandbox, &err) < 0 && err.kind != ERR_NOT_FOUND)
		log_warning("%s: %s", sandbox->id, err.text);
	if (was_interrupted)
		fiber_interrupt(fiber_self());
	*sandbox = (struct build_sandbox){ 0 };
}

int build_sandboxes_delete_old(const struct build_sandboxes *all, struct error *err)
{
	scoped(strings) ids = { 0 };
	if (build_list_sandboxes(all->sandboxes->db, all->sandboxes->handoff->node_id, &ids, err) <
	    0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		struct operation operation;
		if (queue_delete(all, ids.items[i], &operation, err) < 0 &&
		    err->kind != ERR_NOT_FOUND)
			return -1;
	}
	return 0;
}

/* The entry is pinned in the snapshot's own transaction, or the snapshot would be collected as soon
 * as it is taken. */
static int queue_snapshot(const struct build_sandbox_spec *spec, const char *sandbox_id,
			  bool with_memory, struct cache_entry *entry, struct operation *operation,
			  struct error *err)
{
	struct db *db = spec->all->sandboxes->db;
	scoped(submission) submission = { spec->all->sandboxes->operations };
	scoped(variant) variant = { 0 };
	if (submission_open(&submission, &spec->caller, &(struct idempotency){ 0 }, sandbox_id,
			    json_null(), operation, err) == REQUEST_FAILED ||
	    variant_find(db, submission.sandbox.template_digest.hex, &variant, err) < 0)
		return -1;
	const struct snapshot_request request = { .tier = TIER_BUILD, .with_memory = with_memory };
	*operation = submission_operation(&submission, VERB_SNAPSHOT);
	if (snapshot_queue(db, &submission.sandbox, &request, operation, NULL, err) < 0)
		return -1;

	entry->image = variant.image;
	text_copy(entry->snapshot_id, operation->snapshot_id);
	if (images_pin(db, entry, err) < 0)
		return -1;
	return submission_commit(&submission, operation, err);
}

int build_sandbox_snapshot(const struct build_sandbox_spec *spec, const char *sandbox_id,
			   bool with_memory, struct cache_entry *entry, struct error *err)
{
	struct operation operation = { 0 };
	if (queue_snapshot(spec, sandbox_id, with_memory, entry, &operation, err) < 0 ||
	    operations_await_success(spec->all->sandboxes->operations, &operation, NEVER, SUBJECT,
				     err) < 0)
		return -1;
	return images_remember(spec->all->images, entry, err);
}

static struct node *node_of(const struct build_sandbox *sandbox)
{
	return sandbox->spec->all->sandboxes->node;
}

static struct process_ref ref_of(const struct build_sandbox *sandbox,
				 const struct build_process *process)
{
	return (struct process_ref){ sandbox->id, process->id.text };
}

int build_sandbox_spawn(struct build_sandbox *sandbox, struct process_spec *command,
			struct build_process *process, struct error *err)
{
	*process = (struct build_process){ id_new("proc_") };
	if (egress_contexts_add_placeholders(sandbox->spec->all->egress, sandbox->id, &command->env,
					     err) < 0)
		return -1;
	command->shared_env_count = command->env.count;
	struct node *node = node_of(sandbox);
	uint32_t pid;
	return node->ops->spawn(node, ref_of(sandbox, process), command, &pid, err);
}

/* Decides whether to read again after a read has failed with `err`. */
static int check_worth_waiting(const struct build_sandbox *sandbox, struct error *err)
{
	if (err->kind != ERR_TIMEOUT && err->kind != ERR_UNAVAILABLE)
		return -1;
	if (!fiber_sleep(err->kind == ERR_TIMEOUT ? 1 : 100))
		return -1;
	scoped(sandbox) record = { 0 };
	if (sandbox_find(sandbox->spec->all->sandboxes->db, sandbox->id, &record, err) < 0)
		return err->kind == ERR_UNAVAILABLE ? 0 : -1;
	if (record.state != SANDBOX_RUNNING)
		return refuse_not_running(&record, err);
	return 0;
}

int build_sandbox_follow(struct build_sandbox *sandbox, struct build_process *process,
			 int64_t deadline, const struct byte_sink *output, struct error *err)
{
	struct node *node = node_of(sandbox);
	while (!process->has_ended && now_ms() < deadline) {
		scoped(process_output) batch = { 0 };
		if (node->ops->read(node, ref_of(sandbox, process), process->chunks_read,
				    lesser(deadline, deadline_in(READ_WAIT)), &batch, err) < 0) {
			if (check_worth_waiting(sandbox, err) < 0)
				return -1;
			continue;
		}
		for (size_t i = 0; i < batch.count; i++)
			if (output->put(output->context, batch.chunks[i].data, err) < 0)
				return -1;
		process->chunks_read = batch.first - 1 + batch.count;
		process->has_ended = batch.ended;
		process->status =
			batch.status.code + (batch.status.outcome == OUTCOME_EXITED ? 0 : 128);
		process->oom_killed = batch.status.oom_killed;
	}
	return 0;
}

void build_sandbox_detach(struct build_sandbox *sandbox, const struct build_process *process)
{
	struct node *node = node_of(sandbox);
	node->ops->detach(node, ref_of(sandbox, process));
}

void build_sandbox_kill(struct build_sandbox *sandbox, const struct build_process *process)
{
	struct node *node = node_of(sandbox);
	node->ops->signal(node, ref_of(sandbox, process), SIGKILL, true, &(struct error){ 0 });
	build_sandbox_detach(sandbox, process);
}
