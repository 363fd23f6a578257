/* Tests the queries about sessions. */
#include "records.h"
#include "suites.h"

static int sessions(void)
{
	scoped(session) found = { 0 };
	SESSION("a", "sbx_1", .state = SESSION_CLOSED, .pid = 7, .created_at = 1, .revoked_at = 3);
	SESSION("b", "sbx_1", .state = SESSION_OPEN, .pid = 7, .created_at = 2);
	SESSION("c", "sbx_1", .kind = SESSION_TERMINAL, .token_expires_at = 10, .updated_at = 9);
	require(session_find(db, "sbx_1", "b", &found, &err) == 0 && found.pid == 7);
	misses(session_find(db, "sbx_2", "b", &found, &err));
	finds(session_find_by_token(db, "token_c", &found, &err), found.id, "c");
	finds(session_find_by_pid(db, "sbx_1", 7, &found, &err), found.id, "b");
	misses(session_find_by_pid(db, "sbx_1", 0, &found, &err));
	lists(session_list(db, "sbx_1", "", &first, &rows, &err), "a b c");
	lists(session_list(db, "sbx_1", "terminal", &first, &rows, &err), "c");
	counts(session_revoked_at(db, "sbx_1", "a", &number, &err), 3);
	counts(session_count(db, "sbx_1", &number, &err), 3);
	counts(session_count_open(db, "sbx_1", &number, &err), 1);
	counts(session_count_pending(db, "sbx_1", 9, &number, &err), 1);
	counts(session_count_pending(db, "sbx_1", 10, &number, &err), 0);
	names(session_list_old(db, "sbx_1", 10, 0, &texts, &err), "b a");
	names(session_list_old(db, "sbx_1", 11, 2, &texts, &err), "a");
	succeeds(purge(session_purge, 9));
	succeeds(session_remove(db, "sbx_1", "c", &err));
	leaves("SELECT id FROM sessions", "b");
	return 0;
}

static int open_sessions_are_copied(void)
{
	scoped(session) found = { 0 };
	SESSION("a", "sbx_1", .state = SESSION_CLOSED);
	for (int64_t seq = 1; seq <= 2; seq++) {
		SESSION("b", "sbx_1", .state = SESSION_OPEN, .last_seq = seq,
			.token_expires_at = 9);
		succeeds(session_copy_open(db, "sbx_1", "snp_1", &err));
		finds(session_find(db, "snp_1", "b", &found, &err), found.token_digest.hex, "1b");
		require(found.last_seq == seq && found.token_expires_at == 0);
	}
	succeeds(session_remove_all(db, "sbx_1", &err));
	leaves("SELECT sandbox_id || id FROM sessions", "snp_1b");
	return 0;
}

int test_sessions(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(sessions),
		FIXTURE_TEST(open_sessions_are_copied),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	return failed;
}
