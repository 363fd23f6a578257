#include "cli/requests/secrets.h"

#include "base/file.h"
#include "cli/requests/body.h"
#include "http/url.h"

int secrets_named(struct client *client, const char *name, json_t **secrets, struct error *err)
{
	scoped(buffer) route = { 0 };
	buffer_add_text(&route, "/v1/secrets?name=");
	url_encode(name, &route);
	return client_list(client, buffer_text(&route), secrets, err);
}

json_t *secret_store(struct client *client, const char *name, const char *kind, json_t *scope,
		     json_t *rotation, struct error *err)
{
	json_auto_t *creation = json_pack("{sO}", "scope", scope);
	json_auto_t *reply = NULL;
	if (set_text(creation, "kind", kind, err) < 0 || set_text(creation, "name", name, err) < 0)
		return NULL;
	json_object_update(creation, rotation);
	if (client_post(client, "/v1/secrets", creation, &reply, err) == 0)
		return json_incref(reply);
	/* A conflict names the secret that is in the way. */
	if (err->kind != ERR_CONFLICT || !err->detail_count || !id_valid(err->details[0].value, ""))
		return NULL;
	struct path route = path_of("/v1/secrets/%s:rotate", err->details[0].value);
	if (client_post(client, route.text, rotation, &reply, err) < 0)
		return NULL;
	return json_incref(reply);
}
