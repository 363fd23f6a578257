#include "build/syntax/references.h"

#include "base/alloc.h"
#include "build/syntax/mount_spec.h"

static int add_reference(const struct expander *expander, const char *written,
			 struct strings *names, struct error *err)
{
	auto_free char *name = word_expand(written ? written : "", expander, err);
	if (!name)
		return -1;
	if (written && !*name)
		return error_set(err, ERR_INVALID, "the name of its image is empty");
	strings_add(names, "%s", name);
	return 0;
}

int references_read(const struct instruction *instruction, const struct expander *expander,
		    struct strings *names, struct error *err)
{
	if (instruction->keyword == KEYWORD_FROM) {
		scoped(strings) words = { 0 };
		words_split(instruction->rest, expander->escape, &words);
		return add_reference(expander, words.count ? words.items[0] : "", names, err);
	}
	const char *from = instruction_flag(instruction, "from");
	if (from)
		return add_reference(expander, from, names, err);
	const json_t *mounts = json_object_get(instruction->flags, "mount");
	for (size_t i = 0; i < json_array_size(mounts); i++) {
		const char *flag = json_string_value(json_array_get(mounts, i));
		json_auto_t *options = mount_options_split(flag, err);
		if (!options ||
		    add_reference(expander, json_get_text(options, "from"), names, err) < 0)
			return -1;
	}
	return 0;
}
