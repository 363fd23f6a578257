#include "control/templates/reference.h"

#include "base/text.h"

#define NAME_ALPHABET LETTERS DIGITS "._-"
#define TAGS_AT_ONCE 16

static bool is_tag(const char *text)
{
	return text_made_of(text, NAME_ALPHABET, 1, 128) && !strchr(".-", text[0]);
}

int template_ref_parse(const char *text, struct template_ref *ref, struct error *err)
{
	*ref = (struct template_ref){ 0 };
	size_t length = strspn(text, NAME_ALPHABET);
	const char *tag = text[length] ? text_after(text + length, ":") : LATEST_TAG;
	const char *hex = text_after(text + length, "@sha256:");
	bool named = length && text_print(ref->name, "%.*s", (int)length, text) &&
		     !text_equal(ref->name, ".") && !text_equal(ref->name, "..");
	if (named && is_tag(tag))
		text_copy(ref->tag, tag);
	else if (named && text_made_of(hex, LOWER_HEX, 12, 64))
		text_copy(ref->hex_prefix, hex);
	else
		return error_field(err, "template",
				   "template must be NAME, NAME:TAG or NAME@sha256:HEX");
	return 0;
}

int template_check_name(const char *name, const json_t *tags, struct error *err)
{
	struct template_ref ref;
	if (!text_made_of(name, NAME_ALPHABET, 1, 128) || template_ref_parse(name, &ref, err) < 0)
		return error_field(err, "name",
				   "a template's name is 1 to 128 letters, digits or . _ -");
	for (size_t i = 0; i < json_array_size(tags); i++)
		if (i == TAGS_AT_ONCE || !is_tag(json_string_value(json_array_get(tags, i))))
			return error_field(
				err, "publish_tags",
				"give up to %d tags, each 1 to 128 letters, digits or . _ -",
				TAGS_AT_ONCE);
	return 0;
}
