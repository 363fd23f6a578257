#include "build/builds.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/task.h"
#include "build/flatten.h"
#include "build/import.h"
#include "build/init.h"
#include "build/job.h"
#include "build/job_log.h"
#include "build/refusals.h"
#include "build/services.h"
#include "build/sources/registry.h"
#include "build/stages.h"
#include "build/syntax/dockerfile.h"
#include "build/syntax/recipe.h"

#define DRAFTS_PER_KEY 64
#define DRAFT_KEPT HOURS(1)
#define CONTEXT_TIMEOUT MINUTES(5) /* until it begins to come */
#define BUILD_TIMEOUT HOURS(4)

struct builds {
	struct build_parts parts;
	struct build_job *jobs;
	struct build_queue queue;
};

struct builds *builds_new(const struct build_parts *parts)
{
	struct builds *builds = xzalloc(sizeof(*builds));
	builds->parts = *parts;
	return builds;
}

/* A build that has ended stays so: the cluster may have failed it, or a commit that seemed to fail
 * was made. */
static int check_unfinished(struct db *db, const char *id, struct error *err)
{
	scoped(build_record) stored = { 0 };
	if (build_find(db, id, &stored, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	if (stored.completed_at)
		return error_set(err, ERR_CONFLICT, "the build has ended already");
	return 0;
}

static int put_record(struct db *db, const struct build_record *record, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, record->id, err) < 0 ||
	    check_unfinished(db, record->id, err) < 0 || build_put(db, record, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int builds_recover(struct builds *builds, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct db *db = builds->parts.db;
	if (transaction_begin(&transaction, db, LAZY,
			      lock_name("builds", builds->parts.node_id).text, err) < 0 ||
	    build_fail_unfinished(db, builds->parts.node_id, "the server was stopped", err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return -1;
	collector_request(builds->parts.collector);
	return build_sandboxes_delete_old(builds->parts.build_sandboxes, err);
}

static void job_free(struct build_job *job)
{
	if (!job)
		return;
	build_record_clear(&job->record);
	json_decref(job->request.holder);
	json_decref(job->sandbox_spec.network_policy);
	plan_clear(&job->plan);
	bundle_free(job->context);
	strings_clear(&job->sandbox_ids);
	buffer_clear(&job->log);
	free(job);
}
DEFINE_OWNED(build_job, job_free);

/* No fiber may still be waiting on a job when that is freed. */
static void unlist(struct build_job *job)
{
	DL_DELETE(job->owner->jobs, job);
	waitq_wake(&job->changed);
	build_queue_remove(job->queue, &job->place);
}

/* Returns false if the job is ending already. */
static bool end_early(struct build_job *job, const char *why)
{
	if (job->is_finishing || job->why_ended[0])
		return false;
	text_copy(job->why_ended, why);
	if (job->fiber)
		fiber_interrupt(job->fiber);
	return true;
}

static void enforce_timeout(void *job)
{
	if (fiber_sleep(BUILD_TIMEOUT))
		end_early(job, "the build took over 4 hours");
}

static int await_context(struct build_job *job, struct error *err)
{
	int64_t deadline = deadline_in(CONTEXT_TIMEOUT);
	while (job->request.has_context && !job->context)
		if (!waitq_wait(&job->changed, job->is_receiving ? NEVER : deadline))
			return error_set(err, ERR_TIMEOUT,
					 "its context was not sent within 5 minutes");
	return 0;
}

static int make_image(struct build_job *job, struct image_state *state, struct error *err)
{
	const struct build_request *request = &job->request;
	if (job->plan.count)
		return stages_build(job, state, err);
	if (request->sandbox_id)
		return flatten_sandbox(job, state, err);
	return import_image(job, request->image, request->is_archive, state, err);
}

static int make_variant(struct build_job *job, struct variant *variant, struct error *err)
{
	const struct build_request *request = &job->request;
	scoped(image_state) state = { 0 };
	if (make_image(job, &state, err) < 0)
		return -1;
	if (init_settle(job, &state, err) < 0)
		return -1;
	if (images_publish(job->parts->images, &state.files.image, err) < 0)
		return -1;
	variant->image = state.files.image;
	variant->config = json_incref(state.config);
	variant->size = resources_over(&request->size, &(struct resources){ 0 });
	return services_start(job, variant, err);
}

static int work(struct build_job *job, struct variant *variant, struct error *err)
{
	scoped(task) timer = { 0 }, saver = { 0 };
	if (task_start(&timer, enforce_timeout, job, err) < 0 ||
	    task_start(&saver, job_log_keep_saving, job, err) < 0 || await_context(job, err) < 0)
		return -1;
	if (!build_queue_ask_for_turn(job->queue, &job->place))
		job_log_line(job, "waiting for earlier builds");
	if (!build_queue_await_turn(job->queue, &job->place) || job->why_ended[0])
		return -1;
	job->record.state = BUILD_RUNNING;
	if (put_record(job->parts->db, &job->record, err) < 0 || job->why_ended[0])
		return -1;
	return make_variant(job, variant, err);
}

static int publish(struct build_job *job, struct variant *variant, struct build_record *record,
		   struct error *err)
{
	struct builds *builds = job->owner;
	scoped(transaction) transaction = { 0 };
	struct template_key key = { &job->sandbox_spec.caller, job->request.is_shared,
				    record->template };
	if (transaction_begin(&transaction, builds->parts.db, DURABLE, record->id, err) < 0 ||
	    check_unfinished(builds->parts.db, record->id, err) < 0 ||
	    templates_publish(builds->parts.templates, &key, job->request.description, variant,
			      job->request.tags, err) < 0)
		return -1;
	record->state = BUILD_SUCCEEDED;
	record->digest = variant->digest;
	if (build_put(builds->parts.db, record, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static void run(void *arg)
{
	owned(build_job) job = arg;
	scoped(variant) variant = { 0 };
	struct error err = { 0 };
	job->fiber = fiber_self();
	bool is_made = !job->why_ended[0] && work(job, &variant, &err) == 0 && !job->why_ended[0];
	job->is_finishing = true;
	fiber_clear_interrupt();
	refusals_record(job);
	if (!is_made)
		refusals_add_to_error(job, &err);

	scoped(build_record) record = job->record;
	json_incref(record.refused_hosts);
	record.log = xstrdup(buffer_text(&job->log));
	text_make_utf8(record.log);
	record.completed_at = wall_ms();
	if (!is_made || publish(job, &variant, &record, &err) < 0) {
		record.state = job->is_cancelled ? BUILD_CANCELLED : BUILD_FAILED;
		record.digest = (struct digest){ 0 };
		text_copy(record.error, job->why_ended[0] ? job->why_ended : err.text);
		text_make_printable(record.error);
		int result;
		while ((result = put_record(job->parts->db, &record, &err)) < 0 &&
		       db_wait_to_retry(&err))
			continue;
		if (result < 0)
			log_error("%s: %s", record.id, err.text);
	}
	log_info("build %s of %s: %s", record.id, record.template,
		 record.error[0] ? record.error : "done");
	unlist(job);
	collector_request(job->parts->collector);
}

static int check_logins(json_t *logins, struct error *err)
{
	const char *host;
	json_t *login;
	json_object_foreach(logins, host, login)
		if (!json_get_text(login, "username") || !json_get_text(login, "password"))
			return error_field(err, "registry_logins",
					   "each login needs a username and a password");
	return 0;
}

static int read_source(const struct build_request *request, struct plan *plan, struct error *err)
{
	if (request->plan) {
		*plan = *request->plan;
		*request->plan = (struct plan){ 0 };
		return 0;
	}
	bool is_image = request->image || request->is_archive;
	if (!!request->dockerfile + !!request->recipe + !!request->sandbox_id + is_image != 1)
		return error_set(
			err, ERR_INVALID,
			"give one of dockerfile, recipe, image, image_archive and sandbox_id");
	if (request->image && !request->is_archive)
		return image_ref_parse(request->image, &(struct image_ref){ 0 }, err);
	if (request->dockerfile)
		return dockerfile_parse(request->dockerfile, plan, err);
	if (request->recipe)
		return recipe_parse(request->recipe, plan, err);
	return 0;
}

/* Unless it is told otherwise, a build has the size and the policy of its template's sandboxes. */
static int resolve_sandbox_spec(struct build_job *job, struct error *err)
{
	const struct build_request *request = &job->request;
	struct build_sandbox_spec *sandbox = &job->sandbox_spec;
	struct template_key key = { &sandbox->caller, request->is_shared, job->record.template };
	scoped(template) template = { 0 };
	if (templates_check_writable(job->parts->templates, &key, err) < 0)
		return -1;
	if (templates_get(job->parts->templates, &key, &template, err) < 0 &&
	    err->kind != ERR_NOT_FOUND)
		return -1;
	struct resources size = resources_over(&request->size, &template.size);
	sandbox->size = resources_or_default(&size);
	json_t *policy =
		request->network_policy ? request->network_policy : template.network_policy;
	sandbox->network_policy = policy ? json_incref(policy) : json_object();
	if (build_sandbox_check_mounts(sandbox, err) < 0)
		return -1;
	return policies_check(job->parts->policies, NULL, sandbox->network_policy, err);
}

int builds_draft(struct builds *builds, const struct caller *caller, const char *template,
		 json_t *tags, const struct resources *size, struct id *id, struct error *err)
{
	const struct template_key key = { caller, false, template };
	if (template_check_name(template, tags, err) < 0 ||
	    templates_check_writable(builds->parts.templates, &key, err) < 0 ||
	    build_queue_check_room(&builds->queue, caller->org_id, err) < 0)
		return -1;
	*id = id_new(BUILD_PREFIX);
	struct build_draft draft = { .tags = tags,
				     .size = *size,
				     .expires_at = wall_ms() + DRAFT_KEPT };
	text_copy(draft.id, id->text);
	text_copy(draft.key_id, caller->key_id);
	text_copy(draft.template, template);

	struct db *db = builds->parts.db;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, lock_name("drafts", caller->key_id).text,
			      err) < 0 ||
	    build_draft_put(db, &draft, err) < 0 ||
	    build_draft_keep_newest(db, caller->key_id, DRAFTS_PER_KEY, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int builds_find_draft(struct builds *builds, const struct caller *caller, const char *id,
		      struct build_draft *draft, struct error *err)
{
	if (build_draft_find(builds->parts.db, caller->key_id, id, draft, err) == 0)
		return 0;
	if (err->kind == ERR_NOT_FOUND)
		return error_set(err, ERR_NOT_FOUND, NO_SUCH_DRAFT);
	return -1;
}

/* A draft goes in the commit that records its build, so it starts only once and is never lost. */
static int put_first_record(const struct build_job *job, struct error *err)
{
	struct db *db = job->parts->db;
	const char *draft_id = job->request.draft_id.text;
	if (!*draft_id)
		return put_record(db, &job->record, err);
	scoped(transaction) transaction = { 0 };
	scoped(build_draft) draft = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, draft_id, err) < 0 ||
	    builds_find_draft(job->owner, &job->sandbox_spec.caller, draft_id, &draft, err) < 0 ||
	    build_draft_remove(db, draft_id, err) < 0 || build_put(db, &job->record, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int builds_start(struct builds *builds, const struct caller *caller, const char *template,
		 const struct build_request *request, struct id *id, struct error *err)
{
	*id = request->draft_id.text[0] ? request->draft_id : id_new(BUILD_PREFIX);
	owned(build_job) job = xzalloc(sizeof(*job));
	*job = (struct build_job){
		.record = { .scope = caller->scope,
			    .owner = request->is_shared ? (struct owner){ SHARED_OWNER }
							: owner_of(caller->org_id, &caller->scope),
			    .refused_hosts = json_array(),
			    .created_at = wall_ms() },
		.owner = builds,
		.parts = &builds->parts,
		.queue = &builds->queue,
		.place.org_id = job->record.org_id,
		.sandbox_spec = { builds->parts.build_sandboxes, *caller,
				  .is_shared = request->is_shared, .secrets = request->secrets,
				  .volume_mounts = request->volume_mounts },
		.request = *request,
	};
	json_incref(request->holder);
	text_copy(job->record.id, id->text);
	text_copy(job->sandbox_spec.build_id, id->text);
	text_copy(job->record.org_id, caller->org_id);
	text_copy(job->record.node_id, builds->parts.node_id);
	text_copy(job->record.template, template);
	if (template_check_name(template, request->tags, err) < 0 ||
	    check_resources(&request->size, err) < 0 ||
	    schema_check_text(&description_schema, "description", request->description, err) < 0 ||
	    check_env(request->arguments, false, err) < 0 ||
	    check_logins(request->logins, err) < 0 || read_source(request, &job->plan, err) < 0 ||
	    resolve_sandbox_spec(job, err) < 0 || node_check_disk(builds->parts.node, err) < 0 ||
	    build_queue_check_room(&builds->queue, caller->org_id, err) < 0)
		return -1;
	DL_APPEND(builds->jobs, job);
	build_queue_add(job->queue, &job->place);
	if (put_first_record(job, err) < 0 || fiber_spawn(run, job, err) < 0) {
		unlist(job);
		return -1;
	}
	job = NULL;
	return 0;
}

static struct build_job *find_job(const struct builds *builds, const char *id)
{
	struct build_job *job = builds->jobs;
	while (job && !text_equal(job->record.id, id))
		job = job->next;
	return job;
}

void builds_save_logs(struct builds *builds)
{
	scoped(strings) ids = { 0 };
	for (const struct build_job *job = builds->jobs; job; job = job->next)
		strings_add(&ids, "%s", job->record.id);
	for (size_t i = 0; i < ids.count; i++) {
		const struct build_job *job = find_job(builds, ids.items[i]);
		if (job)
			job_log_save(job);
	}
}

static int find_record(struct builds *builds, const struct caller *caller, const char *id,
		       struct build_record *record, struct error *err)
{
	if (build_find(builds->parts.db, id, record, err) < 0)
		return -1;
	bool is_visible = text_equal(record->org_id, caller->org_id) &&
			  scope_contains(&caller->scope, &record->scope) &&
			  (caller->admin || !text_equal(record->owner.text, SHARED_OWNER));
	if (!is_visible)
		return error_set(err, ERR_NOT_FOUND, "no such build");
	return 0;
}

struct digest builds_digest_made_by(struct builds *builds, const char *id)
{
	scoped(build_record) record = { 0 };
	build_find(builds->parts.db, id, &record, &(struct error){ 0 });
	return record.digest;
}

struct id builds_maker_of(struct builds *builds, const struct caller *caller,
			  const struct digest *variant)
{
	scoped(build_record) record = { 0 };
	build_find_maker(builds->parts.db, caller->org_id, variant->hex, &record,
			 &(struct error){ 0 });
	struct id id;
	text_copy(id.text, record.id);
	return id;
}

int builds_list(struct builds *builds, const struct caller *caller, const struct page *page,
		struct records *found, struct error *err)
{
	return build_list(builds->parts.db, caller->org_id, &caller->scope, caller->admin, page,
			  found, err);
}

int builds_give_context(struct builds *builds, const struct caller *caller, const char *id,
			struct byte_source archive, struct error *err)
{
	scoped(build_record) record = { 0 };
	if (find_record(builds, caller, id, &record, err) < 0)
		return -1;
	struct build_job *job = find_job(builds, id);
	if (!job || !job->request.has_context || job->is_receiving)
		return error_set(err, ERR_CONFLICT, "the build is not waiting for a context");
	job->is_receiving = true;
	waitq_wake(&job->changed);

	owned(bundle) context = bundle_of_archive(builds->parts.node, archive, err);
	if (!context)
		error_wrap(err, "the context");
	job = find_job(builds, id);
	if (!job)
		return error_set(err, ERR_CONFLICT, "the build has ended");
	if (!context) {
		end_early(job, err->text);
		return -1;
	}
	job->context = take(context);
	waitq_wake(&job->changed);
	return 0;
}

int builds_cancel(struct builds *builds, const struct caller *caller, const char *id,
		  struct error *err)
{
	scoped(build_record) record = { 0 };
	if (find_record(builds, caller, id, &record, err) < 0)
		return -1;
	struct build_job *job = find_job(builds, id);
	if (job && end_early(job, "the build was cancelled"))
		job->is_cancelled = true;
	return 0;
}

int builds_get(struct builds *builds, const struct caller *caller, const char *id, int64_t log_from,
	       int64_t deadline, struct build_record *record, struct error *err)
{
	if (find_record(builds, caller, id, record, err) < 0)
		return -1;
	struct build_job *job;
	while ((job = find_job(builds, id)) && (log_from < 0 || log_from >= job_log_end(job)) &&
	       waitq_wait(&job->changed, deadline))
		continue;
	job = find_job(builds, id);
	if (!job && build_find(builds->parts.db, id, record, err) < 0)
		return -1;
	if (job) {
		record->state = job->record.state;
		record->log_offset = job->record.log_offset;
		record->log_lines_lost = job->record.log_lines_lost;
	}
	auto_free char *stored = take(record->log);
	struct bytes log = job ? job_log_text(job) : bytes_of_text(stored ? stored : "");
	size_t known = log_from < 0
			       ? log.len
			       : lesser((size_t)greater(log_from - record->log_offset, 0), log.len);
	bytes_split(&log, known, NULL);
	record->log_offset += (int64_t)known;
	record->log = xformat("%.*s", (int)log.len, log.len ? (const char *)log.at : "");
	return 0;
}
