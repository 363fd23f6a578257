/* The tests of the tables, by subject. Each returns how many have failed. */
#pragma once

int test_accounts(void);
int test_builds(void);
int test_cluster(void);
int test_events(void);
int test_expiry(void);
int test_histories(void);
int test_sandboxes(void);
int test_secrets(void);
int test_sessions(void);
int test_snapshots(void);
int test_templates(void);
