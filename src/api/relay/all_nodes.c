#include "api/relay/all_nodes.h"

#include "api/relay/relayed_call.h"
#include "base/alloc.h"

#define REPLY_MAX MIB(64)

struct question {
	struct id node;
	struct relayed_call relayed;
	struct task task;
	json_t *replies;
};

struct questions {
	struct question *items;
	size_t count;
};

static void questions_clear(struct questions *questions)
{
	for (size_t i = 0; i < questions->count; i++) {
		task_clear(&questions->items[i].task);
		relayed_call_clear(&questions->items[i].relayed);
	}
	free(questions->items);
}

static void ask(void *arg)
{
	struct question *question = arg;
	struct error ignored; /* the node's reply stays null */
	if (relayed_call_ask(&question->relayed, question->node.text, &ignored) < 0)
		return;
	if (question->relayed.reply.head.status != 200)
		return;
	scoped(buffer) body = { 0 };
	if (relayed_call_read_body(&question->relayed, REPLY_MAX, &body, &ignored) < 0)
		return;
	json_t *reply = json_parse(buffer_bytes(&body), &ignored);
	if (reply)
		json_object_set_new(question->replies, question->node.text, reply);
}

static void list_questions(const struct node_poll *poll, json_t *replies,
			   struct questions *questions)
{
	size_t count;
	const struct member *nodes = fleet_nodes(poll->fleet, &count);
	questions->items = xzalloc(count * sizeof(*questions->items));
	for (size_t i = 0; i < count; i++) {
		json_object_set_new(replies, nodes[i].id, json_null());
		if (nodes[i].is_lost)
			continue;
		struct question *question = &questions->items[questions->count++];
		text_copy(question->node.text, nodes[i].id);
		question->relayed = (struct relayed_call){ poll->call, poll->links };
		question->replies = replies;
	}
}

int ask_all_nodes(const struct node_poll *poll, json_t *replies, struct error *err)
{
	static const struct buffer no_body;
	if (fleet_refresh(poll->fleet, err) < 0)
		return -1;
	scoped(questions) questions = { 0 };
	list_questions(poll, replies, &questions);
	for (size_t i = 0; i < questions.count; i++) {
		struct question *question = &questions.items[i];
		if (relayed_call_open(&question->relayed, &no_body, err) < 0)
			return -1;
		if (task_start(&question->task, ask, question, err) < 0)
			return -1;
	}
	for (size_t i = 0; i < questions.count; i++)
		task_await(&questions.items[i].task, poll->deadline);
	return 0;
}
