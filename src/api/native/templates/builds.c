/* Routes for builds. */
#include "build/builds.h"

#include "api/native/paging.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "control/common/limits.h"
#include "policy/schemas.h"

enum { OWN_TEMPLATE, SHARED_TEMPLATE };

struct build_body {
	struct build_request build;
	int64_t memory_bytes, disk_bytes; /* from a recipe */
};

// clang-format off
/* build/syntax/recipe.c reads the rest of it. */
static const struct schema recipe_schema = { TYPE_OBJECT, FIELDS(
	{ "metadata", OBJECT(
		{ "description", STRING,
		  "The template's description.", INTO(build_body, build.description) },
	  ), "Facts about the template." },
	{ "build_config", OBJECT(
		{ "vcpu", INTEGER,
		  "The number of virtual CPUs.", INTO(build_body, build.size.vcpu) },
		{ "memory_bytes", INTEGER,
		  "The memory, in bytes.", INTO(build_body, memory_bytes) },
		{ "disk_bytes", INTEGER, "The disk, in bytes.", INTO(build_body, disk_bytes) },
	  ), "The size of the build's sandbox, which overrides `resources`." },
) };

/* `recipe` follows `resources`, so that it overrides them. */
static const struct schema start_schema = { TYPE_STRICT_OBJECT, "StartBuild",
	"What to build. Give one of `dockerfile`, `recipe`, `image`, `image_archive` and "
	"`sandbox_id`.", FIELDS(
	{ "resources", &resources_schema,
	  "The size of the build's sandbox.", CHECK_SHAPE_ONLY, INTO(build_body, build.size) },
	{ "dockerfile", STRING, "The text of a Dockerfile.", INTO(build_body, build.dockerfile) },
	{ "recipe", &recipe_schema,
	  "A recipe in SPACE's format, which has more fields than those shown here.",
	  INTO(build_body, build.recipe) },
	{ "image", STRING,
	  "An image in a registry or, with `image_archive`, the tag of one in the archive.",
	  INTO(build_body, build.image) },
	{ "image_archive", BOOLEAN,
	  "Whether the context is an image, from `docker save` or in the OCI layout.",
	  INTO(build_body, build.is_archive) },
	{ "sandbox_id", &sandbox_id_schema,
	  "A sandbox whose files become the new variant.", INTO(build_body, build.sandbox_id) },
	{ "context", BOOLEAN,
	  "Whether the build waits for its context to be uploaded.",
	  INTO(build_body, build.has_context) },
	{ "publish_tags", ARRAY_OF(STRING, LIMITS(0, 16)),
	  "The tags to point at the result. The default is `latest`, and none under /admin.",
	  CHECK_TYPE_ONLY, INTO(build_body, build.tags) },
	{ "force", BOOLEAN,
	  "Whether to use nothing from the build cache.", INTO(build_body, build.ignores_cache) },
	{ "target", STRING,
	  "The stage of the Dockerfile to build.", INTO(build_body, build.target) },
	{ "build_args", &env_schema,
	  "Values for the Dockerfile's ARG instructions.", INTO(build_body, build.arguments) },
	{ "network_policy", &network_policy_schema,
	  "What the build may connect to.", CHECK_TYPE_ONLY,
	  INTO(build_body, build.network_policy) },
	{ "secrets", MAP_OF(OBJECT(
		{ "value", STRING, "The secret's value.", REQUIRED },
		{ "hosts", ARRAY_OF(STRING), "The hosts that it may be sent to.", REQUIRED },
	  )), "Secrets for this build alone, by name.", CHECK_TYPE_ONLY, INTO(build_body,
	    build.secrets) },
	{ "volume_mounts", &mounts_schema,
	  "Volumes that the build's commands have. Their files do not become part of the template.",
	  INTO(build_body, build.volume_mounts) },
	{ "registry_logins", MAP_OF(OBJECT(
		{ "username", STRING, "The user's name at the registry.", REQUIRED },
		{ "password", STRING, "The user's password or token.", REQUIRED },
	  )), "Logins to image registries, by host.", CHECK_TYPE_ONLY, INTO(build_body,
	    build.logins) },
	{ "init", SCHEMA(TYPE_TEXT, LIMITS(0, 1024)),
	  "The path of an init, such as systemd, that the template's sandboxes boot. Empty is none.",
	  INTO(build_body, build.init) },
	{ "start_command", STRING,
	  "A shell command that starts the template's service.",
	  INTO(build_body, build.start_command) },
	{ "ready_command", STRING,
	  "A shell command that succeeds once the service is ready.",
	  INTO(build_body, build.ready_command) },
	{ "ready_timeout", DURATION,
	  "How long services have to become ready.", .preset = "5m",
	  INTO(build_body, build.ready_timeout_ms) },
) };
// clang-format on

static int read_build(struct request *request, struct build_request *build, struct error *err)
{
	struct build_body body = { .build.size = { UNSET, UNSET, UNSET }, UNSET, UNSET };
	if (request_read_body(request, &body, err) < 0)
		return -1;
	*build = body.build;
	build->holder = request->body;
	build->is_shared = request->route->argument == SHARED_TEMPLATE;
	build->has_context = build->has_context || build->is_archive;
	if (body.memory_bytes != UNSET)
		build->size.memory_mib = body.memory_bytes / (int64_t)MIB(1);
	if (body.disk_bytes != UNSET)
		build->size.disk_mib = body.disk_bytes / (int64_t)MIB(1);
	/* As in SPACE, a shared template's build is tagged only if that is asked for. */
	if (!build->is_shared && !json_object_get(request->body, "publish_tags")) {
		build->tags = json_pack("[s]", LATEST_TAG);
		json_object_set_new(request->body, "publish_tags", build->tags);
	}
	return 0;
}

// clang-format off
static const struct schema build_schema = { TYPE_VIEW, "Build",
	"A job that makes a new variant of a template.", FIELDS(
	{ "job_id", STRING, "The build's id." },
	{ "template_name", STRING, "The template's name." },
	{ "scope", &scope_view_schema, "The project and user that own the build." },
	{ "state", CHOICE_AMONG(build_state_names), "How far it has got." },
	{ "content_hash", STRING, "The hash of the new variant, once there is one.", NULLABLE },
	{ "error", STRING, "Why it failed, if it did.", NULLABLE },
	{ "refused_hosts", ARRAY_OF(STRING, LIMITS(0, 16)),
	  "What the network policy refused to the build, as HOST or HOST:PORT." },
	{ "log", STRING, "The log from the request's `log_offset` on, and otherwise empty." },
	{ "log_offset", INTEGER, "The `log_offset` with which to get the rest of the log." },
	{ "created_at", TIME, "When it was asked for.", NULLABLE },
	{ "completed_at", TIME, "When it ended.", NULLABLE },
) };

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

static int start_build(struct request *request, struct error *err)
{
	struct id id;
	struct build_request build;
	if (read_build(request, &build, err) < 0 ||
	    builds_start(request->services->builds, &request->caller, request->params[0], &build,
			 &id, err) < 0)
		return -1;
	return reply_build(request, 202, id.text, -1, err);
}

static int list_builds(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(records) found = { 0 };
	if (request_read_page(request, "builds", request->caller.org_id, &pager, err) < 0 ||
	    builds_list(request->services->builds, &request->caller, &pager.page, &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, build_view);
}

struct log_query {
	int64_t offset;
};

// clang-format off
static const struct schema log_schema = { TYPE_OBJECT, FIELDS(
	{ "log_offset", RANGE(0, NO_MAX),
	  "Returns the log from here: 0, or an earlier reply's `log_offset`. With `Prefer: wait`, "
	  "new lines end the wait.", INTO(log_query, offset) },
) };
// clang-format on

static int get_build(struct request *request, struct error *err)
{
	struct log_query query = { .offset = -1 };
	if (request_read_query(request, &query, err) < 0)
		return -1;
	return reply_build(request, 200, request_last_param(request), query.offset, err);
}

static int upload_context(struct request *request, struct error *err)
{
	if (builds_give_context(request->services->builds, &request->caller, request->params[0],
				http_call_source(request->call), err) < 0)
		return -1;
	return reply_ok(request);
}

static int cancel_build(struct request *request, struct error *err)
{
	const char *id = request->params[0];
	if (builds_cancel(request->services->builds, &request->caller, id, err) < 0)
		return -1;
	return reply_build(request, 202, id, -1, err);
}

// clang-format off
static const struct route routes[] = {
	{ "POST", TEMPLATE "/builds", KEY, start_build, .served_at = AT_BUILDER,
	  DOC("startBuild", "Build, import or save a new variant of a template"),
	  HEADERS(PREFER_WAIT), BODY(&start_schema), REPLY(202, "The build.", &build_schema) },
	{ "GET", "/v1/builds", KEY, list_builds,
	  DOC("listBuilds", "List builds, the newest first, with empty logs"),
	  REPLY_PAGE(&build_schema) },
	{ "GET", "/v1/builds/{bld_}", KEY, get_build, .served_at = AT_BUILD,
	  DOC("getBuild", "Get a build and its log"),
	  .query = &log_schema, HEADERS(PREFER_WAIT), REPLY(200, "The build.", &build_schema) },
	{ "PUT", "/v1/builds/{bld_}/context", KEY, upload_context, .served_at = AT_BUILD,
	  DOC("uploadContext", "Send a build's context, as a tar archive that may be compressed"),
	  .body.media_type = "application/x-tar",
	    REPLY(200, "The context is stored.", &ok_schema) },
	{ "POST", "/v1/builds/{bld_}:cancel", KEY, cancel_build, .served_at = AT_BUILD,
	  DOC("cancelBuild", "Cancel a build"),
	  HEADERS(PREFER_WAIT), REPLY(202, "The build.", &build_schema) },

	{ "POST", ADMIN TEMPLATE "/builds", ADMIN_KEY, start_build, SHARED_TEMPLATE, AT_BUILDER,
	  DOC("startSharedBuild", "Build, import or save a new variant of a shared template"),
	  HEADERS(PREFER_WAIT), BODY(&start_schema), REPLY(202, "The build.", &build_schema) },
	{ "GET", ADMIN TEMPLATE "/builds/{bld_}", ADMIN_KEY, get_build, .served_at = AT_BUILD,
	  DOC("getSharedBuild", "Get a shared template's build and its log"),
	  .query = &log_schema, HEADERS(PREFER_WAIT), REPLY(200, "The build.", &build_schema) },
};
// clang-format on

const struct route_table build_routes = { "Builds", routes, COUNT(routes) };
