/* Guests' consoles: a running one's from its cell, and the ends of those that crashed last. */
#include "node/local/local_private.h"

#define LAST_WORDS_MAX KIB(16)

static struct last_words *find_last_words(struct local_node *local, const char *id)
{
	FOREACH(words, local->last_words)
		if (text_equal(words->id, id))
			return words;
	return NULL;
}

void local_keep_last_words(struct local_node *local, const struct instance *instance)
{
	struct last_words *words = find_last_words(local, instance->id);
	words = words ? words : &local->last_words[local->crashes++ % CRASHES_KEPT];
	text_copy(words->id, instance->id);
	buffer_clear(&words->text);
	instance_read_console(instance, LAST_WORDS_MAX, &words->text);
}

int local_read_console(struct node *node, const char *id, struct buffer *text, struct error *err)
{
	const struct instance *instance = resident_instance(local_of(node), id);
	const struct last_words *words = find_last_words(local_of(node), id);
	if (instance)
		instance_read_console(instance, CONSOLE_MAX, text);
	else if (words)
		buffer_add(text, buffer_bytes(&words->text));
	else
		return error_set(err, ERR_CONFLICT,
				 "the sandbox is not running, and its console has not been kept");
	return 0;
}
