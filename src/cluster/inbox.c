#include "cluster/inbox.h"

#include "cluster/notices.h"

static void note_change_of_nodes(struct inbox *inbox)
{
	fleet_forget(inbox->fleet);
	membership_renew_soon(inbox->membership); /* which reads whether this node is to drain */
	ticker_hasten(&inbox->nodes_changed);
}

static void catch_up_after_gap(struct inbox *inbox)
{
	notifier_wake_all(inbox->operations->notifier);
	audit_log_wake_readers(inbox->audit);
	ticker_hasten(&inbox->key_revoked);
	note_change_of_nodes(inbox);
}

static void receive(void *context, const char *text)
{
	struct inbox *inbox = context;
	if (!text) {
		catch_up_after_gap(inbox);
		return;
	}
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

int inbox_listen(struct inbox *inbox, const char *audience, struct error *err)
{
	return notices_listen(inbox->operations->db, audience, receive, inbox, err);
}
