/* Tests the queries about when sandboxes expire, and which of their ports are public. */
#include "store/tables/sandboxes/expiry.h"
#include "records.h"
#include "store/tables/sandboxes/ports.h"
#include "suites.h"

static int expiry_clocks(void)
{
	struct expiry found = { 0 };
	SANDBOX("sbx_2", .state = SANDBOX_PAUSED);
	SANDBOX("sbx_3", .state = SANDBOX_STOPPED);
	succeeds(expiry_note_use(db, "sbx_1", 20, 10, &err));
	succeeds(expiry_note_use(db, "sbx_1", 15, 12, &err));
	succeeds(expiry_note_use(db, "sbx_2", 5, 5, &err));
	succeeds(expiry_note_use(db, "sbx_3", 1, 1, &err));
	succeeds(expiry_note_use(db, "sbx_gone", 1, 1, &err));
	misses(expiry_find(db, "sbx_gone", &found, &err));
	succeeds(expiry_find(db, "sbx_1", &found, &err));
	require(found.accessed_at == 20 && found.commanded_at == 12 && found.due_at == NEVER);
	names(expiry_list_idle_in_memory(db, "", 20, &texts, &err), "sbx_2 sbx_1");
	names(expiry_list_idle_in_memory(db, "", 19, &texts, &err), "sbx_2");
	succeeds(expiry_set_due(db, "sbx_1", 9, &err));
	succeeds(expiry_set_due(db, "sbx_3", 8, &err));
	names(expiry_list_due(db, "", 9, &texts, &err), "sbx_3 sbx_1");

	require(found.ends_at == NEVER && found.terms.ending == VERB_DELETE);
	found.ends_at = 5;
	found.terms = (struct expiry_terms){ 6, VERB_STOP, 7 };
	succeeds(expiry_put_terms(db, &found, &err));
	succeeds(expiry_note_use(db, "sbx_1", 30, 30, &err));
	succeeds(expiry_find(db, "sbx_1", &found, &err));
	require(found.ends_at == 5 && found.terms.term_ms == 6 && found.terms.retention_ms == 7);
	require(found.terms.ending == VERB_STOP && found.accessed_at == 30 && found.due_at == 0);
	return 0;
}

static int ports_and_their_defaults(void)
{
	scoped(port_defaults) defaults = { 0 };
	struct exposure port;
	require(port_defaults_find(db, "sbx_1", &defaults, &err) == 0 && !defaults.is_public);
	require(exposure_find(db, "sbx_1", 80, &port, &err) == 0 && !port.is_public);
	defaults.is_public = true;
	json_object_set_new(defaults.proxy_options, "mask", json_string(AWKWARD));
	succeeds(port_defaults_put(db, "sbx_1", &defaults, &err));
	finds(port_defaults_find(db, "sbx_1", &defaults, &err),
	      json_get_text(defaults.proxy_options, "mask"), AWKWARD);
	require(exposure_find(db, "sbx_1", 80, &port, &err) == 0 && port.is_public);
	succeeds(exposure_put(db, &(struct exposure){ "sbx_1", 443 }, &err));
	succeeds(exposure_put(db, &(struct exposure){ "sbx_1", 80, PROTOCOL_HTTP }, &err));
	require(exposure_find(db, "sbx_1", 80, &port, &err) == 0 && !port.is_public);
	succeeds(exposure_list(db, "sbx_1", &rows, &err));
	require(rows.count == 2 && ((struct exposure *)rows.items)->port == 80);
	return 0;
}

int test_expiry(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(expiry_clocks),
		FIXTURE_TEST(ports_and_their_defaults),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	return failed;
}
