#include "cli/agents/definition.h"

#include "command/flags.h"
#include "server/installed_files.h"

#define SUFFIX ".json"
#define NAME_ALPHABET LETTERS DIGITS "_-"
#define NAME_MAX_LENGTH 64

static struct path own_folder(void)
{
	return own_config_path("airlock/agents");
}

static struct path stock_folder(void)
{
	struct path folder;
	find_own_program("agents", &folder, &(struct error){ 0 });
	return folder;
}

static void add_names(const char *folder, struct strings *names)
{
	scoped(strings) files = { 0 };
	folder_list(AT_FDCWD, folder, &files, &(struct error){ 0 });
	for (size_t i = 0; i < files.count; i++) {
		char *name = files.items[i];
		char *dot = strrchr(name, '.');
		if (!text_equal(dot, SUFFIX))
			continue;
		*dot = 0;
		if (text_made_of(name, NAME_ALPHABET, 1, NAME_MAX_LENGTH) &&
		    !strings_contain(names, name))
			strings_add(names, "%s", name);
	}
}

void agent_list_names(struct strings *names)
{
	add_names(own_folder().text, names);
	add_names(stock_folder().text, names);
	strings_sort(names);
}

static int find_file(const char *name, struct path *file, struct error *err)
{
	scoped(strings) names = { 0 };
	agent_list_names(&names);
	if (!strings_contain(&names, name)) {
		scoped(buffer) list = { 0 };
		for (size_t i = 0; i < names.count; i++)
			buffer_printf(&list, "%s%s", i ? ", " : "", names.items[i]);
		return error_set(err, ERR_NOT_FOUND,
				 "there is no agent '%.64s'; choose one of %s, or describe it in "
				 "%s/NAME" SUFFIX,
				 name, buffer_text(&list), own_folder().text);
	}
	*file = path_of("%s/%s" SUFFIX, own_folder().text, name);
	if (file_is_absent(AT_FDCWD, file->text))
		*file = path_of("%s/%s" SUFFIX, stock_folder().text, name);
	return 0;
}

static int read_object_of_texts(const json_t *file, const char *key, json_t **object,
				struct error *err)
{
	if (member_of_type(file, key, JSON_OBJECT, object, err) < 0)
		return -1;
	const char *name;
	json_t *value;
	json_object_foreach(*object, name, value)
		if (!json_is_string(value))
			return error_set(err, ERR_INVALID, "%s.%s must be a string", key, name);
	return 0;
}

static int read_members(struct agent *agent, struct error *err)
{
	const json_t *file = agent->file;
	if (!json_is_object(file))
		return error_set(err, ERR_INVALID, "it must hold a JSON object");
	const char *const *known = STRINGS("about", "from", "install", "files", "env", "command",
					   "keys", "allow", "deny");
	if (members_known(file, known, err) < 0)
		return -1;
	const struct {
		const char *key;
		struct strings *items;
	} lists[] = {
		{ "install", &agent->install },
		{ "command", &agent->command },
		{ "allow", &agent->allow },
		{ "deny", &agent->deny },
	};
	FOREACH(list, lists)
		if (member_texts(file, list->key, list->items, err) < 0)
			return -1;
	if (!agent->command.count)
		return error_set(err, ERR_INVALID, "command must name a program");
	if (member_text(file, "about", &agent->about, err) < 0)
		return -1;
	if (member_text(file, "from", &agent->from, err) < 0)
		return -1;
	if (member_of_type(file, "files", JSON_OBJECT, &agent->files, err) < 0)
		return -1;
	if (read_object_of_texts(file, "env", &agent->env, err) < 0)
		return -1;
	return read_object_of_texts(file, "keys", &agent->keys, err);
}

int agent_read(struct agent *agent, const char *name, struct error *err)
{
	*agent = (struct agent){ .name = name, .about = name, .from = "seed" };
	struct path path;
	if (find_file(name, &path, err) < 0)
		return -1;
	agent->file = json_read_file(path.text, err);
	if (!agent->file)
		return -1;
	if (read_members(agent, err) < 0)
		return error_wrap(err, "%s", path.text);
	return 0;
}

void agent_clear(struct agent *agent)
{
	json_decref(agent->file);
	strings_clear(&agent->install);
	strings_clear(&agent->command);
	strings_clear(&agent->allow);
	strings_clear(&agent->deny);
}
