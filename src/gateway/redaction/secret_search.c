/* Rabin-Karp, with a cyclic polynomial as its rolling hash and one pass for each length. */
#include "gateway/redaction/secret_search.h"

#include "base/alloc.h"
#include "base/id.h"
#include "base/text.h"

#define SECRETS_MAX 1024
#define FILTER_BITS 14

/* Only a caller's rotations and policies add to these, never a guest. The newest is last. */
static struct known_secret {
	char *text;
	size_t length;
	uint64_t hash;
} secrets[SECRETS_MAX];
static size_t secret_count;

static size_t lengths[SECRETS_MAX]; /* each distinct one */
static size_t length_count, longest;
static uint64_t byte_hashes[256];     /* random, so that no guest can aim at a hash */
static bool filter[1 << FILTER_BITS]; /* by the top bits of each secret's hash */

static bool could_be_in_secret(uint8_t byte)
{
	return byte >= ' ' && byte < 0xf8; /* UTF-8 has none of the highest */
}

static uint64_t rotate(uint64_t value, size_t bits)
{
	return value << (bits & 63) | value >> (-bits & 63);
}

static uint64_t hash_of(struct bytes text)
{
	uint64_t hash = 0;
	for (size_t i = 0; i < text.len; i++)
		hash = rotate(hash, 1) ^ byte_hashes[text.at[i]];
	return hash;
}

static void index_secret(const struct known_secret *secret)
{
	filter[secret->hash >> (64 - FILTER_BITS)] = true;
	longest = greater(longest, secret->length);
	for (size_t i = 0; i < length_count; i++)
		if (lengths[i] == secret->length)
			return;
	lengths[length_count++] = secret->length;
}

static bool passes_filter(uint64_t hash)
{
	return filter[hash >> (64 - FILTER_BITS)];
}

static void drop_oldest(void)
{
	free(secrets[0].text);
	secret_count--;
	memmove(secrets, secrets + 1, secret_count * sizeof(*secrets));
	memset(filter, 0, sizeof(filter));
	length_count = longest = 0;
	for (size_t i = 0; i < secret_count; i++)
		index_secret(&secrets[i]);
}

static bool is_secret(struct bytes text, uint64_t hash)
{
	for (const struct known_secret *secret = secrets; secret < secrets + secret_count; secret++)
		if (secret->hash == hash &&
		    bytes_equal(text, bytes_of(secret->text, secret->length)))
			return true;
	return false;
}

void secret_search_add(const char *text)
{
	if (!secret_count)
		FOREACH(hash, byte_hashes)
			random_fill(hash, sizeof(*hash));
	struct bytes bytes = bytes_of_text(text);
	uint64_t hash = hash_of(bytes);
	if (!bytes.len || is_secret(bytes, hash))
		return;
	if (secret_count == SECRETS_MAX)
		drop_oldest();
	secrets[secret_count] = (struct known_secret){ xstrdup(text), bytes.len, hash };
	index_secret(&secrets[secret_count]);
	secret_count++;
}

size_t secret_search_longest(void)
{
	return longest;
}

size_t secret_search_possible_suffix(struct bytes text)
{
	size_t length = 0;
	while (length < text.len && could_be_in_secret(text.at[text.len - length - 1]))
		length++;
	return length;
}

/* Searches from `start` to the end of its line, and returns where the next line starts. */
static size_t find_in_line(struct bytes text, size_t start, size_t length, secret_found *found,
			   void *context)
{
	uint64_t hash = hash_of(bytes_of(text.at + start, length - 1));
	for (; start + length <= text.len; start++) {
		uint8_t last = text.at[start + length - 1];
		if (!could_be_in_secret(last))
			break;
		hash = rotate(hash, 1) ^ byte_hashes[last];
		if (passes_filter(hash) && is_secret(bytes_of(text.at + start, length), hash))
			found(context, start, length);
		hash ^= rotate(byte_hashes[text.at[start]], length - 1);
	}
	return start + length;
}

/* Most of a binary file is skipped, since its lines are too short. */
static void find_of_length(struct bytes text, size_t length, secret_found *found, void *context)
{
	size_t start = 0;
	while (start + length <= text.len) {
		size_t possible = secret_search_possible_suffix(bytes_of(text.at + start, length));
		if (possible == length)
			start = find_in_line(text, start, length, found, context);
		else
			start += length - possible;
	}
}

void secret_search_find(struct bytes text, secret_found *found, void *context)
{
	for (size_t i = 0; i < length_count; i++)
		if (lengths[i] <= text.len)
			find_of_length(text, lengths[i], found, context);
}
