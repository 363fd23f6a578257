/* A Dockerfile's words: quotes, escapes and variables, which are much as in a shell. */
#pragma once

#include "base/json.h"
#include "base/text.h"

#define WORDS_BYTES_MAX KIB(256) /* after expansion */

struct expander {
	const json_t *variables;
	char escape;
};

/* Splits at blanks outside quotes, and leaves each word as it was written. */
void words_split(const char *text, char escape, struct strings *words);

/* These expand variables and escapes, and the caller frees the result. In a heredoc, quotes are
 * plain text. */
char *word_expand(const char *word, const struct expander *expander, struct error *err);
char *heredoc_expand(const char *text, const struct expander *expander, struct error *err);

/* Removes quotes and backslashes, and leaves variables. The caller frees the result. */
char *word_unquote(const char *word);

bool word_to_bool(const char *word, bool *value); /* false if it is neither true nor false */

/* Quotes a text so that neither word_expand nor a shell changes it. The caller frees the result. */
char *word_quote(const char *text);
