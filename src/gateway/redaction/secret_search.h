/* The texts that no reply may show, and the search for them. No I/O.
 *
 * A guest can have a host echo any text and time the reply, so a near miss must cost no more than
 * a far one. That rules out memmem, which is slower where the text resembles what it looks for. */
#pragma once

#include "base/bytes.h"

/* `text` is UTF-8 without control characters. When there are too many secrets, the oldest goes. */
void secret_search_add(const char *text);
size_t secret_search_longest(void);
/* How many of the last bytes could be part of a secret. This does not depend on the secrets. */
size_t secret_search_possible_suffix(struct bytes text);

/* Calls `found` for every occurrence, overlapping ones too, in no particular order. */
typedef void secret_found(void *context, size_t start, size_t length);
void secret_search_find(struct bytes text, secret_found *found, void *context);
