/* Masking: wherever a reply is cut, the same comes out, and no secret in any form. */
#include "base/encoding.h"
#include "fuzz.h"
#include "gateway/redaction/mask.h"

#define PASSWORD "p\xc3\xa4 $$word"

static const char *const secrets[] = { "s3cret-t0ken", "abababab", "babac", PASSWORD };

static void ensure_absent(struct bytes text, const char *secret)
{
	ENSURE(!bytes_find(text, bytes_of_text(secret), &(size_t){ 0 }));
}

static void mask_in_pieces(struct bytes input, struct buffer *out)
{
	scoped(mask) mask = { 0 };
	while (input.len) {
		buffer_add(out, mask_feed(&mask, next_part(&input), MASK_MORE_FOLLOWS));
		ENSURE(mask.held.len <= 256 && !strchr(buffer_text(&mask.held), '\n'));
	}
	buffer_add(out, mask_feed(&mask, bytes_of("", 0), MASK_END));
}

/* As an origin echoes Basic credentials, with any bytes around the password. */
static void ensure_masked_in_base64(struct bytes before, struct bytes after)
{
	scoped(buffer) plain = { 0 }, encoded = { 0 };
	scoped(mask) mask = { 0 };
	buffer_add(&plain, before);
	buffer_add_text(&plain, PASSWORD);
	buffer_add(&plain, after);
	base64_encode(buffer_bytes(&plain), &encoded);
	struct bytes masked = mask_feed(&mask, buffer_bytes(&encoded), MASK_END);
	for (size_t digit = (before.len * 8 + 5) / 6; digit < (plain.len - after.len) * 8 / 6;
	     digit++)
		ENSURE(masked.at[digit] == '*');
}

void fuzz(struct bytes input)
{
	mask_remember("*.a.test", "Bearer s3cret-t0ken");
	for (size_t i = 1; i < COUNT(secrets); i++)
		mask_remember("b.test", secrets[i]);
	mask_remember_base64(PASSWORD);

	scoped(buffer) whole = { 0 }, in_pieces = { 0 };
	scoped(mask) mask = { 0 };
	join_parts(input, &whole);
	mask_in_pieces(input, &in_pieces);
	struct bytes at_once = mask_feed(&mask, buffer_bytes(&whole), MASK_END);
	ENSURE(at_once.len == whole.len && bytes_equal(at_once, buffer_bytes(&in_pieces)));
	FOREACH(secret, secrets)
		ensure_absent(at_once, *secret);

	struct bytes before = next_part(&input);
	ensure_masked_in_base64(before, input);
}
