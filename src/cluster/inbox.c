#include "cluster/inbox.h"

#include "cluster/notices.h"

static void note_change_of_nodes(struct inbox *inbox)
{
	fleet_forget(inbox->fleet);
	membership_renew_soon(inbox->membership); /* which reads whether this node is to drain */
	ticker_hasten(&inbox->nodes_changed);
}

static void receive(struct inbox *inbox, const char *text)
{
	switch (text[0]) {
	case NOTIFY_QUEUED:
		if (id_valid(text + 1, "sbx_"))
			runners_kick(inbox->operations->runners, text + 1);
		break;
	case NOTIFY_CHANGED:
		notifier_wake(inbox->operations->notifier, text + 1);
		break;
	case NOTIFY_AUDITED:
		audit_log_wake_readers(inbox->audit);
		break;
	case NOTIFY_GARBAGE:
		collector_wake(inbox->collector);
		break;
	case NOTIFY_POOLS:
		pools_review_soon(inbox->pools);
		break;
	case NOTIFY_REVOKED:
		ticker_hasten(&inbox->key_revoked);
		break;
	case NOTIFY_NODES:
		note_change_of_nodes(inbox);
		break;
	default: /* a later release's */
		break;
	}
}

static int read_notices(struct inbox *inbox, struct http_call *call, struct error *err)
{
	struct bytes rest;
	if (http_call_body(call, NOTICES_BYTES_MAX, &rest, err) < 0)
		return -1;
	for (struct bytes line; bytes_split_at(&rest, "\n", &line);) {
		char text[ID_SIZE + 1];
		if (text_print(text, "%.*s", (int)line.len, (const char *)line.at))
			receive(inbox, text);
	}
	return 0;
}

bool inbox_serve(struct inbox *inbox, struct http_call *call)
{
	if (!inbox->token || !member_call_is(call, inbox->token, NOTICES_ROUTE))
		return false;
	struct error err;
	member_call_answer(call, read_notices(inbox, call, &err) < 0 ? &err : NULL);
	return true;
}
