#include "archive/tar_pax.h"

#include "archive/tar_header.h"
#include "base/text.h"

/* False if the text is too long, or holds a NUL. */
static bool copy_text(char *out, size_t size, struct bytes text)
{
	if (text.len >= size)
		return false;
	text_format(out, size, "%.*s", (int)text.len, text.at);
	return strlen(out) == text.len;
}

static bool read_decimal(struct bytes text, uint64_t *number)
{
	char digits[24];
	if (!copy_text(digits, sizeof(digits), text))
		return false;
	return text_to_u64(digits, number) && *number <= INT64_MAX;
}

/* A time before 1970 counts as 0. */
static bool read_time(struct bytes text, struct timespec *time)
{
	struct bytes whole;
	if (!bytes_split_at(&text, ".", &whole))
		bytes_split(&text, text.len, &whole);
	if (whole.len && whole.at[0] == '-') {
		*time = (struct timespec){ 0 };
		return true;
	}
	char fraction[] = "000000000";
	memcpy(fraction, text.at, lesser(text.len, strlen(fraction)));
	uint64_t seconds, nanoseconds;
	if (!read_decimal(whole, &seconds) || !text_to_u64(fraction, &nanoseconds))
		return false;
	*time = (struct timespec){ (time_t)seconds, (long)nanoseconds };
	return true;
}

static bool skip_prefix(struct bytes *text, const char *prefix)
{
	struct bytes rest = *text, start;
	if (!bytes_split(&rest, strlen(prefix), &start) ||
	    !bytes_equal(start, bytes_of_text(prefix)))
		return false;
	*text = rest;
	return true;
}

static bool apply_record(struct bytes key, struct bytes value, struct tar_entry *entry)
{
	if (skip_prefix(&key, PAX_ATTRIBUTE)) {
		tar_add_attribute(entry, key, value);
		return true;
	}
	if (bytes_equal(key, bytes_of_text("path")))
		return copy_text(entry->name, sizeof(entry->name), value);
	if (bytes_equal(key, bytes_of_text("linkpath")))
		return copy_text(entry->link, sizeof(entry->link), value);
	if (bytes_equal(key, bytes_of_text("size")))
		return read_decimal(value, &entry->size);
	if (bytes_equal(key, bytes_of_text("uid")))
		return read_decimal(value, &entry->uid);
	if (bytes_equal(key, bytes_of_text("gid")))
		return read_decimal(value, &entry->gid);
	if (bytes_equal(key, bytes_of_text("mtime")))
		return read_time(value, &entry->modified);
	return true;
}

/* A record is "LENGTH KEY=VALUE\n", and its length counts all of that. */
static bool split_record(struct bytes *records, struct bytes *key, struct bytes *value)
{
	struct bytes digits;
	uint64_t length;
	if (!bytes_split_at(records, " ", &digits) || !read_decimal(digits, &length))
		return false;
	size_t framing = digits.len + strlen(" \n");
	if (length < framing || !bytes_split(records, length - framing, value))
		return false;
	if (!skip_prefix(records, "\n"))
		return false;
	return bytes_split_at(value, "=", key);
}

int tar_apply_pax(struct bytes records, struct tar_entry *entry, struct error *err)
{
	while (records.len) {
		struct bytes key, value;
		if (!split_record(&records, &key, &value) || !apply_record(key, value, entry))
			return malformed(err,
					 "an extended header is malformed, or a name too long");
		if (skip_prefix(&key, "GNU.sparse."))
			return malformed(err, "sparse files are not supported");
	}
	return 0;
}
