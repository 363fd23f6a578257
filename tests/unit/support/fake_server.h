/* The server's own parts on a real database, with a fake node and a fake clock. Hours of queues and
 * timers thus pass in milliseconds.
 *
 * A scenario runs on a fiber in a process of its own, so that it can crash and be followed by a
 * restart. A failed expectation ends that process, and with it the test. */
#pragma once

#include "fake_node.h"
#include "server/parts.h"

extern struct fake_node *fake;
extern struct parts parts;
extern struct caller caller;
extern const struct idempotency no_key;

/* For cmocka: a new installation for each test. */
int fake_server_setup(void **state);
int fake_server_teardown(void **state);
#define SERVER_TEST(name) \
	cmocka_unit_test_setup_teardown(name, fake_server_setup, fake_server_teardown)

/* Each starts the server, which takes over from any earlier one, and runs the scenario. */
void run_server(void (*scenario)(void));
void run_server_until_it_crashes(void (*scenario)(void));

/* Defines a test that is one scenario. */
#define SCENARIO(name)                       \
	static void name##_scenario(void);   \
	static void name(void **state)       \
	{                                    \
		run_server(name##_scenario); \
	}                                    \
	static void name##_scenario(void)

/* The rest is for scenarios. */

#define expect(condition) expect_at(condition, #condition, "", __FILE__, __LINE__)
#define expect_text(found, wanted) expect_text_at(found, wanted, __FILE__, __LINE__)
#define expect_success(call) expect_at((call) >= 0, #call, err.text, __FILE__, __LINE__)
#define expect_state(id, wanted) expect_text(state_of(id), wanted)
/* Compares the node's calls since the last comparison. */
#define expect_calls(wanted) (expect_text(fake->calls, wanted), (void)(fake->calls[0] = 0))

void expect_at(bool holds, const char *what, const char *why, const char *file, int line);
void expect_text_at(const char *found, const char *wanted, const char *file, int line);

void settle(void);          /* returns once nothing is queued or due */
void pass_time(int64_t ms); /* and settles */
void await_hanging_call(void);

/* Both wait until the sandbox runs, and forget the node's calls. The policy is JSON, with ' for ".
 */
struct id new_sandbox(const char *idle_policy);
struct id new_sandbox_from(struct sandbox_request request);
struct id only_sandbox(void); /* for a scenario after a restart */

struct operation submit(struct id id, enum verb verb);
struct operation reread(const struct operation *operation);
const char *outcome_of(const struct operation *operation); /* its state, or its error's code */
const char *state_of(struct id id);                        /* and " for REASON"; or "gone" */
size_t count_snapshots(struct id id);
