#include "http/envelope.h"

#include <string.h>

#include "base/alloc.h"

struct kept {
	struct kept *next;
	char text[];
};

void envelope_clear(struct envelope *envelope)
{
	while (envelope->kept) {
		struct kept *kept = envelope->kept;
		envelope->kept = kept->next;
		free(kept);
	}
	free(envelope->head.storage);
	*envelope = (struct envelope){ 0 };
}

char *envelope_keep(struct envelope *envelope, struct bytes text)
{
	struct kept *kept = xrealloc(NULL, sizeof(*kept) + text.len + 1);
	kept->next = envelope->kept;
	envelope->kept = kept;
	memcpy(kept->text, text.at, text.len);
	kept->text[text.len] = 0;
	return kept->text;
}

int envelope_add(struct envelope *envelope, const char *name, const char *value, struct error *err)
{
	struct h1_head *head = &envelope->head;
	if (head->field_count == H1_FIELDS_MAX)
		return error_set(err, ERR_TOO_LARGE, "more than %d header fields", H1_FIELDS_MAX);
	if (!h1_is_token(name) || !h1_value_valid(value))
		return error_set(err, ERR_INVALID, "a header field is malformed");
	head->fields[head->field_count++] = (struct h1_field){ name, value };
	return 0;
}

int envelope_set(struct envelope *envelope, const char *name, const char *value, struct error *err)
{
	envelope_remove(envelope, name);
	return envelope_add(envelope, name, value, err);
}

struct h1_field *envelope_last(struct envelope *envelope)
{
	return &envelope->head.fields[envelope->head.field_count - 1];
}

void envelope_remove(struct envelope *envelope, const char *name)
{
	size_t count = 0;
	FOREACH_FIELD(field, envelope)
		if (strcasecmp(field->name, name) != 0)
			envelope->head.fields[count++] = *field;
	envelope->head.field_count = count;
}

void envelope_remove_if(struct envelope *envelope, bool (*unwanted)(const char *name))
{
	size_t count = 0;
	FOREACH_FIELD(field, envelope)
		if (!unwanted(field->name))
			envelope->head.fields[count++] = *field;
	envelope->head.field_count = count;
}
