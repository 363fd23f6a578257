/* What the parts of an exchange share: its course (exchange.c), the policy's verdict on it
 * (exchange_admission.c), and its transfers (exchange_transfer.c). */
#pragma once

#include "base/task.h"
#include "gateway/credentials/credential_watch.h"
#include "gateway/recording/recorder.h"
#include "gateway/redaction/redact.h"
#include "gateway/requests/exchange.h"

struct exchange {
	struct origin_pool *pool;
	struct channel *guest;      /* which may be `recorded` */
	struct channel *bare_guest; /* which never is */
	struct h1_channel *h1;      /* that one again, or NULL on HTTP/2 */
	struct recorded_channel recorded;
	struct envelope *request;
	struct h1_head as_sent; /* by the guest, so without secrets; it owns nothing */
	struct request_facts facts;
	struct git_body git_body;
	struct destination to;
	struct verdict verdict;
	struct pooled_connection origin;
	struct credential_watch credentials;
	struct redactor redactor;
	int64_t last_progress;

	/* The request's body is sent by a task, while the main fiber passes the reply. */
	struct fiber *main;
	struct task upload;
	struct buffer read_ahead; /* the body's beginning, if that had to be seen first */
	bool is_all_read_ahead;

	bool is_websocket, is_redacted;
	bool body_has_ended; /* the reply's, already during the preview */
	bool replied;        /* so it is too late for an error reply */
	bool is_cut;         /* because it, or a credential in it, is no longer allowed */
	bool upload_broken;  /* on the guest's side */
	struct error why_cut, upload_error;
	struct exchange *prev, *next; /* among those that are admitted */
};

/* The first judges the request before anything leaves. The second judges it again for the address
 * that was dialled, after which each new policy does too, until the third. */
int exchange_admit(struct exchange *exchange, struct error *err);
int exchange_admit_at_origin(struct exchange *exchange, struct error *err);
void exchange_end_admission(struct exchange *exchange);

/* Ends an exchange from outside, without waiting. That costs an HTTP/1.1 connection, but only one
 * stream of an HTTP/2 connection. */
void exchange_cut(struct exchange *exchange, const struct error *why);

/* Adds the next piece of the request's body to `read_ahead`, which may hold `most` bytes. */
int exchange_read_ahead(struct exchange *exchange, size_t most, struct error *err);
void exchange_drop_read_ahead(struct exchange *exchange);

int exchange_check_not_cut(const struct exchange *exchange, struct error *err);

/* Sends the request, passes interim replies on, and reads the head of the final reply. */
int exchange_round_trip(struct exchange *exchange, struct envelope *reply, struct error *err);

/* Sends the guest `head`, and then the body of the reply that is `being_read`. The two differ only
 * if a range is cut from that body. */
int exchange_pass_reply(struct exchange *exchange, struct envelope *head,
			const struct envelope *being_read, struct error *err);
int exchange_pass_websocket(struct exchange *exchange, struct envelope *reply, struct error *err);
