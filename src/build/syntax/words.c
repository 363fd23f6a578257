#include "build/syntax/words.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/fiber.h"

#define NESTING_MAX 16
/* Trimming takes quadratic time, in a daemon with one thread. */
#define TRIMS_MAX 8
#define TRIMMED_MAX KIB(1)
#define TRIM_PATTERN_MAX 128

static const char *end_of_word(const char *at, char escape)
{
	char quote = 0;
	for (; *at; at++) {
		if (!quote && (*at == ' ' || *at == '\t'))
			break;
		if (*at == escape && quote != '\'' && at[1])
			at++;
		else if (*at == quote)
			quote = 0;
		else if (!quote && (*at == '\'' || *at == '"'))
			quote = *at;
	}
	return at;
}

void words_split(const char *text, char escape, struct strings *words)
{
	for (;;) {
		text += strspn(text, " \t");
		if (!*text)
			return;
		const char *end = end_of_word(text, escape);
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

/* Removes a prefix or a suffix that matches the pattern: the shortest one, or the longest. */
static void put_trimmed(const char *value, const char *pattern, bool from_end, bool longest,
			struct buffer *out)
{
	size_t length = strlen(value);
	for (size_t step = 0; step <= length; step++) {
		size_t cut = longest ? length - step : step;
		auto_free char *part =
			xformat("%.*s", (int)cut, from_end ? value + length - cut : value);
		if (fnmatch(pattern, part, 0) == 0) {
			buffer_add(out, bytes_of(from_end ? value : value + cut, length - cut));
			return;
		}
	}
	buffer_add_text(out, value);
}

/* Consumes the next character if it is the expected one. */
static bool skip(struct scanner *in, char expected)
{
	if (*in->at != expected)
		return false;
	in->at++;
	return true;
}

/* Counts a use of a pattern against the limits. */
static int admit_pattern(struct scanner *in, const char *value, const struct buffer *pattern,
			 struct error *err)
{
	in->trims++;
	if (in->trims > TRIMS_MAX || strlen(value) > TRIMMED_MAX || pattern->len > TRIM_PATTERN_MAX)
		return error_set(err, ERR_INVALID, "a word may trim %d variables of up to 1 KiB",
				 TRIMS_MAX);
	return 0;
}

/* The length of the longest start of the text that matches the pattern, or 0. */
static size_t longest_match(const char *text, const char *pattern)
{
	auto_free char *open_ended = xformat("%s*", pattern);
	if (fnmatch(open_ended, text, 0) != 0)
		return 0;
	auto_free char *start = xstrdup(text);
	size_t length = strlen(start);
	while (length && fnmatch(pattern, start, 0) != 0)
		start[--length] = 0;
	return length;
}

/* The rest of ${NAME/PATTERN/TEXT}, after the first slash. A second one replaces every match. */
static int scan_replacement(struct scanner *in, const char *value, struct buffer *out,
			    struct error *err)
{
	bool replaces_all = skip(in, '/');
	scoped(buffer) pattern = { 0 }, replacement = { 0 };
	if (scan(in, '/', &pattern, err) < 0 || scan(in, '}', &replacement, err) < 0 ||
	    admit_pattern(in, value, &pattern, err) < 0)
		return -1;
	while (*value && out->len <= WORDS_BYTES_MAX) {
		size_t length = longest_match(value, buffer_text(&pattern));
		buffer_add(out, length ? buffer_bytes(&replacement) : bytes_of(value, 1));
		value += greater(length, 1);
		if (length && !replaces_all)
			break;
	}
	buffer_add_text(out, value);
	return 0;
}

/* The rest of ${NAME#PATTERN} or ${NAME%PATTERN}, after the modifier, which may be doubled. */
static int scan_trim(struct scanner *in, char modifier, const char *value, struct buffer *out,
		     struct error *err)
{
	bool longest = skip(in, modifier);
	scoped(buffer) pattern = { 0 };
	if (scan(in, '}', &pattern, err) < 0 || admit_pattern(in, value, &pattern, err) < 0)
		return -1;
	put_trimmed(value, buffer_text(&pattern), modifier == '%', longest, out);
	return 0;
}

/* The rest of ${NAME...}, after the name. `value` is NULL if the variable is not set. */
static int scan_modifier(struct scanner *in, const char *name, const char *value,
			 struct buffer *out, struct error *err)
{
	bool empty_is_unset = skip(in, ':');
	char modifier = *in->at;
	if (!modifier || !strchr(empty_is_unset ? "-+?" : "-+?#%/", modifier))
		return error_set(err, ERR_INVALID, "${%s...} has a modifier that is not supported",
				 name);
	in->at++;
	if (modifier == '/')
		return scan_replacement(in, value ? value : "", out, err);
	if (modifier == '#' || modifier == '%')
		return scan_trim(in, modifier, value ? value : "", out, err);

	scoped(buffer) operand = { 0 };
	if (scan(in, '}', &operand, err) < 0)
		return -1;
	bool is_set = value && (*value || !empty_is_unset);
	if (modifier == '?' && !is_set)
		return error_set(err, ERR_INVALID, "%s: %s", name,
				 operand.len ? buffer_text(&operand) : "it is not set");
	if (modifier == '+')
		buffer_add_text(out, is_set ? buffer_text(&operand) : "");
	else
		buffer_add_text(out, is_set ? value : buffer_text(&operand));
	return 0;
}

/* What follows a dollar sign. Without a name, the sign stands for itself. */
static int scan_variable(struct scanner *in, struct buffer *out, struct error *err)
{
	bool is_braced = skip(in, '{');
	size_t length = strspn(in->at, LETTERS DIGITS "_");
	auto_free char *name = xformat("%.*s", (int)length, in->at);
	const char *value = json_get_text(in->expander->variables, name);
	in->at += length;
	if (is_braced && (!length || !*in->at))
		return error_set(err, ERR_INVALID, "a ${ lacks its name or its }");
	if (is_braced && !skip(in, '}'))
		return scan_modifier(in, name, value, out, err);
	if (!length)
		value = "$";
	buffer_add_text(out, value ? value : "");
	return 0;
}

static bool is_escapable(const struct scanner *in, char until, char next)
{
	bool is_bare = in->has_quotes && until != '"';
	return next && (is_bare || next == '$' || next == in->expander->escape || next == until);
}

/* One character, or all of the variable, escape or quotation that it begins. */
static int scan_next(struct scanner *in, char until, struct buffer *out, struct error *err)
{
	char next = *in->at++;
	if (until != '\'') {
		if (next == '$')
			return scan_variable(in, out, err);
		if (next == in->expander->escape && is_escapable(in, until, *in->at))
			next = *in->at++;
		else if (in->has_quotes && until != '"' && (next == '\'' || next == '"'))
			return scan(in, next, out, err);
	}
	buffer_add(out, bytes_of(&next, 1));
	return 0;
}

/* Expands up to a closing quote or brace, which is consumed; or with 0 up to the end. */
static int scan(struct scanner *in, char until, struct buffer *out, struct error *err)
{
	in->nesting++;
	if (in->nesting > NESTING_MAX)
		return error_set(err, ERR_INVALID, "variables are nested too deeply");
	while (*in->at != until) {
		if (!*in->at)
			return error_set(err, ERR_INVALID, "a closing %c is missing", until);
		if (scan_next(in, until, out, err) < 0)
			return -1;
		if (out->len > WORDS_BYTES_MAX)
			return error_set(err, ERR_INVALID, "it expands to over 256 KiB");
	}
	if (until)
		in->at++;
	in->nesting--;
	return 0;
}

static char *expand(struct scanner in, struct error *err)
{
	scoped(buffer) out = { 0 };
	if (fiber_self() && fiber_check_interrupt(err) < 0)
		return NULL;
	if (scan(&in, 0, &out, err) < 0)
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

char *word_unquote(const char *word)
{
	scoped(buffer) out = { 0 };
	char quote = 0;
	for (; *word; word++) {
		if (*word == quote || (!quote && (*word == '\'' || *word == '"'))) {
			quote = (char)(quote ? 0 : *word);
			continue;
		}
		if (*word == '\\' && word[1])
			word++;
		buffer_add(&out, bytes_of(word, 1));
	}
	return xstrdup(buffer_text(&out));
}

bool word_to_bool(const char *word, bool *value)
{
	*value = text_among_any_case(word, STRINGS("true", "t", "1"));
	return *value || text_among_any_case(word, STRINGS("false", "f", "0"));
}

char *word_quote(const char *text)
{
	scoped(buffer) out = { 0 };
	for (; *text; text++)
		if (*text == '\'')
			buffer_add_text(&out, "'\\''");
		else
			buffer_add(&out, bytes_of(text, 1));
	return xformat("'%s'", buffer_text(&out));
}
