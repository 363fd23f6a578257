/* Routes about the server itself. */
#include "api/native/openapi.h"
#include "api/native/route.h"
#include "control/accounts/accounts.h"

#define GUIDE_TYPE "text/plain; charset=utf-8"

/* The build makes these from llms.txt. */
extern unsigned char llms_txt[];
extern unsigned int llms_txt_len;

/* Anyone may ask for the document, so it is generated only once, at the first request. */
static int get_openapi(struct request *request, struct error *err)
{
	static struct buffer text;
	if (!text.len) {
		json_auto_t *document = openapi_document();
		json_write(document, &text);
	}
	http_reply(request->call, 200, "application/json", buffer_bytes(&text));
	return 0;
}

static int get_guide(struct request *request, struct error *err)
{
	http_reply(request->call, 200, GUIDE_TYPE, bytes_of(llms_txt, llms_txt_len));
	return 0;
}

static int get_health(struct request *request, struct error *err)
{
	return reply_json(request, 200, json_pack("{ss}", "status", "ok"));
}

static int get_readiness(struct request *request, struct error *err)
{
	struct node_info node;
	node_describe(request->services->node, &node);
	if (!node.ready)
		return error_set(err, ERR_UNAVAILABLE, "%s", node.why_not_ready);
	if (!node.has_room)
		return error_set(err, ERR_CAPACITY, "the server has no room for another sandbox");
	return reply_json(request, 200, json_pack("{ss}", "status", "ready"));
}

// clang-format off
static const struct schema status_schema = { TYPE_VIEW, "Status", "The answer of a health check.",
	FIELDS(
	{ "status", CHOICE("ok", "ready"), "`ok` from /healthz, and `ready` from /readyz." },
) };

static const struct schema system_schema = { TYPE_VIEW, "System",
	"What a server runs, and who is asking.", FIELDS(
	{ "version", STRING, "Airlock's version." },
	{ "ready", BOOLEAN, "Whether the server can run sandboxes." },
	{ "vmm", CHOICE("firecracker", "qemu"), "The VMM that runs sandboxes.", NULLABLE },
	{ "vmm_version", STRING, "That VMM's version.", NULLABLE },
	{ "accelerator", CHOICE("kvm", "tcg"),
	  "`kvm` for hardware virtualisation, or `tcg` for emulation.", NULLABLE },
	{ "isolation", STRING, "A summary of the isolation in force, for people.", NULLABLE },
	{ "key", VIEW(
		{ "id", STRING, "The key's id." },
		{ "name", STRING, "The key's name." },
		{ "org_id", STRING, "The organisation that the key belongs to." },
		{ "admin", BOOLEAN, "Whether it is an admin key." },
		{ "project", STRING, "The project that the key is confined to, if any.", NULLABLE },
		{ "user", STRING, "The user that the key is confined to, if any.", NULLABLE },
	  ), "The API key that made the request." },
) };

static json_t *own_key_view(const struct api_key *key)
{
	return json_pack("{ss so ss sb so so}",
		"id", key->id,
		"name", json_text(key->name),
		"org_id", key->org_id,
		"admin", key->admin != 0,
		"project", json_text_or_null(key->scope.project),
		"user", json_text_or_null(key->scope.user));
}

static json_t *system_view(const struct node_info *node, const struct api_key *key)
{
	bool has_kvm = text_equal(node->accelerator, "kvm");
	return json_pack("{ss sb ss? ss? ss? ss? so}",
		"version", AIRLOCK_VERSION,
		"ready", node->ready,
		"vmm", node->vmm,
		"vmm_version", node->vmm_version,
		"accelerator", node->accelerator,
		"isolation", node->ready ? isolation_summary(has_kvm) : NULL,
		"key", own_key_view(key));
}
// clang-format on

static int get_system(struct request *request, struct error *err)
{
	struct api_key key = { 0 };
	if (accounts_get_own_key(request->services->accounts, &request->caller, &key, err) < 0)
		return -1;
	struct node_info node;
	node_describe(request->services->node, &node);
	return reply_json(request, 200, system_view(&node, &key));
}

// clang-format off
static const struct route routes[] = {
	{ "GET", "/v1/system", KEY, get_system,
	  DOC("getSystem", "Get the server's version and the isolation in force"),
	  REPLY(200, "The server.", &system_schema) },
	{ "GET", "/healthz", ANYONE, get_health,
	  DOC("getHealth", "Check that the server is up"),
	  REPLY(200, "The server is up.", &status_schema) },
	{ "GET", "/readyz", ANYONE, get_readiness,
	  DOC("getReadiness", "Check that a create would succeed"),
	  REPLY(200, "The server is ready.", &status_schema) },
	{ "GET", "/llms.txt", ANYONE, get_guide,
	  DOC("getGuide", "Get a short guide to this API, for a language model"),
	  REPLY(200, "The guide, in Markdown.", .media_type = GUIDE_TYPE, .media = STRING) },
	{ "GET", "/openapi.json", ANYONE, get_openapi,
	  DOC("getOpenApi", "Get the OpenAPI document"),
	  REPLY(200, "The document.", SCHEMA(TYPE_OBJECT)) },
	{ "GET", "/openapi-m1.json", ANYONE, get_openapi,
	  DOC("getOpenApiM1", "Get the OpenAPI document under SPACE's other name for it"),
	  REPLY(200, "The document.", SCHEMA(TYPE_OBJECT)) },
};
// clang-format on

const struct route_table system_routes = { "The server", routes, COUNT(routes) };
