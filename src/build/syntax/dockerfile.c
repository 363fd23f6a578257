#include "build/syntax/dockerfile.h"

#include <strings.h>

#include "base/alloc.h"
#include "build/syntax/mount_spec.h"
#include "build/syntax/words.h"

#define BLANKS " \t"
#define HEREDOCS_MAX 32

// clang-format off
static const struct syntax {
	const char *name;
	enum keyword keyword;
	const char *const *flags;
} syntaxes[] = {
	{ "FROM",        KEYWORD_FROM, STRINGS("platform") },
	{ "RUN",         KEYWORD_RUN,  STRINGS("mount", "network", "security") },
	{ "COPY",        KEYWORD_COPY, STRINGS("from", "chown", "chmod", "link", "exclude", "parents") },
	{ "ADD",         KEYWORD_ADD,  STRINGS("checksum", "chown", "chmod", "link", "exclude", "keep-git-dir", "unpack") },
	{ "ENV",         KEYWORD_ENV },
	{ "ARG",         KEYWORD_ARG },
	{ "WORKDIR",     KEYWORD_WORKDIR },
	{ "USER",        KEYWORD_USER },
	{ "SHELL",       KEYWORD_SHELL },
	{ "CMD",         KEYWORD_CMD },
	{ "ENTRYPOINT",  KEYWORD_ENTRYPOINT },
	{ "ONBUILD",     KEYWORD_ONBUILD },
	/* These only tell a container engine about the image. */
	{ "EXPOSE",      KEYWORD_IGNORED },
	{ "HEALTHCHECK", KEYWORD_IGNORED },
	{ "LABEL",       KEYWORD_IGNORED },
	{ "MAINTAINER",  KEYWORD_IGNORED },
	{ "STOPSIGNAL",  KEYWORD_IGNORED },
	{ "VOLUME",      KEYWORD_IGNORED },
};
// clang-format on

struct reader {
	char *rest; /* NULL at the end */
	size_t line;
	struct plan *plan;
	const char *unit; /* of the instructions' places */
	bool has_stage, is_trigger;
};

/* Returns NULL at the end of the file. */
static char *next_line(struct reader *in)
{
	if (!in->rest || !*in->rest)
		return NULL;
	char *line = strsep(&in->rest, "\n");
	size_t length = strlen(line);
	if (length && line[length - 1] == '\r')
		line[length - 1] = 0;
	in->line++;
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
	char first = line[strspn(line, BLANKS)];
	return first == '#' || first == 0;
}

/* Reads a parser directive, which is a comment of the form "# NAME=VALUE" at the top of the file.
 * Returns false if the line is none. */
static bool read_directive(const char *line, char *escape)
{
	char name[16], value[2];
	if (sscanf(line, " # %15[a-zA-Z] =%1s", name, value) != 2)
		return false;
	if (strcasecmp(name, "escape") == 0 && value[0] == '`')
		*escape = '`';
	return true;
}

/* Joins the lines of one instruction. Comments and empty lines between them are skipped. */
static void join_continuations(struct reader *in, char *line, struct buffer *whole)
{
	while (line) {
		size_t length = trimmed_length(line);
		bool is_continued = length && line[length - 1] == in->plan->escape;
		buffer_add(whole, bytes_of(line, is_continued ? length - 1 : length));
		if (!is_continued)
			return;
		do
			line = next_line(in);
		while (line && is_blank_or_comment(line));
	}
}

/* Reads the leading --NAME=VALUE words, and moves `rest` past them. */
static int read_flags(const struct syntax *syntax, const char **rest, char escape,
		      struct instruction *instruction, struct error *err)
{
	scoped(strings) words = { 0 };
	words_split(*rest, escape, &words);
	for (size_t i = 0; i < words.count && text_after(words.items[i], "--"); i++) {
		*rest += strlen(words.items[i]);
		*rest += strspn(*rest, BLANKS);
		char *value = words.items[i] + strlen("--");
		const char *name = strsep(&value, "=");
		if (!syntax->flags || !text_among(name, syntax->flags))
			return error_set(err, ERR_INVALID, "%s --%.40s is not supported",
					 syntax->name, name);
		if (!json_object_get(instruction->flags, name))
			json_object_set_new(instruction->flags, name, json_array());
		json_t *values = json_object_get(instruction->flags, name);
		json_array_append_new(values, json_string(value ? value : ""));
	}
	return 0;
}

static int check_choice(const struct instruction *instruction, const char *name,
			const char *const *choices, struct error *err)
{
	const char *written = instruction_flag(instruction, name);
	auto_free char *value = word_unquote(written ? written : choices[0]);
	if (!text_among(value, choices))
		return error_set(err, ERR_INVALID, "--%s cannot be '%.40s'", name, value);
	return 0;
}

/* --security changes nothing, since a step has a machine of its own, with every privilege. */
static int check_run_flags(const struct instruction *instruction, struct error *err)
{
	const json_t *mounts = json_object_get(instruction->flags, "mount");
	if (json_array_size(mounts) > MOUNTS_MAX)
		return error_set(err, ERR_INVALID, "a RUN may have %d mounts", MOUNTS_MAX);
	for (size_t i = 0; i < json_array_size(mounts); i++) {
		const char *flag = json_string_value(json_array_get(mounts, i));
		json_auto_t *options = mount_options_split(flag, err);
		if (!options)
			return -1;
	}
	if (check_choice(instruction, "network", STRINGS("default", "none", "host"), err) < 0)
		return -1;
	return check_choice(instruction, "security", STRINGS("sandbox", "insecure"), err);
}

/* Returns NULL unless the text is a JSON array of strings. */
static json_t *parse_exec_form(const char *text)
{
	if (*text != '[')
		return NULL;
	json_auto_t *list = json_parse(bytes_of_text(text), &(struct error){ 0 });
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!json_is_string(json_array_get(list, i)))
			return NULL;
	return json_incref(list);
}

/* `marker` is what follows "<<". Any quote in the marker keeps the text from being expanded. */
static int read_heredoc(struct reader *in, const char *marker, struct instruction *instruction,
			struct error *err)
{
	bool strips_tabs = *marker == '-';
	bool expands = !strpbrk(marker, "'\"");
	const char *word = strips_tabs ? marker + 1 : marker;
	auto_free char *name = word_expand(word, &(struct expander){ NULL, '\\' }, err);
	if (!name)
		return -1;

	scoped(buffer) text = { 0 }, raw = { 0 };
	for (;;) {
		const char *line = next_line(in);
		if (!line)
			return error_set(err, ERR_INVALID, "the heredoc %.40s never ends", name);
		buffer_printf(&raw, "%s\n", line);
		if (strips_tabs)
			line += strspn(line, "\t");
		if (text_equal(line, name))
			break;
		buffer_printf(&text, "%s\n", line);
	}
	json_t *heredoc = json_pack("{ss ss ss sb}", "name", name, "text", buffer_text(&text),
				    "raw", buffer_text(&raw), "expands", expands);
	return json_array_append_new(instruction->heredocs, heredoc);
}

/* The marker of the heredoc that `word` opens, or NULL if it opens none. `next` may be NULL. */
static char *heredoc_marker(const struct instruction *instruction, const char *word,
			    const char *next)
{
	const char *marker = text_after(word + strspn(word, DIGITS), "<<");
	if (!marker || strchr(marker, '<'))
		return NULL;
	if (!text_among(marker, STRINGS("", "-")))
		return xstrdup(marker);

	/* A shell also takes a blank before the name, except in arithmetic, where << is a shift. */
	bool is_shell = instruction->keyword == KEYWORD_RUN && !strstr(instruction->rest, "((");
	if (!is_shell || !next || !strchr(LETTERS "_'\"", next[0]) || strchr(next, '<'))
		return NULL;
	return xformat("%s%s", marker, next);
}

static int read_heredocs(struct reader *in, struct instruction *instruction, struct error *err)
{
	scoped(strings) words = { 0 };
	words_split(instruction->rest, in->plan->escape, &words);
	for (size_t i = 0; i < words.count; i++) {
		auto_free char *marker =
			heredoc_marker(instruction, words.items[i], words.items[i + 1]);
		if (!marker)
			continue;
		if (json_array_size(instruction->heredocs) == HEREDOCS_MAX)
			return error_set(err, ERR_INVALID, "an instruction may have %d heredocs",
					 HEREDOCS_MAX);
		if (read_heredoc(in, marker, instruction, err) < 0)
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

static int read_arguments(struct reader *in, const struct syntax *syntax, const char *rest,
			  struct instruction *instruction, struct error *err)
{
	enum keyword keyword = syntax->keyword;
	if (keyword != KEYWORD_IGNORED &&
	    read_flags(syntax, &rest, in->plan->escape, instruction, err) < 0)
		return -1;
	if (keyword == KEYWORD_RUN && check_run_flags(instruction, err) < 0)
		return -1;
	instruction->rest = xformat("%.*s", (int)trimmed_length(rest), rest);
	instruction->list = parse_exec_form(rest);
	if (keyword == KEYWORD_SHELL && !json_array_size(instruction->list))
		return error_set(err, ERR_INVALID, "%s needs a JSON array", syntax->name);
	if (!*rest)
		return error_set(err, ERR_INVALID, "%s needs an argument", syntax->name);

	bool takes_heredocs =
		keyword == KEYWORD_RUN || keyword == KEYWORD_COPY || keyword == KEYWORD_ADD;
	if (!takes_heredocs || instruction->list)
		return 0;
	return read_heredocs(in, instruction, err);
}

static int read_instruction(struct reader *in, const char *text, size_t line, struct error *err);

/* The instruction after ONBUILD is checked now, and kept as a text, with its heredocs. */
static int read_onbuild(struct reader *in, const char *text, struct instruction *instruction,
			struct error *err)
{
	if (!*text)
		return error_set(err, ERR_INVALID, "ONBUILD needs an instruction");
	scoped(plan) plan = { .escape = in->plan->escape };
	struct reader inner = { in->rest, in->line, &plan, in->unit, true, true };
	if (read_instruction(&inner, text, in->line, err) < 0)
		return -1;
	in->rest = inner.rest;
	in->line = inner.line;

	scoped(buffer) whole = { 0 };
	buffer_add_text(&whole, text);
	const json_t *heredocs = plan.instructions[0].heredocs;
	for (size_t i = 0; i < json_array_size(heredocs); i++)
		buffer_printf(&whole, "%s%s", i ? "" : "\n",
			      json_get_text(json_array_get(heredocs, i), "raw"));
	instruction->rest = xstrdup(buffer_text(&whole));
	return 0;
}

static int read_instruction(struct reader *in, const char *text, size_t line, struct error *err)
{
	size_t length = strcspn(text, BLANKS);
	const struct syntax *syntax = find_syntax(text, length);
	if (!syntax)
		return error_set(err, ERR_INVALID, "the instruction %.*s is not supported",
				 (int)lesser(length, 40), text);
	if (in->is_trigger && text_among(syntax->name, STRINGS("FROM", "MAINTAINER", "ONBUILD")))
		return error_set(err, ERR_INVALID, "%s cannot follow ONBUILD", syntax->name);
	if (syntax->keyword == KEYWORD_FROM)
		in->has_stage = true;
	if (!in->has_stage && syntax->keyword != KEYWORD_ARG)
		return error_set(err, ERR_INVALID, "%s comes before any FROM", syntax->name);

	struct instruction *instruction = plan_add(in->plan, syntax->keyword, in->unit, line, err);
	if (!instruction)
		return -1;
	const char *rest = text + length + strspn(text + length, BLANKS);
	instruction->shown = xformat("%s %s", syntax->name, rest);
	if (syntax->keyword == KEYWORD_ONBUILD)
		return read_onbuild(in, rest, instruction, err);
	return read_arguments(in, syntax, rest, instruction, err);
}

/* True only if the file has CRs and no inner LF. In a file with LFs, a command may mean its CR. */
static bool ends_lines_with_bare_cr(const char *text)
{
	const char *cr = strchr(text, '\r');
	const char *lf = strchr(text, '\n');
	return cr && cr[1] && cr[1] != '\n' && (!lf || !lf[1]);
}

int dockerfile_parse(const char *text, struct plan *plan, struct error *err)
{
	if (ends_lines_with_bare_cr(text))
		return error_set(
			err, ERR_INVALID,
			"the Dockerfile's lines end in a bare CR; save it with LF or CRLF");
	auto_free char *copy = xstrdup(text + text_mark_length(text));
	struct reader in = { copy, 0, plan, "line" };
	bool takes_directives = true;
	plan->escape = '\\';
	plan->runs_triggers = true;
	for (char *line = next_line(&in); line; line = next_line(&in)) {
		if (takes_directives)
			takes_directives = read_directive(line, &plan->escape);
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

static int read_trigger(const char *text, size_t number, struct plan *plan, struct error *err)
{
	auto_free char *copy = xstrdup(text);
	struct reader in = { copy, 0, plan, "ONBUILD", true, true };
	char *line = next_line(&in);
	scoped(buffer) whole = { 0 };
	if (line)
		join_continuations(&in, line + strspn(line, BLANKS), &whole);
	if (read_instruction(&in, buffer_text(&whole), number, err) < 0)
		return -1;
	if (in.rest && in.rest[strspn(in.rest, BLANKS "\r\n")])
		return error_set(err, ERR_INVALID, "it has more than one instruction");
	return 0;
}

int dockerfile_parse_triggers(const json_t *triggers, struct plan *plan, struct error *err)
{
	plan->escape = '\\';
	for (size_t i = 0; i < json_array_size(triggers); i++)
		if (read_trigger(json_string_value(json_array_get(triggers, i)), i + 1, plan, err) <
		    0)
			return error_wrap(err, "ONBUILD %zu", i + 1);
	return 0;
}
