/* A Dockerfile or a recipe, the words in it, and the names of images. */
#include "base/alloc.h"
#include "build/sources/registry.h"
#include "build/syntax/dockerfile.h"
#include "build/syntax/file_mode.h"
#include "build/syntax/git_url.h"
#include "build/syntax/mount_spec.h"
#include "build/syntax/recipe.h"
#include "build/syntax/words.h"
#include "fuzz.h"

static void read_flags(const struct instruction *instruction, const struct expander *expander)
{
	const json_t *mounts = json_object_get(instruction->flags, "mount");
	for (size_t i = 0; i < json_array_size(mounts); i++) {
		scoped(mount_spec) spec = { 0 };
		const char *flag = json_string_value(json_array_get(mounts, i));
		if (mount_spec_read(flag, expander, &spec, &(struct error){ 0 }) == 0)
			ENSURE(spec.target || spec.variable);
	}
	file_mode_apply(instruction_flag(instruction, "chmod") ?: "", false, &(uint64_t){ 0644 });
}

static void read_git_url(const char *word)
{
	scoped(git_url) url = { 0 };
	if (git_url_is_one(word) && git_url_parse(word, &url, &(struct error){ 0 }) == 0)
		ENSURE(url.remote[0] != '-' && url.ref[0] != '-');
}

static void read_trigger(const struct instruction *onbuild)
{
	scoped(plan) plan = { 0 };
	json_auto_t *triggers = json_pack("[o]", json_text(onbuild->rest));
	if (dockerfile_parse_triggers(triggers, &plan, &(struct error){ 0 }) == 0)
		ENSURE(plan.count == 1 && plan.instructions[0].keyword != KEYWORD_FROM);
}

static void expand(const struct instruction *instruction, const struct expander *expander)
{
	struct error err;
	scoped(strings) words = { 0 };
	words_split(instruction->rest, expander->escape, &words);
	for (size_t i = 0; i < words.count; i++) {
		auto_free char *word = word_expand(words.items[i], expander, &err);
		ENSURE(!word || strlen(word) <= WORDS_BYTES_MAX);
		if (word && instruction->keyword == KEYWORD_FROM)
			image_ref_parse(word, &(struct image_ref){ 0 }, &err);
		if (word && instruction->keyword == KEYWORD_ADD)
			read_git_url(word);
	}
	read_flags(instruction, expander);
	if (instruction->keyword == KEYWORD_ONBUILD)
		read_trigger(instruction);
	for (size_t i = 0; i < json_array_size(instruction->heredocs); i++) {
		const char *text = json_get_text(json_array_get(instruction->heredocs, i), "text");
		free(heredoc_expand(text ? text : "", expander, &err));
	}
	auto_free char *quoted = word_quote(instruction->rest),
		       *again = word_expand(quoted, &(struct expander){ expander->variables, '\\' },
					    &err);
	ENSURE(text_equal(again, instruction->rest));
}

void fuzz(struct bytes input)
{
	struct error err;
	auto_free char *text = next_text(&input);
	json_auto_t *recipe = json_parse(bytes_of_text(text), &err),
		    *variables = json_pack("{ss ss}", "A", "a.b/c.d", "E", "");
	scoped(plan) plan = { 0 };
	if ((recipe ? recipe_parse(recipe, &plan, &err) : dockerfile_parse(text, &plan, &err)) < 0)
		return;
	ENSURE(plan.count && plan.count <= INSTRUCTIONS_MAX);
	for (size_t i = 0; i < plan.count; i++)
		expand(&plan.instructions[i], &(struct expander){ variables, plan.escape });
}
