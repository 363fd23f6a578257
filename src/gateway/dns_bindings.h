/* Remembers which names the gateway's DNS answers have bound to which addresses. Only a binding can
 * give a name to a flow that carries none. The bindings are kept in a file, and so outlive the
 * gateway. */
#pragma once

#include "policy/verdict.h"

#define DNS_BINDINGS_MAX 1024

/* Takes the file. The bindings in it are good for a while again, because the guest may have slept
 * since the last gateway ended. */
int dns_bindings_open(int fd, struct error *err);

/* While a spare guest waits for its owner, the bindings that it has inherited do not age. */
void dns_bindings_freeze(bool is_frozen, int64_t now);

void dns_bindings_add(const char *name, uint32_t address, uint32_t ttl_seconds, int64_t now);

bool dns_bindings_contain(const char *name, uint32_t address, int64_t now);

/* Gives `to` one of the names that are bound to its address, if there are any. A name that the
 * policy allows comes first, and then one that the policy denies. */
void dns_bindings_fill_name(const struct policy *policy, struct destination *to, int64_t now);
