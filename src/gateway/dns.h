/* Answers the guest's lookups. Only a query's name and type reach a resolver. */
#pragma once

#include "net/stream.h"
#include "policy/verdict.h"

/* Throttles the guest's lookups, and the queries that lookups and connections send to resolvers. */
void dns_limit_rates(void);

bool dns_is_ours(const struct destination *to);

/* `reply` stays empty if the query deserves none. */
void dns_answer(struct bytes query, bool over_udp, struct buffer *reply);

void dns_serve_stream(struct stream *guest);
void dns_report_drop(void); /* of a query for which there was no room */
