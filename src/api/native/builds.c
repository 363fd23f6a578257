/* Routes for builds. */
#include "build/builds.h"

#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "base/duration.h"
#include "control/common/limits.h"

#define READY_TIMEOUT "5m"

static int read_mib(const json_t *config, const char *key, int64_t *mib, struct error *err)
{
	int64_t bytes = UNSET;
	if (member_int(config, key, &bytes, err) < 0)
		return -1;
	*mib = bytes == UNSET ? *mib : bytes / (int64_t)MIB(1);
	return 0;
}

static int read_recipe_settings(struct build_request *wish, struct error *err)
{
	json_t *metadata = NULL, *config = NULL;
	if (member_of_type(wish->recipe, "metadata", JSON_OBJECT, &metadata, err) < 0 ||
	    member_text(metadata, "description", &wish->description, err) < 0 ||
	    member_of_type(wish->recipe, "build_config", JSON_OBJECT, &config, err) < 0 ||
	    member_int(config, "vcpu", &wish->size.vcpu, err) < 0 ||
	    read_mib(config, "memory_bytes", &wish->size.memory_mib, err) < 0)
		return -1;
	return read_mib(config, "disk_bytes", &wish->size.disk_mib, err);
}

static int read_wish(json_t *body, struct build_request *wish, struct error *err)
{
	const struct {
		const char *key, **value;
	} texts[] = {
		{ "dockerfile", &wish->dockerfile },
		{ "image", &wish->image },
		{ "sandbox_id", &wish->sandbox_id },
		{ "target", &wish->target },
		{ "start_command", &wish->start_command },
		{ "ready_command", &wish->ready_command },
	};
	const struct {
		const char *key;
		json_t **value;
	} objects[] = {
		{ "recipe", &wish->recipe },
		{ "build_args", &wish->arguments },
		{ "network_policy", &wish->network_policy },
		{ "secrets", &wish->secrets },
		{ "registry_logins", &wish->logins },
	};
	FOREACH(text, texts)
		if (member_text(body, text->key, text->value, err) < 0)
			return -1;
	FOREACH(object, objects)
		if (member_of_type(body, object->key, JSON_OBJECT, object->value, err) < 0)
			return -1;
	/* As in SPACE, a shared template's build is tagged only if that is asked for. */
	if (!wish->is_shared && !json_object_get(body, "publish_tags"))
		json_object_set_new(body, "publish_tags", json_pack("[s]", LATEST_TAG));
	const char *timeout = READY_TIMEOUT;
	if (member_of_type(body, "publish_tags", JSON_ARRAY, &wish->tags, err) < 0 ||
	    member_bool(body, "force", &wish->ignores_cache, err) < 0 ||
	    member_bool(body, "context", &wish->has_context, err) < 0 ||
	    member_bool(body, "image_archive", &wish->is_archive, err) < 0 ||
	    member_text(body, "ready_timeout", &timeout, err) < 0 ||
	    read_resources(body, &wish->size, err) < 0 || read_recipe_settings(wish, err) < 0)
		return -1;
	wish->has_context = wish->has_context || wish->is_archive;
	if (!duration_parse(timeout, &wish->ready_timeout_ms))
		return error_field(err, "ready_timeout",
				   "ready_timeout must be a time such as 30s or 5m");
	return 0;
}

// clang-format off
static json_t *build_view(const void *row)
{
	const struct build_record *build = row;
	const char *log = build->log ? build->log : "";
	return json_pack("{ss ss s{so so} ss so so sO so sI so so}",
		"job_id", build->id,
		"template_name", build->template,
		"scope",
			"project", json_text_or_null(build->scope.project),
			"user", json_text_or_null(build->scope.user),
		"state", build_state_names[build->state],
		"content_hash", build->digest.hex[0] ? json_sprintf("sha256:%s", build->digest.hex)
						     : json_null(),
		"error", json_text_or_null(build->error),
		"refused_hosts", build->refused_hosts,
		"log", json_text(log),
		"log_offset", build->log ? (json_int_t)build->log_offset + (json_int_t)strlen(log) : 0,
		"created_at", json_time_or_null(build->created_at),
		"completed_at", json_time_or_null(build->completed_at));
}
// clang-format on

static int reply_build(struct request *request, int status, const char *id, int64_t log_from,
		       struct error *err)
{
	scoped(build_record) build = { 0 };
	int64_t deadline;
	request_wait_deadline(request, &deadline);
	http_call_interrupt_on_hangup(request->call);
	if (builds_get(request->services->builds, &request->caller, id, log_from, deadline, &build,
		       err) < 0)
		return -1;
	return reply_json(request, status, build_view(&build));
}

int start_build(struct request *request, struct error *err)
{
	struct id id;
	if (request_read_strict_json(request,
				     STRINGS("dockerfile", "recipe", "image", "image_archive",
					     "sandbox_id", "context", "publish_tags", "force",
					     "target", "build_args", "network_policy", "secrets",
					     "registry_logins", "resources", "start_command",
					     "ready_command", "ready_timeout"),
				     err) < 0)
		return -1;
	struct build_request wish = { request->body, request->argument == SHARED_TEMPLATE };
	if (read_wish(request->body, &wish, err) < 0 ||
	    builds_start(request->services->builds, &request->caller, request->params[0], &wish,
			 &id, err) < 0)
		return -1;
	return reply_build(request, 202, id.text, -1, err);
}

int list_builds(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(records) found = { 0 };
	if (request_read_page(request, "builds", request->caller.org_id, &pager, err) < 0 ||
	    builds_list(request->services->builds, &request->caller, &pager.page, &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, build_view);
}

int get_build(struct request *request, struct error *err)
{
	uint64_t from = 0;
	int found = request_query_number(request, "log_offset", INT64_MAX,
					 "0, or that of an earlier reply", &from, err);
	if (found < 0)
		return -1;
	return reply_build(request, 200, request->params[request->argument == SHARED_TEMPLATE],
			   found ? (int64_t)from : -1, err);
}

int upload_context(struct request *request, struct error *err)
{
	if (builds_give_context(request->services->builds, &request->caller, request->params[0],
				http_call_source(request->call), err) < 0)
		return -1;
	return reply_ok(request);
}

int cancel_build(struct request *request, struct error *err)
{
	const char *id = request->params[0];
	if (builds_cancel(request->services->builds, &request->caller, id, err) < 0)
		return -1;
	return reply_build(request, 202, id, -1, err);
}
