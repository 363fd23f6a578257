#include "build/dockerfile.h"

#include <strings.h>

#include "base/alloc.h"
#include "build/words.h"

#define BLANKS " \t"
#define HEREDOCS_MAX 32

// clang-format off
static const struct syntax {
	const char *name;
	enum keyword keyword;
	const char *const *flags;
} syntaxes[] = {
	{ "FROM",       KEYWORD_FROM, STRINGS("platform") },
	{ "RUN",        KEYWORD_RUN,  STRINGS("mount") },
	{ "COPY",       KEYWORD_COPY, STRINGS("from", "chown", "chmod", "link", "exclude") },
	{ "ADD",        KEYWORD_ADD,  STRINGS("checksum", "chown", "chmod", "link", "exclude") },
	{ "ENV",        KEYWORD_ENV },
	{ "ARG",        KEYWORD_ARG },
	{ "WORKDIR",    KEYWORD_WORKDIR },
	{ "USER",       KEYWORD_USER },
	{ "SHELL",      KEYWORD_SHELL },
	{ "CMD",        KEYWORD_CMD },
	{ "ENTRYPOINT", KEYWORD_ENTRYPOINT },
	/* These only tell a container engine about the image. */
	{ "EXPOSE",     KEYWORD_IGNORED },
	{ "HEALTHCHECK", KEYWORD_IGNORED },
	{ "LABEL",      KEYWORD_IGNORED },
	{ "MAINTAINER", KEYWORD_IGNORED },
	{ "STOPSIGNAL", KEYWORD_IGNORED },
	{ "VOLUME",     KEYWORD_IGNORED },
};
// clang-format on

struct reader {
	char *rest; /* NULL at the end */
	size_t line;
	struct plan *plan;
	bool has_stage;
};

static char *next_line(struct reader *in)
{
	char *line = in->rest && *in->rest ? strsep(&in->rest, "\n") : NULL;
	size_t length = line ? strlen(line) : 0;
	in->line += line != NULL;
	if (length && line[length - 1] == '\r')
		line[length - 1] = 0;
	return line;
}

static size_t trimmed_length(const char *text)
{
	size_t length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		length--;
	return length;
}

static bool is_blank_or_comment(const char *line)
{
	return strchr("#", line[strspn(line, BLANKS)]);
}

/* Ahead of all else, comments of the form "# NAME=VALUE". False if this is none. */
static bool read_directive(const char *line, char *escape)
{
	char name[16], value[2];
	if (sscanf(line, " # %15[a-zA-Z] =%1s", name, value) != 2)
		return false;
	if (strcasecmp(name, "escape") == 0 && value[0] == '`')
		*escape = '`';
	return true;
}

/* A comment or an empty line within it neither ends it nor is part of it. */
static void join_continuations(struct reader *in, char *line, struct buffer *whole)
{
	while (line) {
		size_t length = trimmed_length(line);
		bool goes_on = length && line[length - 1] == in->plan->escape;
		buffer_add(whole, bytes_of(line, length - goes_on));
		if (!goes_on)
			return;
		while ((line = next_line(in)) && is_blank_or_comment(line))
			continue;
	}
}

static int read_flags(const struct syntax *syntax, const char **rest, char escape,
		      struct instruction *instruction, struct error *err)
{
	scoped(strings) words = { 0 };
	words_split(*rest, escape, &words);
	for (char **word = words.items; word && *word && text_after(*word, "--"); word++) {
		*rest += strlen(*word);
		*rest += strspn(*rest, BLANKS);
		char *value = *word + 2;
		const char *name = strsep(&value, "=");
		if (!syntax->flags || !text_among(name, syntax->flags))
			return error_set(err, ERR_INVALID, "%s --%.40s is not supported",
					 syntax->name, name);
		if (!json_object_get(instruction->flags, name))
			json_object_set_new(instruction->flags, name, json_array());
		json_array_append_new(json_object_get(instruction->flags, name),
				      json_string(value ? value : ""));
	}
	return 0;
}

static json_t *list_of_texts(const char *text)
{
	json_auto_t *list =
		*text == '[' ? json_parse(bytes_of_text(text), &(struct error){ 0 }) : NULL;
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!json_is_string(json_array_get(list, i)))
			return NULL;
	return json_incref(list);
}

/* `marker` follows "<<". Any quote in it keeps the text from being expanded. */
static int read_heredoc(struct reader *in, const char *marker, struct instruction *instruction,
			struct error *err)
{
	bool strips_tabs = *marker == '-';
	auto_free char *name =
		word_expand(marker + strips_tabs, &(struct expander){ NULL, '\\' }, err);
	scoped(buffer) text = { 0 }, raw = { 0 };
	if (!name)
		return -1;
	for (const char *line; (line = next_line(in));) {
		buffer_printf(&raw, "%s\n", line);
		line += strips_tabs ? strspn(line, "\t") : 0;
		if (text_equal(line, name))
			return json_array_append_new(instruction->heredocs,
						     json_pack("{ss ss ss sb}", "name", name,
							       "text", buffer_text(&text), "raw",
							       buffer_text(&raw), "expands",
							       !strpbrk(marker, "'\"")));
		buffer_printf(&text, "%s\n", line);
	}
	return error_set(err, ERR_INVALID, "the heredoc %.40s never ends", name);
}

static int read_heredocs(struct reader *in, struct instruction *instruction, struct error *err)
{
	scoped(strings) words = { 0 };
	words_split(instruction->rest, in->plan->escape, &words);
	for (size_t i = 0; i < words.count; i++) {
		const char *marker =
			text_after(words.items[i] + strspn(words.items[i], DIGITS), "<<");
		/* A shell also takes a blank before the name. */
		bool is_apart = instruction->keyword == KEYWORD_RUN &&
				text_among(marker, STRINGS("", "-")) && words.items[i + 1] &&
				strchr(LETTERS "_'\"", words.items[i + 1][0]) &&
				!strstr(instruction->rest, "((");
		auto_free char *whole =
			marker ? xformat("%s%s", marker, is_apart ? words.items[i + 1] : "") : NULL;
		if (!whole || text_among(whole, STRINGS("", "-")) || strchr(whole, '<'))
			continue;
		if (json_array_size(instruction->heredocs) == HEREDOCS_MAX)
			return error_set(err, ERR_INVALID, "an instruction may have %d heredocs",
					 HEREDOCS_MAX);
		if (read_heredoc(in, whole, instruction, err) < 0)
			return -1;
	}
	return 0;
}

static const struct syntax *find_syntax(const char *name, size_t length)
{
	FOREACH(syntax, syntaxes)
		if (strlen(syntax->name) == length && strncasecmp(syntax->name, name, length) == 0)
			return syntax;
	return NULL;
}

static int read_instruction(struct reader *in, const char *text, size_t line, struct error *err)
{
	size_t length = strcspn(text, BLANKS);
	const char *rest = text + length + strspn(text + length, BLANKS);
	const struct syntax *syntax = find_syntax(text, length);
	if (!syntax)
		return error_set(err, ERR_INVALID, "the instruction %.*s is not supported",
				 (int)lesser(length, 40), text);
	enum keyword keyword = syntax->keyword;
	in->has_stage = in->has_stage || keyword == KEYWORD_FROM;
	if (!in->has_stage && keyword != KEYWORD_ARG)
		return error_set(err, ERR_INVALID, "%s comes before any FROM", syntax->name);
	struct instruction *instruction = plan_add(in->plan, keyword, "line", line, err);
	if (!instruction)
		return -1;
	instruction->shown = xformat("%s %s", syntax->name, rest);
	if (keyword != KEYWORD_IGNORED &&
	    read_flags(syntax, &rest, in->plan->escape, instruction, err) < 0)
		return -1;
	instruction->rest = xformat("%.*s", (int)trimmed_length(rest), rest);
	instruction->list = list_of_texts(rest);
	if (!*rest || (keyword == KEYWORD_SHELL && !json_array_size(instruction->list)))
		return error_set(err, ERR_INVALID, "%s needs %s", syntax->name,
				 keyword == KEYWORD_SHELL ? "a JSON array" : "an argument");
	bool takes_heredocs =
		!instruction->list &&
		(keyword == KEYWORD_RUN || keyword == KEYWORD_COPY || keyword == KEYWORD_ADD);
	if (takes_heredocs)
		return read_heredocs(in, instruction, err);
	return 0;
}

/* Only if that makes one line of the whole: among others, a command may mean its CR. */
static bool ends_lines_with_bare_cr(const char *text)
{
	const char *cr = strchr(text, '\r'), *lf = strchr(text, '\n');
	return cr && cr[1] && cr[1] != '\n' && (!lf || !lf[1]);
}

int dockerfile_parse(const char *text, struct plan *plan, struct error *err)
{
	if (ends_lines_with_bare_cr(text))
		return error_set(
			err, ERR_INVALID,
			"the Dockerfile's lines end in a bare CR; save it with LF or CRLF");
	auto_free char *copy = xstrdup(text + text_mark_length(text));
	struct reader in = { copy, 0, plan };
	bool takes_directives = true;
	plan->escape = '\\';
	for (char *line; (line = next_line(&in));) {
		takes_directives = takes_directives && read_directive(line, &plan->escape);
		if (is_blank_or_comment(line))
			continue;
		size_t first = in.line;
		scoped(buffer) whole = { 0 };
		join_continuations(&in, line + strspn(line, BLANKS), &whole);
		if (read_instruction(&in, buffer_text(&whole), first, err) < 0)
			return error_wrap(err, "line %zu", first);
	}
	if (!in.has_stage)
		return error_set(err, ERR_INVALID, "the Dockerfile has no FROM");
	return 0;
}
