/* What an exchange's decisions (exchange.c) and its transfers (exchange_transfer.c) share. */
#pragma once

#include "base/task.h"
#include "gateway/credential_watch.h"
#include "gateway/exchange.h"
#include "gateway/redact.h"

struct exchange {
	struct origin_pool *pool;
	struct channel *guest;
	struct h1_channel *h1; /* `guest` again, or NULL on HTTP/2 */
	struct envelope *request;
	struct destination to;
	struct verdict verdict;
	struct pooled_connection origin;
	struct credential_watch credentials;
	struct redactor redactor;
	int64_t last_progress;

	/* The request's body is sent by a task, while the main fiber passes the reply. */
	struct fiber *main;
	struct task upload;

	bool is_websocket, is_redacted;
	bool body_has_ended; /* the reply's, already during the preview */
	bool replied;        /* so it is too late for an error reply */
	bool is_cut;         /* because a credential is no longer allowed */
	bool upload_broken;  /* on the guest's side */
	struct error why_cut, upload_error;
};

int exchange_check_not_cut(const struct exchange *exchange, struct error *err);

/* Sends the request, passes interim replies on, and reads the head of the final reply. */
int exchange_round_trip(struct exchange *exchange, struct envelope *reply, struct error *err);

/* Sends the guest `head`, and then the body of the reply that is `being_read`. The two differ only
 * if a range is cut from that body. */
int exchange_pass_reply(struct exchange *exchange, struct envelope *head,
			const struct envelope *being_read, struct error *err);
int exchange_pass_websocket(struct exchange *exchange, struct envelope *reply, struct error *err);
