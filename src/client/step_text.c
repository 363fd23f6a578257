#include "client/step_text.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"

#define SHORT_WIDTH 72
#define PLAIN_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"

static void add_word(const char *word, struct buffer *out)
{
	if (word && *word)
		buffer_printf(out, "%s%s", out->len ? " " : "", word);
}

/* Quotes as a shell would need it, so that the bounds of arguments show. */
static void add_argument(const char *argument, struct buffer *out)
{
	if (text_made_of(argument, PLAIN_IN_SHELL, 1, SIZE_MAX)) {
		add_word(argument, out);
		return;
	}
	add_word("'", out);
	for (const char *at = argument; *at; at++)
		if (*at == '\'')
			buffer_add_text(out, "'\\''");
		else
			buffer_add(out, bytes_of(at, 1));
	buffer_add_text(out, "'");
}

static void add_arguments(const json_t *list, struct buffer *out)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		add_argument(json_string_value(json_array_get(list, i)) ?: "", out);
}

static void add_step_number(const json_t *step, const char *key, const char *label,
			    struct buffer *out)
{
	int64_t number = json_get_int(step, key);
	if (!number)
		return;
	add_word(label, out);
	buffer_printf(out, " %" PRId64, number);
}

static void add_labelled(const json_t *step, const char *key, const char *label, struct buffer *out)
{
	const char *text = json_get_text(step, key);
	if (!text)
		return;
	add_word(label, out);
	add_word(text, out);
}

static bool is_of_kind(const json_t *step, const char *kind)
{
	return text_equal(json_get_text(step, "kind"), kind);
}

void step_describe(const json_t *step, struct buffer *out)
{
	static const char *const words[] = {
		"action",   "cause",    "method",    "host",   "path",
		"new_path", "template", "source_id", "reason",
	};
	add_arguments(json_object_get(step, "command"), out);
	FOREACH(key, words)
		add_word(json_get_text(step, *key), out);
	add_labelled(step, "parent_id", "as a fork of", out);
	if (is_of_kind(step, "purge"))
		add_labelled(step, "key_id", "by", out);
	if (!is_of_kind(step, "rewind"))
		add_word(json_get_text(step, "snapshot_id"), out);
	add_arguments(json_object_get(step, "sandbox_ids"), out);
	add_step_number(step, "at_step", "at step", out);
	add_step_number(step, "from_step", "from step", out);
	add_step_number(step, "to_step", "to step", out);
}

void step_describe_result(const json_t *step, struct buffer *out)
{
	const char *outcome = json_get_text(step, "outcome");
	/* Beside any other kind, the state `running` would read as a step that has not ended. */
	const char *result = json_get_text(step, is_of_kind(step, "state") ? "state" : "result");
	if (json_is_integer(json_object_get(step, "exit_code")))
		buffer_printf(out, "exit %" PRId64, json_get_int(step, "exit_code"));
	else if (result && text_equal(outcome, "succeeded"))
		add_word(result, out);
	else
		add_word(outcome, out);
}

void step_describe_egress(const json_t *step, struct buffer *out)
{
	const json_t *records = json_object_get(step, "egress");
	scoped(strings) listed = { 0 };
	for (size_t i = 0; i < json_array_size(records); i++) {
		const json_t *record = json_array_get(records, i);
		bool is_denied = text_equal(json_get_text(record, "decision"), "deny");
		auto_free char *host = xformat("%s%s", json_get_text(record, "host") ?: "?",
					       is_denied ? "(denied)" : "");
		if (strings_contain(&listed, host))
			continue;
		strings_add(&listed, "%s", host);
		add_word(host, out);
	}
	if (json_get_bool(step, "has_more_egress"))
		add_word("...", out);
}

void shorten_description(struct buffer *text)
{
	if (text->len <= SHORT_WIDTH)
		return;
	text->len = utf8_whole_length(text->at, SHORT_WIDTH - strlen("..."));
	buffer_add_text(text, "...");
}
