#include "build/words.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/fiber.h"

#define NESTING_MAX 16
/* Trimming takes quadratic time, in a daemon with one thread. */
#define TRIMS_MAX 8
#define TRIMMED_MAX KIB(1)
#define TRIM_PATTERN_MAX 128

void words_split(const char *text, char escape, struct strings *words)
{
	while (*(text += strspn(text, " \t"))) {
		const char *end = text;
		for (char quote = 0; *end && (quote || !strchr(" \t", *end)); end++) {
			if (*end == escape && quote != '\'' && end[1])
				end++;
			else if (quote ? *end == quote : strchr("'\"", *end) != NULL)
				quote = (char)(quote ? 0 : *end);
		}
		strings_add(words, "%.*s", (int)(end - text), text);
		text = end;
	}
}

struct scanner {
	const char *at;
	const struct expander *expander;
	bool has_quotes;
	unsigned nesting, trims;
};

static int scan(struct scanner *in, char until, struct buffer *out, struct error *err);

/* ${NAME#PATTERN} and ${NAME%PATTERN}; doubled, they take away the most. */
static void put_trimmed(const char *value, const char *pattern, bool from_end, bool most,
			struct buffer *out)
{
	size_t length = strlen(value);
	for (size_t step = 0; step <= length; step++) {
		size_t cut = most ? length - step : step;
		auto_free char *part =
			xformat("%.*s", (int)cut, from_end ? value + length - cut : value);
		if (fnmatch(pattern, part, 0) == 0) {
			buffer_add(out, bytes_of(from_end ? value : value + cut, length - cut));
			return;
		}
	}
	buffer_add_text(out, value);
}

static int scan_modifier(struct scanner *in, const char *name, const char *value,
			 struct buffer *out, struct error *err)
{
	bool empty_is_unset = *in->at == ':';
	in->at += empty_is_unset;
	char modifier = *in->at;
	if (!modifier || !strchr(empty_is_unset ? "-+?" : "-+?#%", modifier))
		return error_set(err, ERR_INVALID, "${%s...} has a modifier that is not supported",
				 name);
	bool is_doubled = strchr("#%", modifier) && in->at[1] == modifier,
	     is_set = value && (*value || !empty_is_unset);
	in->at += 1 + is_doubled;
	scoped(buffer) operand = { 0 };
	if (scan(in, '}', &operand, err) < 0)
		return -1;
	if (modifier == '?' && !is_set)
		return error_set(err, ERR_INVALID, "%s: %s", name,
				 operand.len ? buffer_text(&operand) : "it is not set");
	value = value ? value : "";
	bool trims = strchr("#%", modifier);
	in->trims += trims;
	if (trims && (in->trims > TRIMS_MAX || strlen(value) > TRIMMED_MAX ||
		      operand.len > TRIM_PATTERN_MAX))
		return error_set(err, ERR_INVALID, "a word may trim %d variables of up to 1 KiB",
				 TRIMS_MAX);
	if (trims)
		put_trimmed(value, buffer_text(&operand), modifier == '%', is_doubled, out);
	else if (modifier == '+')
		buffer_add_text(out, is_set ? buffer_text(&operand) : "");
	else
		buffer_add_text(out, is_set ? value : buffer_text(&operand));
	return 0;
}

/* After the dollar sign. */
static int scan_variable(struct scanner *in, struct buffer *out, struct error *err)
{
	bool is_braced = *in->at == '{';
	size_t length = strspn(in->at + is_braced, LETTERS DIGITS "_");
	auto_free char *name = xformat("%.*s", (int)length, in->at + is_braced);
	const char *value = json_get_text(in->expander->variables, name);
	in->at += is_braced + length;
	if (is_braced && (!length || !*in->at))
		return error_set(err, ERR_INVALID, "a ${ lacks its name or its }");
	if (is_braced && *in->at != '}')
		return scan_modifier(in, name, value, out, err);
	in->at += is_braced;
	buffer_add_text(out, !length ? "$" : value ? value : "");
	return 0;
}

static bool is_escapable(const struct scanner *in, char until, char next)
{
	bool is_bare = in->has_quotes && until != '"';
	return next && (is_bare || next == '$' || next == in->expander->escape || next == until);
}

static int scan(struct scanner *in, char until, struct buffer *out, struct error *err)
{
	if (++in->nesting > NESTING_MAX)
		return error_set(err, ERR_INVALID, "variables are nested too deeply");
	for (char next; (next = *in->at) != until;) {
		if (!next)
			return error_set(err, ERR_INVALID, "a closing %c is missing", until);
		in->at++;
		int result = 0;
		bool is_literal = until == '\'';
		if (!is_literal && next == '$')
			result = scan_variable(in, out, err);
		else if (!is_literal && next == in->expander->escape &&
			 is_escapable(in, until, *in->at))
			buffer_add(out, bytes_of(in->at++, 1));
		else if (!is_literal && in->has_quotes && until != '"' && strchr("'\"", next))
			result = scan(in, next, out, err);
		else
			buffer_add(out, bytes_of(&next, 1));
		if (result < 0)
			return -1;
		if (out->len > WORDS_BYTES_MAX)
			return error_set(err, ERR_INVALID, "it expands to over 256 KiB");
	}
	in->at += until != 0;
	in->nesting--;
	return 0;
}

static char *expand(struct scanner in, struct error *err)
{
	scoped(buffer) out = { 0 };
	if ((fiber_self() && fiber_check_interrupt(err) < 0) || scan(&in, 0, &out, err) < 0)
		return NULL;
	return xstrdup(buffer_text(&out));
}

char *word_expand(const char *word, const struct expander *expander, struct error *err)
{
	return expand((struct scanner){ word, expander, true }, err);
}

char *heredoc_expand(const char *text, const struct expander *expander, struct error *err)
{
	return expand((struct scanner){ text, expander, false }, err);
}

char *word_quote(const char *text)
{
	scoped(buffer) out = { 0 };
	for (; *text; text++)
		buffer_add(&out, *text == '\'' ? bytes_of_text("'\\''") : bytes_of(text, 1));
	return xformat("'%s'", buffer_text(&out));
}
