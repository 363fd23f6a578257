#include "cli/requests/audit.h"

#include "base/alloc.h"
#include "cli/requests/connect.h"
#include "http/url.h"

int audit_select_sandbox(struct client *client, const char *name, struct buffer *route,
			 struct id *id, struct error *err)
{
	if (find_sandbox(client, name, id, err) == 0) {
		buffer_printf(route, "sandbox_id=%s&", id->text);
		return 0;
	}
	if (err->kind != ERR_NOT_FOUND || !*name)
		return -1;
	*id = (struct id){ 0 };
	scoped(buffer) encoded = { 0 };
	url_encode(name, &encoded);
	auto_free char *probe =
		xformat("/v1/audit?sandbox=%s&order=desc&limit=1", buffer_text(&encoded));
	json_auto_t *page = NULL;
	if (client_get(client, probe, &page, err) < 0)
		return -1;
	if (!json_array_size(json_object_get(page, "data")))
		return error_set(err, ERR_NOT_FOUND,
				 "no such sandbox, and no records of a deleted one: %s", name);
	buffer_printf(route, "sandbox=%s&", buffer_text(&encoded));
	return 0;
}
