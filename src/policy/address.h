/* IPv4 addresses, in host order, and which of them are closed to sandboxes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define IPV4(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

bool address_parse(const char *text, uint32_t *address);

struct address_text {
	char text[16];
};
struct address_text address_text(uint32_t address);

struct range {
	uint32_t first, last;
};

/* ADDRESS or ADDRESS/BITS. IPv6 gives an empty range, unless it is IPv4-mapped. */
bool range_parse(const char *text, struct range *range);

static inline bool range_holds(struct range range, uint32_t address)
{
	return range.first <= address && address <= range.last;
}

bool range_is_closed(struct range range); /* all of it: private, loopback, metadata and the like */

static inline bool address_is_closed(uint32_t address)
{
	return range_is_closed((struct range){ address, address });
}

/* What a guest is told in place of an address that it is not to know, or could not send to us. */
uint32_t address_stand_in(const char *name);
bool address_is_stand_in(uint32_t address);
uint32_t address_of_neighbour(const char *name); /* likewise, from a range of their own */
