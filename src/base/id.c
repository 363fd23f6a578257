#include "base/id.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/text.h"

void random_fill(void *out, size_t size)
{
	if (getentropy(out, size) < 0)
		abort();
}

/* An id begins with its milliseconds and a 12-bit counter: RFC 9562, section 6.2, method 1. */
#define COUNTER_BITS 12

static struct id id_of_parts(const char *prefix, uint64_t head, uint64_t tail)
{
	struct id id;
	text_print(id.text,
		   "%s%08" PRIx64 "-%04" PRIx64 "-7%03" PRIx64 "-%04" PRIx64 "-%012" PRIx64, prefix,
		   head >> 28, head >> 12 & 0xffff, head & 0xfff, 0x8000 | tail >> 50,
		   tail & 0xffffffffffff);
	return id;
}

static struct id id_with_random_tail(const char *prefix, uint64_t head)
{
	uint64_t random;
	random_fill(&random, sizeof(random));
	return id_of_parts(prefix, head, random);
}

static uint64_t head_of(const char *id)
{
	struct id digits = id_digits(id);
	digits.text[16] = 0;
	uint64_t with_version = strtoull(digits.text, NULL, 16);
	return with_version >> 16 << COUNTER_BITS | (with_version & 0xfff);
}

struct id id_new(const char *prefix)
{
	static uint64_t last;
	last = greater((uint64_t)wall_ms() << COUNTER_BITS, last + 1);
	return id_with_random_tail(prefix, last);
}

struct id id_after(const char *prefix, const char *previous, int64_t ms)
{
	return id_with_random_tail(prefix,
				   greater((uint64_t)ms << COUNTER_BITS, head_of(previous) + 1));
}

struct id id_floor(const char *prefix, int64_t ms)
{
	return id_of_parts(prefix, (uint64_t)ms << COUNTER_BITS, 0);
}

bool id_valid(const char *text, const char *prefix)
{
	const char *uuid = text_after(text, prefix);
	if (!text_made_of(uuid, LOWER_HEX "-", 36, 36))
		return false;
	for (size_t i = 0; i < 36; i++)
		if ((uuid[i] == '-') != (i == 8 || i == 13 || i == 18 || i == 23))
			return false;
	return true;
}

struct secret secret_new(const char *prefix)
{
	uint8_t raw[32];
	char hex[2 * sizeof(raw) + 1];
	random_fill(raw, sizeof(raw));
	hex_encode(bytes_of(raw, sizeof(raw)), hex);
	struct secret secret;
	text_print(secret.text, "%s%s", prefix, hex);
	return secret;
}

struct id id_digits(const char *id)
{
	struct id digits = { 0 };
	const char *underscore = strchr(id, '_');
	const char *at = underscore ? underscore + 1 : id;
	for (size_t length = 0; *at && length < ID_DIGITS; at++)
		if (*at != '-')
			digits.text[length++] = *at;
	return digits;
}

bool id_of_digits(const char *prefix, struct bytes digits, struct id *id)
{
	const char *at = (const char *)digits.at;
	if (digits.len != ID_DIGITS)
		return false;
	if (!text_print(id->text, "%s%.8s-%.4s-%.4s-%.4s-%.12s", prefix, at, at + 8, at + 12,
			at + 16, at + 20))
		return false;
	return id_valid(id->text, prefix);
}
