/* Routes for builds. An SDK first drafts one, then sends its files, and then starts it. */
#include "build/builds.h"

#include "api/e2b/handlers.h"
#include "api/e2b/names.h"
#include "api/e2b/network.h"
#include "api/e2b/steps.h"
#include "base/alloc.h"
#include "build/sources/registry.h"
#include "control/common/limits.h"
#include "control/templates/templates.h"

#define READY_TIMEOUT MINUTES(10)
#define LOG_LINES_MAX 10000
#define LOG_LINE_MAX 4000

static int read_size(const json_t *body, struct resources *size, struct error *err)
{
	int64_t free_mib = 0;
	*size = (struct resources){ UNSET, UNSET, UNSET };
	if (member_int(body, "cpuCount", &size->vcpu, err) < 0 ||
	    e2b_read_memory(body, &size->memory_mib, err) < 0 ||
	    member_int(body, "minFreeDiskMb", &free_mib, err) < 0 ||
	    check_range("minFreeDiskMb", free_mib, 0, INT32_MAX, err) < 0)
		return -1;
	/* A sandbox's disk starts empty, but for what its file system takes. */
	int64_t needed_mib = free_mib + free_mib / 8;
	size->disk_mib = needed_mib > (int64_t)default_vm_size.disk_mib ? needed_mib : UNSET;
	return check_resources(size, err);
}

/* `given` is NAME or NAME:TAG. */
static json_t *tags_of(const char *given, json_t *more_tags)
{
	json_t *tags = json_array();
	const char *colon = strchr(given, ':');
	if (colon)
		json_array_append_new(tags, json_string(colon + 1));
	json_array_extend(tags, more_tags);
	if (!json_array_size(tags))
		json_array_append_new(tags, json_string(DEFAULT_TAG));
	return tags;
}

int e2b_draft_build(struct e2b_call *call, struct error *err)
{
	const char *given = "";
	json_t *more_tags = NULL;
	struct resources size;
	if (e2b_read_body(call,
			  STRINGS("name", "alias", "tags", "cpuCount", "memoryMB", "minFreeDiskMb"),
			  err) < 0 ||
	    member_text(call->body, "alias", &given, err) < 0 ||
	    member_text(call->body, "name", &given, err) < 0 ||
	    member_of_type(call->body, "tags", JSON_ARRAY, &more_tags, err) < 0 ||
	    read_size(call->body, &size, err) < 0)
		return -1;

	auto_free char *name = xformat("%.*s", (int)strcspn(given, ":"), given);
	json_auto_t *tags = tags_of(given, more_tags);
	struct id id;
	if (builds_draft(call->services->builds, &call->caller, name, tags, &size, &id, err) < 0)
		return -1;
	return e2b_reply(call, 202,
			 json_pack("{ss ss s[s] s[s] sO sb}", "templateID", name, "buildID",
				   id.text + strlen(BUILD_PREFIX), "names", name, "aliases", name,
				   "tags", tags, "public", false));
}

static json_t *logins_of(const json_t *body, struct error *err)
{
	const json_t *registry = json_object_get(body, "fromImageRegistry");
	const char *type = json_get_text(registry, "type"),
		   *image = json_get_text(body, "fromImage");
	bool is_google = text_equal(type, "gcp");
	struct image_ref ref;
	if (!type || !image)
		return json_object();
	if (!is_google && !text_equal(type, "registry")) {
		error_set(err, ERR_INVALID,
			  "Airlock does not support a fromImageRegistry of type %.40s; give a "
			  "username and a password",
			  type);
		return NULL;
	}
	if (image_ref_parse(image, &ref, err) < 0)
		return NULL;
	return json_pack("{s{ss? ss?}}", ref.host, "username",
			 is_google ? "_json_key" : json_get_text(registry, "username"), "password",
			 json_get_text(registry, is_google ? "serviceAccountJson" : "password"));
}

static int read_commands(const json_t *body, struct build_request *request, struct error *err)
{
	const char *start = "", *ready = "";
	if (member_text(body, "startCmd", &start, err) < 0 ||
	    member_text(body, "readyCmd", &ready, err) < 0)
		return -1;
	/* With a ready command alone, the engine would start the image's own command. */
	if (*start || *ready)
		request->start_command = *start ? start : "true";
	request->ready_command = *ready ? ready : NULL;
	return 0;
}

static int find_draft(struct e2b_call *call, struct build_draft *draft, struct error *err)
{
	struct id id;
	if (!e2b_parse_build_id(e2b_param(call, 1), &id))
		return error_set(err, ERR_NOT_FOUND, NO_SUCH_DRAFT);
	if (builds_find_draft(call->services->builds, &call->caller, id.text, draft, err) < 0)
		return -1;
	if (!text_equal(draft->template, e2b_param(call, 0)))
		return error_set(err, ERR_NOT_FOUND, NO_SUCH_DRAFT);
	return 0;
}

int e2b_start_build(struct e2b_call *call, struct error *err)
{
	scoped(build_draft) draft = { 0 };
	if (e2b_read_body(call,
			  STRINGS("fromImage", "fromTemplate", "fromImageRegistry", "steps",
				  "force", "startCmd", "readyCmd"),
			  err) < 0 ||
	    find_draft(call, &draft, err) < 0)
		return -1;
	json_auto_t *logins = logins_of(call->body, err);
	if (!logins)
		return -1;
	json_auto_t *policy = e2b_policy(call, NULL, true, err);
	if (!policy)
		return -1;

	scoped(plan) plan = { 0 };
	json_auto_t *holder = json_pack("[OOOO]", draft.tags, call->body, logins, policy);
	struct build_request request = {
		.holder = holder,
		.plan = &plan,
		.boots_systemd = true,
		.ready_timeout_ms = READY_TIMEOUT,
		.tags = draft.tags,
		.network_policy = policy,
		.logins = logins,
		.size = draft.size,
	};
	text_copy(request.draft_id.text, draft.id);
	if (read_commands(call->body, &request, err) < 0 ||
	    member_bool(call->body, "force", &request.ignores_cache, err) < 0 ||
	    e2b_read_plan(call, &plan, err) < 0)
		return -1;
	struct id id;
	if (builds_start(call->services->builds, &call->caller, draft.template, &request, &id,
			 err) < 0)
		return -1;
	return e2b_reply(call, 202, NULL);
}

static json_t *log_entry(const struct timestamp *time, const char *level, const char *line)
{
	return json_pack("{ss ss so}", "timestamp", time->text, "level", level, "message",
			 json_text(line));
}

/* A line that is not whole waits for its end, as clients count lines. */
static json_t *log_entries(struct build_record *build, int64_t first, size_t most)
{
	json_t *entries = json_array();
	struct timestamp time = timestamp_of(build->completed_at ? build->completed_at : wall_ms());
	int64_t number = build->log_lines_lost;
	for (int64_t lost = first; lost < number && json_array_size(entries) < most; lost++)
		json_array_append_new(entries, log_entry(&time, "debug", ""));

	for (char *rest = build->log; rest && json_array_size(entries) < most; number++) {
		char *line = strsep(&rest, "\n");
		bool is_whole = rest || (*line && build->completed_at);
		if (number < first || !is_whole)
			continue;
		line[utf8_whole_length((uint8_t *)line, strnlen(line, LOG_LINE_MAX))] = 0;
		json_array_append_new(entries, log_entry(&time, "info", line));
	}
	return entries;
}

/* SDKs point at the step in the caller's code, and programs look for E2B's words. */
static json_t *reason_view(const char *error)
{
	const char *digits = text_after(error, "step ");
	json_t *step;
	if (digits)
		step = json_stringn(digits, strspn(digits, DIGITS));
	else
		step = json_string(text_after(error, "base") ? "base" : "finalize");

	const char *mark = strstr(error, "cannot become user ");
	const char *user = text_after(mark, "cannot become user ");
	auto_free char *reworded = NULL;
	if (user)
		reworded = xformat("%.*scommand failed: unauthenticated: invalid username: %s",
				   (int)(mark - error), error, user);
	json_t *message = json_text(reworded ? reworded : error);
	return json_pack("{so so s[]}", "message", message, "step", step, "logEntries");
}

int e2b_build_status(struct e2b_call *call, struct error *err)
{
	static const char *const statuses[] = { [BUILD_PENDING] = "building",
						[BUILD_RUNNING] = "building",
						[BUILD_SUCCEEDED] = "ready",
						[BUILD_FAILED] = "error",
						[BUILD_CANCELLED] = "error" };
	scoped(build_record) build = { 0 };
	struct id id;
	if (!e2b_parse_build_id(e2b_param(call, 1), &id))
		return error_set(err, ERR_NOT_FOUND, "no such build");
	int64_t first = 0, most = LOG_LINES_MAX;
	if (e2b_query_number(call, "logsOffset", &first, err) < 0 ||
	    e2b_query_number(call, "limit", &most, err) < 0)
		return -1;

	struct builds *builds = call->services->builds;
	scoped(build_draft) draft = { 0 };
	bool is_draft = builds_find_draft(builds, &call->caller, id.text, &draft, err) == 0;
	if (!is_draft && err->kind != ERR_NOT_FOUND)
		return -1;
	if (!is_draft && builds_get(builds, &call->caller, id.text, 0, now_ms(), &build, err) < 0)
		return -1;
	// clang-format off
	return e2b_reply(call, 200, json_pack("{so ss ss s[] so so*}",
		"templateID", json_text(is_draft ? e2b_param(call, 0) : build.template),
		"buildID", e2b_param(call, 1),
		"status", is_draft ? "waiting" : statuses[build.state],
		"logs",
		"logEntries", log_entries(&build, first, (size_t)lesser(most, LOG_LINES_MAX)),
		"reason", build.error[0] ? reason_view(build.error) : NULL));
	// clang-format on
}
