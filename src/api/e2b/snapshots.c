/* Routes for snapshots. To E2B they are templates, so templates.c deletes them. */
#include "control/sandboxes/execution/workflows.h"

#include "api/e2b/handlers.h"
#include "api/e2b/names.h"
#include "api/e2b/paging.h"
#include "http/url.h"

static json_t *snapshot_view(const struct snapshot *snapshot)
{
	struct path id = e2b_snapshot_id(snapshot);
	return json_pack("{ss s[s*]}", "snapshotID", id.text, "names",
			 snapshot->label[0] ? id.text : NULL);
}

int e2b_take_snapshot(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	scoped(snapshot) snapshot = { 0 };
	struct snapshot_request request = { TIER_MANUAL, NULL, true };

	const char *name = "";
	if (e2b_read_body(call, STRINGS("name", "memory"), err) < 0 ||
	    member_text(call->body, "name", &name, err) < 0 ||
	    member_bool(call->body, "memory", &request.with_memory, err) < 0 ||
	    e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0)
		return -1;
	struct path label = e2b_snapshot_label(name);
	scoped(template) namesake = { 0 };
	scoped(variant) variant = { 0 };
	if (*name &&
	    e2b_find_template(call, name, &(struct path){ 0 }, &namesake, &variant, err) == 0)
		return error_set(err, ERR_CONFLICT, "a template has the name %.128s", name);
	if (*name && err->kind != ERR_NOT_FOUND)
		return -1;
	request.label = *name ? label.text : NULL;
	if (workflow_snapshot(call->services->sandboxes, &call->caller, sandbox.id, &request,
			      &snapshot, err) < 0)
		return -1;
	return e2b_reply(call, 201, snapshot_view(&snapshot));
}

struct filter {
	struct e2b_call *call;
	struct buffer sandbox, name;
};

static void filter_clear(struct filter *filter)
{
	buffer_clear(&filter->sandbox);
	buffer_clear(&filter->name);
}

/* A name without a tag fits every tag. */
static bool filter_matches(const struct filter *filter, const struct snapshot *snapshot)
{
	struct path id = e2b_snapshot_id(snapshot);
	const char *rest = text_after(id.text, buffer_text(&filter->name));
	return snapshot->state == SNAPSHOT_READY &&
	       (!filter->name.len || (rest && (!*rest || *rest == ':'))) &&
	       (!filter->sandbox.len ||
		text_among(buffer_text(&filter->sandbox),
			   STRINGS(snapshot->sandbox_id, id_digits(snapshot->sandbox_id).text)));
}

static int fetch(void *context, const struct page *page, struct records *batch, struct error *err)
{
	const struct filter *filter = context;
	struct e2b_call *call = filter->call;
	return snapshots_list(call->services->sandboxes, &call->caller, "", page, batch, err);
}

static int show(void *filter, const void *snapshot, json_t **view, struct error *err)
{
	*view = filter_matches(filter, snapshot) ? snapshot_view(snapshot) : NULL;
	return 0;
}

int e2b_list_snapshots(struct e2b_call *call, struct error *err)
{
	scoped(filter) filter = { call };
	if (query_get(call->query, "sandboxID", &filter.sandbox, err) < 0 ||
	    query_get(call->query, "name", &filter.name, err) < 0)
		return -1;
	return e2b_reply_page(call, "snap_", NEWEST_FIRST,
			      &(struct listing){ fetch, show, &filter }, err);
}
