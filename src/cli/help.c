#include "cli/help.h"

#include "base/file.h"
#include "cli/command_table.h"
#include "command/print.h"

#define WORD_MAX 32
#define SUGGESTIONS_MAX 3

static struct path whole_name(const struct command *command)
{
	if (!command->group)
		return path_of("%s", command->name);
	return path_of("%s %s", command->group, command->name);
}

void help_list_commands(FILE *out, const char *only_group)
{
	fputs("Usage: airlock COMMAND [FLAG...]\n\nRuns untrusted code in microVMs.\n\n", out);
	FOREACH_COMMAND(command)
		if (command->summary && (!only_group || text_equal(command->group, only_group)))
			fprintf(out, "  %-18s %s\n", whole_name(command).text, command->summary);
	fputs("\nEach command takes --help. Clients read AIRLOCK_URL and AIRLOCK_TOKEN.\n", out);
}

/* How many letters must be added, dropped, changed or swapped with the next. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, WORD_MAX);
	size_t columns = strnlen(b, WORD_MAX);
	size_t cost[WORD_MAX + 1][WORD_MAX + 1];
	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			size_t best = lesser(cost[i - 1][j], cost[i][j - 1]) + 1;
			best = lesser(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = lesser(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

struct suggestions {
	const char *word;
	size_t distance; /* of the best names so far; at first, the greatest that counts */
	struct strings names;
};

static void suggestions_clear(struct suggestions *best)
{
	strings_clear(&best->names);
}

static void consider(struct suggestions *best, const char *known, const char *suggestion)
{
	size_t distance = edit_distance(best->word, known);
	if (strlen(best->word) >= 3 && text_after(known, best->word))
		distance = lesser(distance, 1);
	if (distance > best->distance || strings_contain(&best->names, suggestion))
		return;
	if (distance < best->distance)
		strings_clear(&best->names);
	best->distance = distance;
	strings_add(&best->names, "%s", suggestion);
}

void help_suggest(const char *group, const char *word)
{
	scoped(suggestions) best = { word, strlen(word) > 4 ? 2 : 1 };
	FOREACH_COMMAND(command) {

		bool lacks_its_group = !group && text_equal(command->name, word);
		if (command->summary && (command_is_in(command, group) || lacks_its_group))
			consider(&best, command->name, whole_name(command).text);
		if (!group && command->group)
			consider(&best, command->group, command->group);
	}

	scoped(buffer) guess = { 0 };
	for (size_t i = 0; i < lesser(best.names.count, SUGGESTIONS_MAX); i++)
		buffer_printf(&guess, "%s'%s'", i ? " or " : "; did you mean ",
			      best.names.items[i]);
	const char *blank = group ? " " : "";
	group = group ? group : "";
	struct error err;
	error_set(&err, ERR_INVALID, "unknown command '%s%s%.100s'%s%s", group, blank, word,
		  buffer_text(&guess), guess.len ? "?" : "");
	report_error(&err);
	fprintf(stderr, "`airlock help%s%s` lists the commands.\n", blank, group);
}
