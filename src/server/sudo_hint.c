#include "server/sudo_hint.h"

#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "build/syntax/words.h"
#include "server/installed_files.h"

static void add_shell_word(struct buffer *line, const char *word)
{
	bool plain = text_made_of(word, LETTERS DIGITS "_-./:=@,+", 1, SIZE_MAX);
	auto_free char *quoted = word_quote(word);
	buffer_printf(line, " %s", plain ? word : quoted);
}

static bool proxy_has_login(void)
{
	const char *url = getenv("AIRLOCK_UPSTREAM_PROXY");
	return url && strchr(url, '@');
}

static bool may_hold_secret(const char *variable)
{
	return text_after(variable, "AIRLOCK_TOKEN=") ||
	       text_after(variable, "AIRLOCK_DATABASE=") ||
	       text_after(variable, "AIRLOCK_REGISTRY_LOGIN=") ||
	       (text_after(variable, "AIRLOCK_UPSTREAM_PROXY=") && proxy_has_login());
}

void print_sudo_hint(const struct strings *arguments)
{
	scoped(buffer) line = { 0 };
	/* sudo drops our variables, and a secret has no place on a command line, which it logs. */
	for (char **variable = environ; *variable; variable++)
		if (text_after(*variable, "AIRLOCK_") && !may_hold_secret(*variable))
			add_shell_word(&line, *variable);
	add_shell_word(&line, own_program().text);
	add_shell_word(&line, "serve");
	for (size_t i = 0; i < arguments->count; i++)
		add_shell_word(&line, arguments->items[i]);
	fprintf(stderr,
		"airlock: the server needs root to build cells, and gives it up at once. Run:\n\n  "
		"sudo%s\n",
		buffer_text(&line));
	if (getenv("AIRLOCK_DATABASE") || getenv("AWS_ACCESS_KEY_ID"))
		fputs("\nwith `sudo -E`, so that it gets the database's and the bucket's "
		      "variables.\n",
		      stderr);
	else if (proxy_has_login())
		fputs("\nwith `sudo -E`, so that it gets AIRLOCK_UPSTREAM_PROXY.\n", stderr);
}
