#include "cli/requests/builds.h"

#include <stdio.h>

#include "archive/pack.h"
#include "base/encoding.h"
#include "build/sources/registry.h"
#include "cli/io/build_log.h"
#include "cli/requests/logins.h"
#include "cli/requests/mounts.h"
#include "cli/requests/templates.h"
#include "command/flags.h"
#include "command/print.h"

#define UPLOAD_TIMEOUT MINUTES(15)
#define RETRIES_MAX 240
#define RETRY_WAIT 250

void build_clear(struct build *build)
{
	strings_clear(&build->flags.volumes);
	policy_flags_clear(&build->flags.policy);
	json_decref(build->body);
	json_decref(build->reply);
	build_context_clear(&build->context);
}

int build_set_tags(struct build *build, const char *const *references, struct error *err)
{
	json_t *tags = json_array();
	json_object_set_new(build->body, "publish_tags", tags);
	build->name = path_of("%.*s", (int)strcspn(*references, ":"), *references);
	for (; *references; references++) {
		const char *rest = text_after(*references, build->name.text);
		if (!rest || (*rest && *rest != ':') ||
		    !text_made_of(build->name.text, LETTERS DIGITS "._-", 1, 128))
			return error_set(
				err, ERR_INVALID,
				"'%s' is not NAME[:TAG], with one name of letters, digits or . _ -",
				*references);
		json_array_append_new(tags, json_text(*rest ? rest + 1 : "latest"));
	}
	return 0;
}

static int add_flags(struct build *build, struct error *err)
{
	const struct build_flags *flags = &build->flags;
	json_t *body = build->body;
	json_auto_t *policy = NULL;
	json_auto_t *secrets = policy_own_secrets(&flags->policy, err);
	if (!secrets || policy_from_flags(build->client, &flags->policy, &policy, err) < 0)
		return -1;
	json_object_update_new(body,
			       json_pack("{sO* sO so sb sb}", "network_policy", policy, "secrets",
					 secrets, "resources", size_view(&flags->size), "force",
					 flags->no_cache, "context", build->context.path != NULL));
	if (add_volume_mounts(body, &flags->volumes, err) < 0 ||
	    set_text(body, "init", flags->init, err) < 0)
		return -1;
	if (set_text(body, "start_command", flags->start, err) < 0 ||
	    set_text(body, "ready_command", flags->ready, err) < 0)
		return -1;
	return set_text(body, "ready_timeout", flags->ready_timeout, err);
}

/* Waits for more of the log, or for the build's end. A restart of the server is waited out. */
static json_t *poll_build(const struct build *build, int64_t log_offset, struct error *err)
{
	struct path route = path_of("%s?log_offset=%lld", build->route.text, (long long)log_offset);
	struct client_request request = { "GET", route.text, .wait = true };
	for (int retries = 0;; retries++) {
		json_t *reply = NULL;
		if (client_call(build->client, &request, &reply, err) == 0)
			return reply;
		if (!client_may_retry(err) || retries == RETRIES_MAX || !fiber_sleep(RETRY_WAIT))
			return NULL;
	}
}

static int follow(struct build *build, struct error *err)
{
	scoped(buffer) held = { 0 };
	int64_t offset = 0;
	while (!build->reply) {
		json_auto_t *reply = poll_build(build, offset, err);
		if (!reply)
			return -1;
		const char *log = json_get_text(reply, "log");
		if (!log)
			return error_foreign_reply(err);
		int64_t end = json_get_int(reply, "log_offset");
		int64_t missed = end - (int64_t)strlen(log) - offset;
		offset = end;

		bool has_ended =
			!text_among(json_get_text(reply, "state"), STRINGS("pending", "running"));
		if (!build->flags.is_quiet) {
			if (missed > 0)
				print_warning("%lld bytes of the log came too fast, and are lost",
					      (long long)missed);
			build_log_show(&held, log, has_ended);
		}
		if (has_ended)
			build->reply = json_incref(reply);
	}

	json_object_del(build->reply, "log");
	const char *why = json_get_text(build->reply, "error");
	if (!json_get_text(build->reply, "content_hash"))
		return error_set(err, ERR_PRECONDITION, "%s", why ? why : "the build has failed");
	return 0;
}

static int start(struct build *build, struct error *err)
{
	struct path template = template_route(build->name.text, build->flags.is_shared);
	struct path route = path_of("%s/builds", template.text);
	json_auto_t *accepted = NULL;
	if (add_flags(build, err) < 0 ||
	    client_post(build->client, route.text, build->body, &accepted, err) < 0)
		return -1;
	const char *id = json_get_text(accepted, "job_id");
	if (!id_valid(id, "bld_"))
		return error_foreign_reply(err);
	build->route = path_of("/v1/builds/%s", id);
	return 0;
}

static int send_context(struct build *build, struct error *err)
{
	if (!build->context.path)
		return 0;
	struct path route = path_of("%s/context", build->route.text);
	struct client_request request = {
		.method = "PUT",
		.path = route.text,
		.produce = build_context_produce,
		.context = &build->context,
		.timeout = UPLOAD_TIMEOUT,
	};
	return client_call(build->client, &request, NULL, err);
}

static void cancel(const struct build *build)
{
	struct path route = path_of("%s:cancel", build->route.text);
	struct client_request request = { "POST", route.text, .timeout = SECONDS(20),
					  .wait = true };
	client_call(build->client, &request, NULL, &(struct error){ 0 });
}

int build_run(struct build *build, struct error *err)
{
	if (start(build, err) < 0)
		return -1;
	if (send_context(build, err) < 0 || follow(build, err) < 0) {
		fiber_clear_interrupt();
		if (!build->reply)
			cancel(build);
		return -1;
	}
	return 0;
}

int build_set_image(struct build *build, const char *image, const char *login, struct error *err)
{
	struct image_ref ref;
	if (image_ref_parse(image, &ref, err) < 0)
		return -1;
	json_auto_t *logins = login ? json_object() : logins_for_registry(ref.host, err);
	if (!logins)
		return -1;
	if (login && logins_add(logins, ref.host, login, err) < 0)
		return -1;
	json_object_set(build->body, "registry_logins", logins);
	return set_text(build->body, "image", image, err);
}

struct path default_template_name(const char *source)
{
	char name[TAR_NAME_MAX];
	pack_name_of(source, name);
	return path_of("%.*s", (int)strcspn(name, "@"), name);
}

int template_for_image(struct client *client, const char *image, struct path *template,
		       struct error *err)
{
	struct path name = default_template_name(image);
	size_t plain = strspn(name.text, LETTERS DIGITS "._-");
	struct digest digest = digest_of(bytes_of_text(image));
	*template = path_of("%.*s-%.12s", (int)lesser(plain, 100), name.text, digest.hex);
	json_auto_t *known = template_variant(client, template->text, err);
	if (known)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return -1;

	scoped(build) build = { .client = client, .body = json_object() };
	fprintf(stderr, "airlock: importing %s as the template %s\n", image, template->text);
	if (build_set_tags(&build, STRINGS(template->text), err) < 0 ||
	    build_set_image(&build, image, getenv("AIRLOCK_REGISTRY_LOGIN"), err) < 0)
		return -1;
	return build_run(&build, err);
}
