#include "policy/address.h"

#include <arpa/inet.h>

#include "base/text.h"

#define BLOCK(address, bits) { address, (address) | UINT32_MAX >> 1 >> ((bits) - 1) }
#define NEIGHBOURS IPV4(198, 18, 0, 0)
#define STAND_INS IPV4(198, 19, 0, 0)

static const struct range closed[] = {
	BLOCK(IPV4(0, 0, 0, 0), 8),
	BLOCK(IPV4(10, 0, 0, 0), 8),
	BLOCK(IPV4(100, 64, 0, 0), 10), /* carriers' NAT, and Alibaba's metadata */
	BLOCK(IPV4(127, 0, 0, 0), 8),
	BLOCK(IPV4(168, 63, 129, 16), 32), /* Azure's platform services */
	BLOCK(IPV4(169, 254, 0, 0), 16),
	BLOCK(IPV4(172, 16, 0, 0), 12),
	BLOCK(IPV4(192, 0, 0, 0), 24),   /* protocol assignments, and Oracle's metadata */
	BLOCK(IPV4(192, 88, 99, 0), 24), /* 6to4 relays */
	BLOCK(IPV4(192, 168, 0, 0), 16),
	BLOCK(IPV4(198, 18, 0, 0), 15), /* benchmarking, and our stand-ins */
	BLOCK(IPV4(224, 0, 0, 0), 3),   /* multicast, reserved, broadcast */
};

bool address_parse(const char *text, uint32_t *address)
{
	struct in_addr parsed;
	if (inet_pton(AF_INET, text, &parsed) != 1)
		return false;
	*address = ntohl(parsed.s_addr);
	return true;
}

struct address_text address_text(uint32_t address)
{
	struct address_text out;
	inet_ntop(AF_INET, &(struct in_addr){ htonl(address) }, out.text, sizeof(out.text));
	return out;
}

bool range_parse(const char *text, struct range *range)
{
	char host[INET6_ADDRSTRLEN];
	size_t length = strcspn(text, "/");
	if (!text_print(host, "%.*s", (int)length, text))
		return false;

	uint32_t address;
	struct in6_addr v6;
	bool is_v4 = address_parse(host, &address);
	uint64_t width = is_v4 ? 32 : 128, bits = width;
	if ((!is_v4 && inet_pton(AF_INET6, host, &v6) != 1) ||
	    (text[length] && (!text_to_u64(text + length + 1, &bits) || bits > width)))
		return false;
	if (!is_v4 && (!IN6_IS_ADDR_V4MAPPED(&v6) || bits < 96)) {
		*range = (struct range){ 1, 0 };
		return true;
	}
	if (!is_v4)
		address = ntohl(v6.s6_addr32[3]);
	uint32_t host_bits = (uint32_t)((1ULL << (width - bits)) - 1);
	*range = (struct range){ address & ~host_bits, address | host_bits };
	return true;
}

bool range_is_closed(struct range range)
{
	FOREACH(block, closed)
		if (range_holds(*block, range.first) && range_holds(*block, range.last))
			return true;
	return false;
}

static uint32_t host_number_of(const char *name)
{
	uint32_t hash = 2166136261; /* FNV-1a */
	for (; *name; name++)
		hash = (hash ^ (uint8_t)*name) * 16777619;
	return 1 + hash % 0xfffe;
}

uint32_t address_stand_in(const char *name)
{
	return STAND_INS + host_number_of(name);
}

uint32_t address_of_neighbour(const char *name)
{
	return NEIGHBOURS + host_number_of(name);
}

bool address_is_stand_in(uint32_t address)
{
	return range_holds((struct range)BLOCK(STAND_INS, 16), address);
}
