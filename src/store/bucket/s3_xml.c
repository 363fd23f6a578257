#include "store/bucket/s3_xml.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define TEXT_MAX KIB(8)

/* Text cannot hold a `<`, and none of the elements that we read is nested in one of the same name.
 */
static bool next_element(struct bytes *xml, const char *name, struct bytes *inside)
{
	char opening[40], closing[40];
	text_print(opening, "<%s>", name);
	text_print(closing, "</%s>", name);
	if (!bytes_split_at(xml, opening, NULL))
		return false;
	return bytes_split_at(xml, closing, inside);
}

/* Adds a code point as UTF-8. */
static bool add_character(unsigned long point, struct buffer *text)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
	if (!point || point > 0x10ffff)
		return false;
	buffer_add_uint(text, 1, leads[more] | point >> (6 * more));
	while (more--)
		buffer_add_uint(text, 1, 0x80 | (point >> (6 * more) & 0x3f));
	return true;
}

static bool add_reference(struct bytes reference, struct buffer *text)
{
	static const struct {
		const char *name, *text;
	} entities[] = {
		{ "amp", "&" }, { "lt", "<" }, { "gt", ">" }, { "quot", "\"" }, { "apos", "'" },
	};
	char name[12];
	if (!text_print(name, "%.*s", (int)reference.len, reference.at))
		return false;
	FOREACH(entity, entities)
		if (text_equal(name, entity->name))
			return add_character((uint8_t)entity->text[0], text);
	if (text_made_of(text_after(name, "#x"), LOWER_HEX "ABCDEF", 1, SIZE_MAX))
		return add_character(strtoul(name + 2, NULL, 16), text);
	if (text_made_of(text_after(name, "#"), DIGITS, 1, SIZE_MAX))
		return add_character(strtoul(name + 1, NULL, 10), text);
	return false;
}

bool s3_xml_text(struct bytes xml, const char *element, struct buffer *text)
{
	struct bytes rest, plain, reference;
	if (!next_element(&xml, element, &rest) || rest.len > TEXT_MAX)
		return false;
	if (memchr(rest.at, 0, rest.len) || memchr(rest.at, '<', rest.len))
		return false;
	while (bytes_split_at(&rest, "&", &plain)) {
		buffer_add(text, plain);
		if (!bytes_split_at(&rest, ";", &reference) || !add_reference(reference, text))
			return false;
	}
	buffer_add(text, rest);
	return true;
}

static bool add_entry(struct bytes entry, const char *root, struct blob_page *page)
{
	scoped(buffer) key = { 0 }, size_text = { 0 }, time_text = { 0 };
	uint64_t size;
	int64_t modified_ms;
	if (page->count == S3_PAGE_KEYS)
		return false;
	if (!s3_xml_text(entry, "Key", &key) || !text_after(buffer_text(&key), root))
		return false;
	if (!s3_xml_text(entry, "Size", &size_text) || !text_to_u64(buffer_text(&size_text), &size))
		return false;
	if (!s3_xml_text(entry, "LastModified", &time_text) ||
	    !timestamp_parse(buffer_text(&time_text), &modified_ms))
		return false;
	blob_page_add(page, text_after(buffer_text(&key), root), size, modified_ms);
	return true;
}

bool s3_xml_listing(struct bytes xml, const char *root, struct blob_page *page)
{
	scoped(buffer) truncated = { 0 }, next = { 0 };
	struct bytes whole, entry;
	if (!bytes_split_at(&xml, "</ListBucketResult>", &whole))
		return false;
	if (!s3_xml_text(whole, "IsTruncated", &truncated))
		return false;
	for (struct bytes rest = whole; next_element(&rest, "Contents", &entry);)
		if (!add_entry(entry, root, page))
			return false;
	if (text_equal(buffer_text(&truncated), "false"))
		return true;
	if (!s3_xml_text(whole, "NextContinuationToken", &next) || !next.len)
		return false;
	page->next = xstrdup(buffer_text(&next));
	return true;
}
