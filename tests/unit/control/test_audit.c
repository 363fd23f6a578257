/* The audit log in the store, on both engines: its bounds, its summaries and its searches. */
#include <inttypes.h>

#include "db_fixture.h"
#include "store/tables/egress/audit_detail.h"
#include "store/tables/egress/audit_shares.h"

#define ONE "sbx_1"
#define OTHER "sbx_0123456789"

static const struct audit_limits limits = { .per_share = 3, .in_all = 4, .summaries = 2 };
static const struct scope whole = { "", "" }, project = { "p", "" };
static int64_t clock_ms; /* each event takes one, and it is that record's id too */

/* An allowed GET of the first sandbox, unless the record says otherwise. */
static int put_event(struct audit_record record)
{
	struct audit_record *const all[] = { &record };
	record.created_at = ++clock_ms;
	record.events = 1;
	text_print(record.id, "%06" PRId64, clock_ms);
	text_copy(record.who.org_id, ORG);
	if (!record.who.sandbox_id[0])
		text_copy(record.who.sandbox_id, ONE);
	if (!record.decision[0])
		text_copy(record.decision, "allow");
	if (!record.method[0])
		text_copy(record.method, "GET");
	text_copy(record.kind, record.share == AUDIT_SECRETS ? "secret" : "http");
	return audit_append(db, (const struct audit_record *const *)all, 1, &limits, &err);
}
#define EVENT(...) succeeds(put_event((struct audit_record){ __VA_ARGS__ }))

/* As "decision method host/path xCOUNT FIRST-LAST dropped...". */
static void describe(const struct audit_record *record, struct buffer *out)
{
	buffer_printf(out, "%s %s %s%s x%" PRId64 " %" PRId64 "-%" PRId64, record->decision,
		      record->method, record->host, record->path, record->events,
		      record->created_at, audit_last_time(record));
	for (enum audit_detail detail = 0; detail < DETAIL_COUNT; detail++)
		if (record->dropped & 1 << detail)
			buffer_printf(out, " %s", audit_detail_names[detail]);
}

static int list(const struct audit_filter *filter, const struct page *page)
{
	records_clear(&rows);
	return audit_list(db, ORG, &whole, filter, page, &rows, &err);
}

static bool log_reads(const char *expected)
{
	if (list(&(struct audit_filter){ 0 }, &(struct page){ .limit = 100 }) < 0)
		return false;
	for (size_t i = 0; i < rows.count; i++) {
		scoped(buffer) line = { 0 };
		describe((struct audit_record *)rows.items + i, &line);
		strings_add(&texts, "%s;", buffer_text(&line));
	}
	return texts_are(expected);
}

static bool has_ids(const struct audit_filter *filter, const struct page *page, const char *ids)
{
	if (list(filter, page) < 0)
		return false;
	for (size_t i = 0; i < rows.count; i++)
		strings_add(&texts, "%" PRId64, ((struct audit_record *)rows.items)[i].created_at);
	return texts_are(ids);
}
#define selects(ids, ...) \
	require(has_ids(&(struct audit_filter){ __VA_ARGS__ }, &(struct page){ .limit = 100 }, ids))

static int a_flood_of_paths_leaves_a_count_of_everything(void)
{
	clock_ms = 0;
	EVENT(.method = "POST", .host = "a", .path = "/leak");
	EVENT(.decision = "deny", .host = "b", .reason = "no");
	EVENT(.share = AUDIT_SECRETS, .host = "a", .path = "/kept");
	for (int i = 0; i < 20; i++)
		EVENT(.host = "a", .path = { '/', (char)('a' + i) });
	require(log_reads(
		"allow POST a x1 1-1 path; deny GET b x1 2-2 reason; "
		"allow GET a/kept x1 3-3; allow GET a x17 4-20 times path; "
		"allow GET a/r x1 21-21; allow GET a/s x1 22-22; allow GET a/t x1 23-23;"));
	selects("4 21 22 23", .since = 20);
	return 0;
}

static int a_flood_of_hosts_and_methods_costs_only_later_events_their_detail(void)
{
	clock_ms = 0;
	EVENT(.method = "POST", .host = "first");
	for (int i = 0; i < 10; i++)
		EVENT(.method = { 'M', (char)('a' + i) }, .host = "odd");
	for (int i = 0; i < 10; i++)
		EVENT(.host = { (char)('a' + i) }, .rule = "wide");
	EVENT(.method = "POST", .host = "first");
	EVENT(.method = "PUT", .host = "late", .rule = "narrow");
	EVENT(.decision = "deny", .host = "refused");
	for (int i = 0; i < 3; i++)
		EVENT(.host = "z");
	require(log_reads("allow POST first x2 1-22 times; allow Ma odd x1 2-2; "
			  "allow  odd x9 3-11 times method; allow GET  x10 12-21 times host; "
			  "allow PUT  x1 23-23 host rule; deny GET refused x1 24-24; "
			  "allow GET z x1 25-25; allow GET z x1 26-26; allow GET z x1 27-27;"));
	counts(audit_count_summaries(db, &number, &err), 6);
	return 0;
}

static int the_largest_share_gives_way_and_all_of_a_trail_expires_together(void)
{
	clock_ms = 0;
	EVENT(.who.sandbox_id = OTHER, .host = "o");
	EVENT(.share = AUDIT_SECRETS, .host = "s", .path = "/");
	for (int i = 0; i < 3; i++)
		EVENT(.host = "a", .path = "/");
	succeeds(db_execute(db, "UPDATE audit_shares SET updated_at = 10 + share", NULL, &err));
	succeeds(transaction_commit(&transaction, &err));
	succeeds(audit_trim(db, &(struct audit_limits){ .in_all = 3, .summaries = 2 }, &err));
	require(log_reads("allow GET o x1 1-1; allow GET s/ x1 2-2; "
			  "allow GET a x2 3-4 times path; allow GET a/ x1 5-5;"));

	succeeds(audit_trim(db, &(struct audit_limits){ .in_all = 0, .summaries = 2 }, &err));
	succeeds(audit_purge(db, 10, &err));
	selects("1 2 3", 0);
	succeeds(audit_purge(db, 11, &err));
	selects("2 3", 0);
	succeeds(audit_purge(db, 12, &err));
	names(db_texts(db, "SELECT id FROM audit UNION SELECT sandbox_id FROM audit_shares", NULL,
		       &texts, &err),
	      "");
	return 0;
}

static int filters(void)
{
	clock_ms = 0;
	EVENT(.who = { .sandbox_id = OTHER, .name = "a_%" }, .host = "a");
	EVENT(.share = AUDIT_SECRETS, .secret_name = "n", .secret_id = "sec_1");
	EVENT(.decision = "deny", .host = "a");
	selects("3 2", ONE, .newest_first = true);
	selects("2", .kind = "secret");
	selects("3", .decision = "deny");
	selects("1 3", .host = "a");
	selects("2", .secret = "n");
	selects("2", .secret = "sec_1");
	selects("2 3", .since = 2);
	selects("3 2", .newer_than = "000001", .newest_first = true);
	for (const char *const *name = STRINGS("a_%", "56789", "sbx_0", OTHER); *name; name++)
		selects("1", .sandbox = *name);
	for (const char *const *name = STRINGS("a", "6789", "12345", "%%%%%", "x" OTHER); *name;
	     name++)
		selects("", .sandbox = *name);
	records_clear(&rows);
	succeeds(audit_list(db, ORG, &project, &(struct audit_filter){ 0 },
			    &(struct page){ .limit = 9 }, &rows, &err));
	require(!rows.count);
	succeeds(audit_list(db, "org_2", &whole, &(struct audit_filter){ ONE },
			    &(struct page){ .limit = 9 }, &rows, &err));
	require(!rows.count);
	return 0;
}

static int a_search_in_many_steps_misses_nothing(void)
{
	succeeds(db_execute(
		db,
		"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers "
		"WHERE n < 9000) INSERT INTO audit (id, org_id, sandbox_id, share, kind, decision, "
		"port, events, created_at) SELECT CAST(10000 + n AS TEXT), '" ORG "', '" ONE
		"', 0, "
		"'dns', CASE WHEN n IN (1, 4000, 4001, 5000, 5001, 9000) THEN 'deny' ELSE 'allow' "
		"END, 0, 1, n FROM numbers",
		NULL, &err));
	succeeds(transaction_commit(&transaction, &err));
	selects("1 4000 4001 5000 5001 9000", .decision = "deny");
	selects("9000 5001 5000 4001 4000 1", ONE, .decision = "deny", .newest_first = true);
	struct audit_filter denied = { .decision = "deny" };
	require(has_ids(&denied, &(struct page){ "10001", 3 }, "4000 4001 5000"));
	selects("", .host = "none");
	return 0;
}

int main(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(a_flood_of_paths_leaves_a_count_of_everything),
		FIXTURE_TEST(a_flood_of_hosts_and_methods_costs_only_later_events_their_detail),
		FIXTURE_TEST(the_largest_share_gives_way_and_all_of_a_trail_expires_together),
		FIXTURE_TEST(filters),
		FIXTURE_TEST(a_search_in_many_steps_misses_nothing),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	return failed != 0;
}
