/* Answers the guest's lookups. Nothing of a query goes further than its name and type. */
#pragma once

#include "net/stream.h"
#include "policy/verdict.h"

void dns_limit_rates(void); /* of lookups, and of what they and connections ask of resolvers */
bool dns_is_ours(const struct destination *to);

/* `reply` stays empty if the query deserves none. */
void dns_answer(struct bytes query, bool over_udp, struct buffer *reply);

void dns_serve_stream(struct stream *guest);
void dns_note_drop(void); /* of a query that there was no room for */
