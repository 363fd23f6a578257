/* Asks the operator's resolvers. Callers have checked that the name may be looked up. A name that
 * does not exist is ERR_NOT_FOUND. */
#pragma once

#include <stdbool.h> /* before ldns, which would define its own */

#include <ldns/ldns.h>

#include "base/error.h"
#include "base/text.h"
#include "net/throttle.h"

#define DNS_UDP_SIZE 1232 /* small enough not to be fragmented */

int resolver_configure(const struct strings *addresses, struct error *err);
/* Limits the queries that are not answered from the cache. */
void resolver_set_throttle(struct throttle *throttle);

/* Returns the records of that type at the end of the name's chain of aliases, and no others. The
 * caller frees them. */
ldns_rr_list *resolver_ask(const char *name, ldns_rr_type type, struct error *err);

struct addresses {
	uint32_t items[16];
	size_t count;
	uint32_t ttl;
};

int resolver_addresses(const char *name, struct addresses *found, struct error *err); /* cached */

typedef ldns_pkt dns_packet;
static inline void dns_packet_leaves_scope(dns_packet **packet)
{
	ldns_pkt_free(*packet);
}
#define auto_packet __attribute__((cleanup(dns_packet_leaves_scope))) dns_packet *
