#include "gateway/approvals.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/id.h"
#include "gateway/daemon_link.h"
#include "gateway/gateway.h"

#define POLLED_EVERY 200
#define APPLICANTS_MAX 64 /* of one question */
#define CUT_MARK " ..."   /* no path has a blank, so a cut one passes for no whole one */

/* It is freed by its own fiber, once no applicant waits. */
struct question {
	struct buffer subject; /* the fields of GATEWAY_ASK */
	struct id id;
	unsigned applicants;
	enum { OPEN, GRANTED, REFUSED } state;
	struct error refusal;
	struct waitq changed;
	struct question *prev, *next;
};

static struct question *questions; /* those that are open */

static void put_subject(const struct applicant *applicant, struct buffer *fields)
{
	field_put_text(fields, GF_HOST, destination_host(applicant->to).text);
	field_put_u64(fields, GF_PORT, applicant->to->port);
	const struct request_facts *request = applicant->request;
	if (!request)
		return;
	size_t length = strcspn(request->target, "?");
	size_t shown = lesser(length, GATEWAY_ASKED_PATH_MAX - strlen(CUT_MARK));
	auto_free char *path =
		xformat("%.*s%s", (int)shown, request->target, shown < length ? CUT_MARK : "");
	field_put_text(fields, GF_METHOD, request->method);
	field_put_text(fields, GF_PATH, path);
}

static int open_at_daemon(struct question *question, struct error *err)
{
	scoped(buffer) request = { 0 }, answer = { 0 };
	buffer_add(&request, buffer_bytes(&question->subject));
	if (daemon_ask(GATEWAY_ASK, &request, &answer, err) < 0)
		return -1;
	text_copy(question->id.text, field_get_text(buffer_bytes(&answer), GF_APPROVAL) ?: "");
	return 0;
}

static int ask_about(const struct question *question, enum gateway_message type, bool *is_allowed,
		     struct error *err)
{
	scoped(buffer) request = { 0 }, answer = { 0 };
	field_put_text(&request, GF_APPROVAL, question->id.text);
	if (daemon_ask(type, &request, &answer, err) < 0)
		return -1;
	*is_allowed = field_get_u64(buffer_bytes(&answer), GF_ALLOWED);
	return 0;
}

/* The question is in the database, so it outlasts a short absence of the daemon. */
static int await_answer(const struct question *question, struct error *err)
{
	int64_t give_up_at = deadline_in(GATEWAY_UNCHECKED_MAX_MS);
	while (fiber_sleep(POLLED_EVERY) && question->applicants) {
		bool is_allowed = false;
		if (ask_about(question, GATEWAY_POLL, &is_allowed, err) == 0)
			give_up_at = deadline_in(GATEWAY_UNCHECKED_MAX_MS);
		else if (err->kind != ERR_CAPACITY || now_ms() > give_up_at)
			return -1;
		if (is_allowed)
			return 0;
	}
	return error_set(err, ERR_FORBIDDEN, "nobody waits for the answer");
}

static void pursue(void *arg)
{
	auto_free struct question *question = arg;
	bool is_open = open_at_daemon(question, &question->refusal) == 0;
	bool is_granted = is_open && await_answer(question, &question->refusal) == 0;
	question->state = is_granted ? GRANTED : REFUSED;
	DL_DELETE(questions, question);
	waitq_wake(&question->changed);
	if (is_open)
		ask_about(question, GATEWAY_WITHDRAW, &(bool){ 0 }, &(struct error){ 0 });
	while (question->applicants)
		waitq_wait(&question->changed, NEVER);
	buffer_clear(&question->subject);
}

static struct question *find_or_start(struct bytes subject, struct error *err)
{
	size_t count = 0;
	for (struct question *each = questions; each; each = each->next, count++)
		if (bytes_equal(buffer_bytes(&each->subject), subject))
			return each;
	if (count >= GATEWAY_QUESTIONS_MAX) {
		error_set(err, ERR_RATE_LIMITED, "%d questions wait for a person already",
			  GATEWAY_QUESTIONS_MAX);
		return NULL;
	}
	auto_free struct question *question = xzalloc(sizeof(*question));
	if (fiber_spawn(pursue, question, err) < 0)
		return NULL;
	buffer_add(&question->subject, subject);
	DL_APPEND(questions, question);
	return take(question);
}

static bool needs_approval(const struct applicant *applicant)
{
	return policy_would_ask(settings.policy, applicant->to, applicant->request);
}

static int await_turn(struct question *question, const struct applicant *applicant,
		      struct error *err)
{
	while (needs_approval(applicant)) {
		if (fiber_interrupted() || applicant->has_left(applicant->guest))
			return error_set(err, ERR_FORBIDDEN,
					 "the client left before anyone answered");
		if (question->state == REFUSED) {
			*err = question->refusal;
			return -1;
		}
		if (question->state == GRANTED)
			applicant->to->is_approved = true;
		else
			waitq_wait(&question->changed, deadline_in(POLLED_EVERY));
	}
	return 0;
}

static int join(const struct applicant *applicant, struct error *err)
{
	scoped(buffer) subject = { 0 };
	put_subject(applicant, &subject);
	struct question *question = find_or_start(buffer_bytes(&subject), err);
	if (!question)
		return -1;
	if (question->applicants == APPLICANTS_MAX)
		return error_set(err, ERR_RATE_LIMITED, "%d equal requests wait already",
				 APPLICANTS_MAX);
	question->applicants++;
	int result = await_turn(question, applicant, err);
	question->applicants--;
	if (question->state != OPEN)
		waitq_wake(&question->changed);
	return result;
}

int approval_seek(const struct applicant *applicant, struct error *err)
{
	if (!needs_approval(applicant) || join(applicant, err) == 0)
		return 0;
	return error_wrap(err, "%s:%u needs a person's approval",
			  destination_host(applicant->to).text, applicant->to->port);
}
