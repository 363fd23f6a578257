/* Tests the store's queries on both engines. The subjects share one program, so that PostgreSQL is
 * set up only once. */
#include "store/suites.h"

int main(void)
{
	int failed = 0;
	failed += test_accounts();
	failed += test_builds();
	failed += test_cluster();
	failed += test_events();
	failed += test_expiry();
	failed += test_histories();
	failed += test_sandboxes();
	failed += test_secrets();
	failed += test_sessions();
	failed += test_snapshots();
	failed += test_templates();
	return failed != 0;
}
