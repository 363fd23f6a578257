#include "build/image_state.h"

#include "control/common/limits.h"

void image_state_clear(struct image_state *state)
{
	json_decref(take(state->config));
}

json_t *image_state_identity(const struct image_state *state)
{
	return json_pack("[ss]", state->files.image.hex, state->files.snapshot_id);
}

int image_config_check(const json_t *config, struct error *err)
{
	if (check_env(json_object_get(config, "env"), false, err) < 0 ||
	    schema_check_text(&guest_user_schema, "user", json_get_text(config, "user"), err) < 0)
		return -1;
	const json_t *triggers = json_object_get(config, "onbuild");
	if (triggers && check_argv(triggers, err) < 0)
		return error_set(err, ERR_INVALID,
				 "its ONBUILD instructions must be texts, of up to 256 KiB in all");
	return check_guest_path("workdir", json_get_text(config, "workdir"), err);
}

static void add_words(const json_t *list, struct strings *argv)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		strings_add(argv, "%s", json_string_value(json_array_get(list, i)));
}

void image_config_add_command(const json_t *config, const json_t *command, struct strings *argv)
{
	if (!json_is_string(command)) {
		add_words(command, argv);
		return;
	}
	const json_t *shell = json_object_get(config, "shell");
	if (shell)
		add_words(shell, argv);
	else
		strings_add_all(argv, STRINGS("/bin/sh", "-c"));
	strings_add(argv, "%s", json_string_value(command));
}
