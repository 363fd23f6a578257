#include "control/sandboxes/execution/runners.h"

#include <uthash.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"
#include "base/text.h"

#define RETRY_AFTER SECONDS(5)

struct entry {
	struct runner runner;
	struct runners *owner;
	UT_hash_handle hh;
};

struct runners {
	runner_step *step;
	void *context;
	bool retries;
	struct entry *by_sandbox;
	struct waitq one_ended;
	bool is_draining, is_stopping;
};

struct runners *runners_new(runner_step *step, void *context, bool retries)
{
	struct runners *runners = xzalloc(sizeof(*runners));
	*runners = (struct runners){ step, context, retries };
	return runners;
}

static void take_steps(struct runners *runners, struct runner *runner)
{
	while (runner->kicked && !runners->is_stopping) {
		runner->kicked = false;
		struct error err;
		if (runners->step(runners->context, runner, &err) == 0)
			continue;
		if (runners->is_stopping || runner->parked || !runners->retries)
			return;
		log_error("%s: %s; trying again", runner->sandbox_id, err.text);
		runner->kicked = true;
		fiber_sleep(RETRY_AFTER);
	}
}

static void run(void *arg)
{
	auto_free struct entry *entry = arg;
	struct runners *runners = entry->owner;
	take_steps(runners, &entry->runner);
	HASH_DEL(runners->by_sandbox, entry);
	waitq_wake(&runners->one_ended);
}

static struct entry *find(const struct runners *runners, const char *sandbox_id)
{
	struct entry *entry;
	HASH_FIND_STR(runners->by_sandbox, sandbox_id, entry);
	return entry;
}

void runners_kick(struct runners *runners, const char *sandbox_id)
{
	struct entry *entry = find(runners, sandbox_id);
	if (entry) {
		entry->runner.kicked = true;
		return;
	}
	entry = xzalloc(sizeof(*entry));
	entry->owner = runners;
	entry->runner.kicked = true;
	text_copy(entry->runner.sandbox_id, sandbox_id);
	struct error err;
	if (fiber_spawn(run, entry, &err) < 0) {
		log_error("%s: %s; its operations wait for the next one", sandbox_id, err.text);
		free(entry);
		return;
	}
	HASH_ADD_STR(runners->by_sandbox, runner.sandbox_id, entry);
}

bool runners_is_busy(const struct runners *runners, const char *sandbox_id)
{
	return find(runners, sandbox_id);
}

void runners_await(struct runners *runners, const char *sandbox_id)
{
	while (runners_is_busy(runners, sandbox_id))
		waitq_wait(&runners->one_ended, NEVER);
}

bool runners_await_all(struct runners *runners, int64_t deadline)
{
	while (runners->by_sandbox)
		if (!waitq_wait(&runners->one_ended, deadline))
			return false;
	return true;
}

void runners_drain(struct runners *runners)
{
	runners->is_draining = true;
}

bool runners_are_draining(const struct runners *runners)
{
	return runners->is_draining;
}

void runners_stop(struct runners *runners)
{
	runners->is_stopping = true;
}

bool runners_are_stopping(const struct runners *runners)
{
	return runners->is_stopping;
}
