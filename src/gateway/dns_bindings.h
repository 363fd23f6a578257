/* Remembers which names our own DNS answers have tied to which addresses. That is all that can
 * give a name to a flow which carries none. It is kept in a file, and so outlives a gateway. */
#pragma once

#include "policy/verdict.h"

#define DNS_BINDINGS_MAX 1024

/* Takes the file. What was good when the last gateway ended is good for a while again, since
 * the guest may have slept meanwhile. */
int dns_bindings_open(int fd, struct error *err);

/* While a guest waits for its owner, what it has inherited does not age. */
void dns_bindings_freeze(bool is_held, int64_t now);

void dns_bindings_add(const char *name, uint32_t address, uint32_t ttl_seconds, int64_t now);

bool dns_bindings_contain(const char *name, uint32_t address, int64_t now);

/* Gives `to` the name that decides under this policy, if its address has one. */
void dns_bindings_fill_name(const struct policy *policy, struct destination *to, int64_t now);
