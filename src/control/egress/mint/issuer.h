/* One call to a server that issues credentials. */
#pragma once

#include "control/egress/fetch.h"
#include "control/egress/mint/minted.h"

#define ISSUER_TIMEOUT SECONDS(15)

struct issuer_call {
	const char *url, *accept, *authorization;
	struct fetch_post post; /* without its time-out */
};

struct issuer_reply {
	char origin[320];
	int status; /* 0 if no head has come */
	struct buffer body;
	int64_t asked_at;
};
void issuer_reply_clear(struct issuer_reply *reply);

/* Any status is a success. A private address is reached only if the operator has opened it. */
int issuer_ask(const struct mint_parts *parts, const struct issuer_call *call,
	       struct issuer_reply *reply, struct error *err);

/* Fills in the error for a reply that holds no credential. A body may echo what was sent, so only
 * `code` is repeated, if it is a plain word. It may be NULL. */
int issuer_refusal(const struct issuer_reply *reply, const char *code, struct error *err);

json_t *issuer_json(const struct issuer_reply *reply); /* the caller's; NULL if it is no JSON */

/* Adds NAME=VALUE to an application/x-www-form-urlencoded body, unless `value` is NULL. */
void form_add(struct buffer *form, const char *name, const char *value);
#define FORM_TYPE "application/x-www-form-urlencoded"
