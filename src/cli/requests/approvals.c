#include "cli/requests/approvals.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "cli/io/prompt.h"
#include "command/print.h"

/* A command that ends sooner costs no request. */
#define POLLED_EVERY 400

int approval_answer(struct client *client, const char *id, enum answer answer, struct error *err)
{
	if (!id_valid(id, "apr_"))
		return error_set(err, ERR_NOT_FOUND,
				 "no such question: %s; see `airlock approvals`", id);
	if (answer == REJECT)
		return client_post(client, path_of("/v1/approvals/%s:reject", id).text, NULL, NULL,
				   err);
	json_auto_t *consent = json_pack("{sb sb}", "once", answer == APPROVE_ONCE, "narrow",
					 answer == APPROVE_PATH);
	return client_post(client, path_of("/v1/approvals/%s:approve", id).text, consent, NULL,
			   err);
}

struct asker {
	struct client *client;
	struct id sandbox;
	struct fiber *fiber; /* NULL until it runs */
	bool is_stopping, has_ended;
	struct waitq ended;
	struct id newest; /* of the questions that have been announced */
};

static bool policy_asks(const struct asker *asker)
{
	struct path route = path_of("/v1/sandboxes/%s/network-policy", asker->sandbox.text);
	json_auto_t *policy = NULL;
	client_get(asker->client, route.text, &policy, &(struct error){ 0 });
	return text_equal(json_get_text(json_object_get(policy, "egress"), "default_action"),
			  "ask");
}

/* The oldest comes first. A failure gives none, and the next poll tries again. */
static json_t *list_questions(const struct asker *asker)
{
	struct path route = path_of("/v1/approvals?sandbox_id=%s", asker->sandbox.text);
	json_t *questions = NULL;
	client_list(asker->client, route.text, &questions, &(struct error){ 0 });
	return questions;
}

static char *describe(const json_t *question)
{
	const char *method = json_get_text(question, "method");
	char *text = xformat(
		"%s %s:%lld%s", method ?: "a connection to", json_get_text(question, "host") ?: "",
		(long long)json_get_int(question, "port"), json_get_text(question, "path") ?: "");
	text_make_printable(text);
	return text;
}

static void announce(struct asker *asker, const json_t *questions)
{
	for (size_t i = 0; i < json_array_size(questions); i++) {
		const json_t *question = json_array_get(questions, i);
		const char *id = json_get_text(question, "id") ?: "";
		if (strcmp(id, asker->newest.text) <= 0)
			continue;
		text_copy(asker->newest.text, id);
		auto_free char *what = describe(question);
		print_warning("%s waits for `airlock approve %s`", what, id);
	}
}

static bool is_still_first(const struct asker *asker, const char *id)
{
	json_auto_t *questions = list_questions(asker);
	return text_equal(json_get_text(json_array_get(questions, 0), "id"), id);
}

static bool parse_answer(const char *line, enum answer *answer)
{
	static const struct {
		const char *letter, *word;
		enum answer answer;
	} answers[] = {
		{ "y", "yes", APPROVE_HOST },
		{ "p", "path", APPROVE_PATH },
		{ "o", "once", APPROVE_ONCE },
		{ "n", "no", REJECT },
	};
	FOREACH(each, answers) {
		*answer = each->answer;
		if (text_among_any_case(line, STRINGS(each->letter, each->word)))
			return true;
	}
	return false;
}

/* Returns false if the question has been settled otherwise, or the command has ended. */
static bool await_answer(const struct asker *asker, const json_t *question, struct prompt *prompt,
			 enum answer *answer)
{
	const char *choices =
		json_get_text(question, "method")
			? "Allow it? [y]es from now on, this [p]ath from now on, [o]nce, [n]o: "
			: "Allow it? [y]es from now on, [o]nce, [n]o: ";
	prompt_say(prompt, choices);
	scoped(buffer) line = { 0 };
	while (!asker->is_stopping && is_still_first(asker, json_get_text(question, "id"))) {
		if (!prompt_read_line(prompt, POLLED_EVERY, &line))
			continue;
		if (parse_answer(buffer_text(&line), answer))
			return true;
		prompt_say(prompt, choices);
	}
	prompt_say(prompt, "(it waits no longer)\n");
	return false;
}

static void ask(const struct asker *asker, const json_t *question)
{
	scoped(prompt) prompt = { 0 };
	if (!prompt_open(&prompt))
		return;
	auto_free char *what = describe(question);
	auto_free char *heading = xformat("\nairlock: the sandbox asks for %s\n", what);
	prompt_say(&prompt, heading);
	enum answer answer;
	if (!await_answer(asker, question, &prompt, &answer))
		return;
	struct error err;
	if (approval_answer(asker->client, json_get_text(question, "id"), answer, &err) < 0 &&
	    !asker->is_stopping)
		report_error(&err);
}

static void poll_questions(struct asker *asker)
{
	if (asker->is_stopping || !fiber_sleep(POLLED_EVERY) || !policy_asks(asker))
		return;
	do {
		json_auto_t *questions = list_questions(asker);
		if (!prompt_is_possible())
			announce(asker, questions);
		else if (json_array_size(questions))
			ask(asker, json_array_get(questions, 0));
	} while (!asker->is_stopping && fiber_sleep(POLLED_EVERY));
}

static void run_asker(void *arg)
{
	struct asker *asker = arg;
	asker->fiber = fiber_self();
	poll_questions(asker);
	asker->has_ended = true;
	waitq_wake(&asker->ended);
}

struct asker *asker_start(struct client *client, const char *sandbox_id, bool is_verbose)
{
	if (!is_verbose && !prompt_is_possible())
		return NULL;
	auto_free struct asker *asker = xzalloc(sizeof(*asker));
	asker->client = client;
	text_copy(asker->sandbox.text, sandbox_id);
	if (fiber_spawn(run_asker, asker, &(struct error){ 0 }) < 0)
		return NULL;
	return take(asker);
}

void asker_free(struct asker *asker)
{
	if (!asker)
		return;
	asker->is_stopping = true;
	if (asker->fiber && !asker->has_ended)
		fiber_interrupt(asker->fiber);
	while (!asker->has_ended)
		waitq_wait_regardless(&asker->ended);
	free(asker);
}
