/* Tests the queries about events, and about the webhooks that they are delivered to. */
#include "store/tables/history/events.h"
#include "records.h"
#include "store/tables/history/histories.h"
#include "store/tables/history/webhooks.h"
#include "suites.h"

#define OTHER_ORG "org_2"
#define FAR_AHEAD (INT64_MAX / 2)

static int put_histories(void)
{
	if (history_create(db, &(struct sandbox){ "sbx_1", ORG, .name = "one" }, &err) < 0)
		return -1;
	if (history_create(db, &(struct sandbox){ "sbx_user", ORG, .scope = user }, &err) < 0)
		return -1;
	if (history_create(db, &(struct sandbox){ "sbx_other", OTHER_ORG }, &err) < 0)
		return -1;
	return organisation_put(db, &(struct organisation){ OTHER_ORG, "Two", "two" }, &err);
}

static int put_events(int count, struct step step)
{
	json_auto_t *data = json_pack("{ss}", "text", AWKWARD);
	for (int i = 0; i < count; i++)
		if (event_add(db, &step, "command.ended", data, &err) < 0)
			return -1;
	return 0;
}

#define EVENTS(count, ...) succeeds(put_events(count, (struct step){ __VA_ARGS__ }))

/* These two take transactions of their own. The first leaves its count in `number`. */
static int place(void)
{
	size_t count;
	if (transaction_commit(&transaction, &err) < 0 || events_place(db, &count, &err) < 0)
		return -1;
	number = (int64_t)count;
	return transaction_begin(&transaction, db, DURABLE, "test", &err);
}

static int purge_events(int64_t created_before, int64_t kept_per_org)
{
	if (transaction_commit(&transaction, &err) < 0)
		return -1;
	if (events_purge(db, created_before, kept_per_org, &err) < 0)
		return -1;
	return transaction_begin(&transaction, db, DURABLE, "test", &err);
}

static bool range_is(const char *org_id, int64_t first_place, int64_t last_place)
{
	struct event_range range;
	if (events_find_range(db, org_id, &range, &err) < 0)
		return false;
	return range.first == first_place && range.last == last_place;
}

/* Each event becomes its place and its step. */
static int list_events(const struct scope *scope, struct event_range range)
{
	scoped(records) found = { 0 };
	if (event_list(db, ORG, scope, &range, &found, &err) < 0)
		return -1;
	const struct event *events = found.items;
	for (size_t i = 0; i < found.count; i++)
		strings_add(&texts, "%" PRId64 ":%" PRId64, events[i].place, events[i].step);
	return 0;
}

#define lists_events(scope, from, to, all) \
	names(list_events(scope, (struct event_range){ from, to }), all)

static int events_get_places_in_their_organisation(void)
{
	succeeds(put_histories());
	counts(place(), 0);
	EVENTS(1, "sbx_1", 7, .key_id = "key_1");
	EVENTS(1, "sbx_other", 1);
	EVENTS(1, "sbx_without_history", 1);
	EVENTS(1, "sbx_user", 8);
	require(range_is(ORG, 0, 0));
	lists_events(&whole, 0, 0, "");
	counts(place(), 3);
	EVENTS(1, "sbx_1", 9);
	require(range_is(ORG, 1, 2) && range_is(OTHER_ORG, 1, 1));
	counts(place(), 1);
	lists_events(&whole, 1, 9, "1:7 2:8 3:9");
	lists_events(&whole, 2, 2, "2:8");
	lists_events(&project, 1, 9, "2:8");
	lists_events((&(struct scope){ "p", "v" }), 1, 9, "");

	succeeds(event_list(db, ORG, &whole, &(struct event_range){ 1, 1 }, &rows, &err));
	const struct event *event = rows.items;
	require(text_equal(event->sandbox_name, "one") && text_equal(event->key_id, "key_1"));
	require(text_equal(json_get_text(event->data, "text"), AWKWARD));
	return 0;
}

/* There are more events than one transaction places or removes. */
static int events_are_bounded_by_number_and_age(void)
{
	succeeds(purge_events(FAR_AHEAD, 0));
	succeeds(put_histories());
	EVENTS(2, "sbx_other");
	EVENTS(300, "sbx_1");
	do
		succeeds(place());
	while (number);
	succeeds(purge_events(0, 300));
	require(range_is(ORG, 1, 300));
	succeeds(purge_events(0, 10));
	require(range_is(ORG, 291, 300) && range_is(OTHER_ORG, 1, 2));

	succeeds(db_execute(db, "UPDATE events SET created_at = place", NULL, &err));
	counts(events_find_before(db, ORG, 291, &number, &err), 0);
	counts(events_find_before(db, ORG, 295, &number, &err), 294);
	succeeds(purge_events(295, 10));
	require(range_is(ORG, 295, 300) && range_is(OTHER_ORG, 2, 2));

	EVENTS(1, "sbx_1");
	succeeds(purge_events(FAR_AHEAD, 0));
	counts(place(), 1);
	require(range_is(ORG, 300, 301));
	return 0;
}

static int put_webhook(struct webhook webhook)
{
	json_auto_t *target = json_pack("{ss}", "secret", "whsec_plain"), *types = json_array();
	text_copy(webhook.key_id, "key_1");
	webhook.target = target;
	webhook.types = types;
	return webhook_put(db, &webhook, &err);
}

#define WEBHOOK(id, ...) succeeds(put_webhook((struct webhook){ id, ORG, __VA_ARGS__ }))
#define DELIVERY(event, webhook, ...) \
	succeeds(delivery_put(db, &(struct delivery){ event, webhook, "type", __VA_ARGS__ }, &err))
#define due_for(server, retries_max, ids) \
	names_in_any_order(webhook_list_due(db, server, retries_max, &texts, &err), ids)

static int webhooks_are_stored(void)
{
	scoped(webhook) found = { 0 };
	WEBHOOK("wh_a", whole);
	WEBHOOK("wh_b", user);
	finds(webhook_find(db, "wh_a", &found, &err), json_get_text(found.target, "secret"),
	      "whsec_plain");
	leaves("SELECT id FROM webhooks WHERE target LIKE '%whsec_plain%'", "");
	lists(webhook_list(db, ORG, &whole, &first, &rows, &err), "wh_a wh_b");
	lists(webhook_list(db, ORG, &whole, &(struct page){ "wh_a", 9 }, &rows, &err), "wh_b");
	lists(webhook_list(db, ORG, &project, &first, &rows, &err), "wh_b");
	lists(webhook_list(db, OTHER_ORG, &whole, &first, &rows, &err), "");
	DELIVERY("evt_1", "wh_a");
	DELIVERY("evt_1", "wh_b");
	succeeds(webhook_remove(db, "wh_a", &err));
	counts(webhook_count(db, ORG, &number, &err), 1);
	leaves("SELECT webhook_id FROM deliveries", "wh_b");
	return 0;
}

static int webhooks_come_due(void)
{
	succeeds(put_histories());
	WEBHOOK("wh_a");
	WEBHOOK("wh_b", .place = 1);
	EVENTS(2, "sbx_other");
	EVENTS(1, "sbx_1");
	due_for("one", 1, "");
	succeeds(place());
	due_for("one", 1, "wh_a");
	DELIVERY("evt_1", "wh_a", .next_at = FAR_AHEAD);
	DELIVERY("evt_1", "wh_b", .state = DELIVERY_GIVEN_UP);
	due_for("one", 1, "");
	due_for("one", 2, "wh_a");
	DELIVERY("evt_2", "wh_b", .next_at = 1);
	due_for("one", 1, "wh_b");

	struct webhook progress = { "wh_b", .place = 1, .why_disabled = "gone" };
	succeeds(webhook_store_progress(db, &progress, &err));
	due_for("one", 1, "");
	progress.why_disabled[0] = 0;
	succeeds(webhook_store_progress(db, &progress, &err));
	due_for("one", 1, "wh_b");
	return 0;
}

static int one_server_has_a_webhook(void)
{
	WEBHOOK("wh_a");
	DELIVERY("evt_1", "wh_a");
	succeeds(webhook_claim(db, "wh_a", "one", FAR_AHEAD, &err));
	WEBHOOK("wh_a", .place = 1);
	fails(webhook_claim(db, "wh_a", "two", FAR_AHEAD, &err), ERR_BUSY);
	due_for("one", 1, "wh_a");
	due_for("two", 1, "");
	succeeds(webhook_claim(db, "wh_a", "one", 1, &err));
	due_for("two", 1, "wh_a");
	succeeds(webhook_claim(db, "wh_a", "two", FAR_AHEAD, &err));
	fails(webhook_claim(db, "wh_gone", "two", FAR_AHEAD, &err), ERR_BUSY);
	return 0;
}

static int only_finished_deliveries_are_trimmed(void)
{
	scoped(delivery) found = { 0 };
	WEBHOOK("wh_a");
	WEBHOOK("wh_b");
	DELIVERY("evt_1", "wh_a", .next_at = FAR_AHEAD);
	misses(delivery_find_due(db, "wh_a", &found, &err));
	DELIVERY("evt_2", "wh_a", .state = DELIVERY_GIVEN_UP);
	DELIVERY("evt_2", "wh_b", .state = DELIVERY_GIVEN_UP);
	DELIVERY("evt_3", "wh_a", .state = DELIVERY_DELIVERED);
	DELIVERY("evt_4", "wh_a", .next_at = 2);
	DELIVERY("evt_5", "wh_a", .body = AWKWARD, .failure = "cut \xc3", .next_at = 1);
	finds(delivery_find_due(db, "wh_a", &found, &err), found.body, AWKWARD);
	counts(delivery_count_retrying(db, "wh_a", &number, &err), 3);
	succeeds(delivery_trim(db, "wh_a", 2, &err));
	lists(delivery_list(db, "wh_a", &(struct page){ "evt_4", 2 }, &rows, &err), "evt_3 evt_2");
	succeeds(delivery_trim(db, "wh_a", 1, &err));
	lists(delivery_list(db, "wh_a", &first, &rows, &err), "evt_5 evt_4 evt_3 evt_1");
	lists(delivery_list(db, "wh_b", &first, &rows, &err), "evt_2");
	return 0;
}

int test_events(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(events_get_places_in_their_organisation),
		FIXTURE_TEST(events_are_bounded_by_number_and_age),
		FIXTURE_TEST(webhooks_are_stored),
		FIXTURE_TEST(webhooks_come_due),
		FIXTURE_TEST(one_server_has_a_webhook),
		FIXTURE_TEST(only_finished_deliveries_are_trimmed),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	return failed;
}
