#include "control/webhooks/sender.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"
#include "control/egress/fetch.h"
#include "control/webhooks/signature.h"

#define LOOKED_AT_EVERY SECONDS(1)
#define REPLY_TIMEOUT SECONDS(15)
#define CLAIMED_FOR SECONDS(90) /* longer than an attempt can take */
/* With this many deliveries to retry, new events wait in the log. */
#define RETRIES_MAX 1000
#define FAILURES_KEPT 1000
#define GONE 410

/* The wait after each failed attempt. They add up to three days. */
static const int64_t waits[] = {
	SECONDS(2), SECONDS(5), SECONDS(15), MINUTES(1), MINUTES(5), MINUTES(30),
	HOURS(2),   HOURS(5),   HOURS(10),   HOURS(14),  HOURS(20),  HOURS(24),
};

struct sender {
	const struct webhooks *webhooks;
	char server_id[ID_SIZE];
	json_t *busy; /* the webhooks that have a fiber, by id */
};

/* One webhook's turn at one delivery. */
struct turn {
	const struct sender *sender;
	struct db *db;
	struct webhook webhook;
	struct delivery delivery; /* its event's id is empty if there is none to make */
	bool has_more;
};

static void turn_clear(struct turn *turn)
{
	webhook_clear(&turn->webhook);
	delivery_clear(&turn->delivery);
}

static void begin_delivery(struct turn *turn, const char *event_id, const char *type)
{
	struct delivery *delivery = &turn->delivery;
	text_copy(delivery->event_id, event_id);
	text_copy(delivery->webhook_id, turn->webhook.id);
	text_copy(delivery->type, type);
	delivery->created_at = delivery->updated_at = wall_ms();
}

static void choose_event(struct turn *turn, const struct event *event)
{
	json_auto_t *view = event_as_json(event);
	scoped(buffer) body = { 0 };
	json_write(view, &body);
	begin_delivery(turn, event->id, event->type);
	turn->delivery.body = xstrdup(buffer_text(&body));
	turn->webhook.place = event->place;
}

static void give_up_expired(struct turn *turn, int64_t count)
{
	begin_delivery(turn, id_new(EVENT_PREFIX).text, "events.expired");
	turn->delivery.state = DELIVERY_GIVEN_UP;
	text_print(turn->delivery.failure, "up to %" PRId64 " events expired before their turn",
		   count);
	turn->webhook.place += count;
}

static int choose_new_event(struct turn *turn, struct error *err)
{
	struct webhook *webhook = &turn->webhook;
	struct caller owner = { .scope = webhook->scope };
	text_copy(owner.org_id, webhook->org_id);
	scoped(event_batch) batch = { 0 };
	if (event_log_read(turn->sender->webhooks->events, &owner, webhook->place, &batch, err) < 0)
		return -1;
	turn->has_more = batch.last_place > webhook->place;
	if (batch.expired) {
		give_up_expired(turn, batch.expired);
		return 0;
	}
	const struct event *events = batch.events.items;
	for (size_t i = 0; i < batch.events.count; i++) {
		if (webhook_wants(webhook, events[i].type)) {
			choose_event(turn, &events[i]);
			return 0;
		}
	}
	webhook->place = batch.last_place;
	return 0;
}

static int choose(struct turn *turn, struct error *err)
{
	turn->has_more = delivery_find_due(turn->db, turn->webhook.id, &turn->delivery, err) == 0;
	if (turn->has_more)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	int64_t retrying;
	if (delivery_count_retrying(turn->db, turn->webhook.id, &retrying, err) < 0)
		return -1;
	return retrying < RETRIES_MAX ? choose_new_event(turn, err) : 0;
}

/* The receiver's body is not read, so that a webhook cannot be used to read a server. */
static int post(const struct turn *turn, int *status, struct error *err)
{
	const json_t *target = turn->webhook.target;
	const struct delivery *delivery = &turn->delivery;
	scoped(buffer) fields = { 0 };
	webhook_sign(json_get_text(target, "secret"), delivery->event_id, wall_ms() / 1000,
		     delivery->body, &fields);
	const struct fetch_request request = { turn->sender->webhooks->policies,
					       .url = json_get_text(target, "url") };
	const struct fetch_post message = {
		.content_type = "application/json",
		.fields = buffer_bytes(&fields),
		.body = bytes_of_text(delivery->body),
		.timeout_ms = REPLY_TIMEOUT,
		.allows_plain_http = true,
	};
	scoped(fetched) reply = { 0 };
	if (fetch_post(&request, &message, &reply, err) < 0)
		return -1;
	*status = reply.head.status;
	if (*status / 100 != 2)
		return error_set(err, ERR_UPSTREAM, "the receiver answered %d", *status);
	return 0;
}

/* Up to a tenth more, so that deliveries which failed together do not come back together. */
static int64_t with_jitter(int64_t wait)
{
	uint8_t random;
	random_fill(&random, sizeof(random));
	return wait + wait * random / UINT8_MAX / 10;
}

static void attempt(struct turn *turn)
{
	struct delivery *delivery = &turn->delivery;
	int status = 0;
	struct error failure;
	bool is_delivered = post(turn, &status, &failure) == 0;
	delivery->attempts++;
	delivery->updated_at = wall_ms();
	if (is_delivered) {
		delivery->state = DELIVERY_DELIVERED;
		return;
	}
	text_copy(delivery->failure, failure.text);
	text_make_printable(delivery->failure);
	if (status == GONE)
		text_copy(turn->webhook.why_disabled, "its receiver answered 410");
	if (status == GONE || delivery->attempts > (int64_t)COUNT(waits))
		delivery->state = DELIVERY_GIVEN_UP;
	else
		delivery->next_at = wall_ms() + with_jitter(waits[delivery->attempts - 1]);
}

static int claim(const struct turn *turn, struct transaction *transaction, const char *id,
		 struct error *err)
{
	if (transaction_begin(transaction, turn->db, LAZY, id, err) < 0)
		return -1;
	return webhook_claim(turn->db, id, turn->sender->server_id, wall_ms() + CLAIMED_FOR, err);
}

/* If this is lost, the event is only delivered again. */
static int record(const struct turn *turn, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (claim(turn, &transaction, turn->webhook.id, err) < 0)
		return -1;
	if (webhook_store_progress(turn->db, &turn->webhook, err) < 0)
		return -1;
	if (turn->delivery.failure[0]) {
		if (delivery_put(turn->db, &turn->delivery, err) < 0)
			return -1;
		if (delivery_trim(turn->db, turn->webhook.id, FAILURES_KEPT, err) < 0)
			return -1;
	}
	return transaction_commit(&transaction, err);
}

static int take_turn(struct turn *turn, const char *id, struct error *err)
{
	if (webhook_find(turn->db, id, &turn->webhook, err) < 0)
		return -1;
	if (check_key_not_revoked(turn->db, turn->webhook.key_id, err) < 0) {
		if (err->kind != ERR_UNAUTHORIZED)
			return -1;
		text_copy(turn->webhook.why_disabled, "the API key that made it is revoked");
		return record(turn, err);
	}
	if (choose(turn, err) < 0)
		return -1;
	if (!turn->has_more)
		return 0;
	if (turn->delivery.body)
		attempt(turn);
	turn->has_more = !turn->webhook.why_disabled[0];
	return record(turn, err);
}

static int deliver_all(const struct sender *sender, const char *id, struct error *err)
{
	struct db *db = sender->webhooks->db;
	scoped(transaction) transaction = { 0 };
	if (claim(&(struct turn){ sender, db }, &transaction, id, err) < 0)
		return -1;
	if (transaction_commit(&transaction, err) < 0)
		return -1;
	for (;;) {
		scoped(turn) turn = { sender, db };
		if (take_turn(&turn, id, err) < 0)
			return -1;
		if (!turn.has_more)
			return 0;
	}
}

struct assignment {
	struct sender *sender;
	struct id webhook;
};

static void serve_webhook(void *arg)
{
	auto_free struct assignment *assignment = arg;
	const char *id = assignment->webhook.text;
	struct error err;
	if (deliver_all(assignment->sender, id, &err) < 0 && err.kind == ERR_INTERNAL) {
		log_warning("%s: %s", id, err.text);
		fiber_sleep(MINUTES(1));
	}
	json_object_del(assignment->sender->busy, id);
}

static void assign(struct sender *sender, const char *id)
{
	if (json_object_get(sender->busy, id))
		return;
	struct assignment *assignment = xzalloc(sizeof(*assignment));
	assignment->sender = sender;
	text_copy(assignment->webhook.text, id);
	if (fiber_spawn(serve_webhook, assignment, &(struct error){ 0 }) == 0)
		json_object_set_new(sender->busy, id, json_true());
	else
		free(assignment); /* the next look finds it again */
}

static void assign_forever(void *arg)
{
	struct sender *sender = arg;
	struct event_log *events = sender->webhooks->events;
	for (;;) {
		struct change_mark mark = event_log_mark(events);
		scoped(strings) due = { 0 };
		struct error err;
		if (webhook_list_due(sender->webhooks->db, sender->server_id, RETRIES_MAX, &due,
				     &err) < 0 &&
		    err.kind != ERR_UNAVAILABLE)
			log_warning("look for webhooks: %s", err.text);
		for (size_t i = 0; i < due.count; i++)
			assign(sender, due.items[i]);
		event_log_wait(events, mark, deadline_in(LOOKED_AT_EVERY));
	}
}

int webhook_sender_start(const struct webhooks *webhooks, const char *server_id, struct error *err)
{
	struct sender *sender = xzalloc(sizeof(*sender));
	*sender = (struct sender){ webhooks, .busy = json_object() };
	text_copy(sender->server_id, server_id);
	return fiber_spawn(assign_forever, sender, err);
}
