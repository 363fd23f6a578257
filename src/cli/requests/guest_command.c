#include "cli/requests/guest_command.h"

#include "base/fiber.h"
#include "cli/requests/body.h"
#include "client/events.h"
#include "client/input.h"

struct run {
	struct client *client;
	struct guest_command *command;
	struct path process; /* its route */
	bool has_started;
};

static int send_input(const struct run *run, struct error *err)
{
	const struct byte_source *input = run->command->input;
	uint64_t offset = 0;
	struct bytes piece;
	do {
		if (input->next(input->context, &piece, err) < 0)
			return -1;
		/* A command that has closed its input will say why. */
		if (client_send_input(run->client, run->process.text, offset, piece, err) < 0)
			return err->kind == ERR_CONFLICT ? 0 : -1;
		offset += piece.len;
	} while (piece.len);
	return 0;
}

static void note_complaint(struct guest_command *command, struct bytes text)
{
	size_t used = strlen(command->complaints);
	text_format(command->complaints + used, sizeof(command->complaints) - used, "%.*s",
		    (int)text.len, text.at);
}

static int on_event(void *context, const json_t *event, struct bytes output, struct error *err)
{
	struct run *run = context;
	struct guest_command *command = run->command;
	const char *type = json_get_text(event, "type");
	if (text_equal(type, "process_started") && !run->has_started) {
		run->has_started = true;
		return command->input ? send_input(run, err) : 0;
	}
	if (text_equal(type, "stdout") && command->output)
		return command->output->put(command->output->context, output, err);
	if (text_equal(type, "resync_required"))
		return error_set(err, ERR_PRECONDITION, "the connection was lost; try again");
	if (text_equal(json_get_text(event, "status"), "timed_out"))
		return error_set(err, ERR_TIMEOUT, "the sandbox has taken more than %s",
				 command->timeout);
	if (text_equal(type, "stderr") && output.len)
		note_complaint(command, output);
	if (text_equal(type, "process_exited"))
		command->status = (int)json_get_int(event, "exit_code");
	const char *reason = json_get_text(json_object_get(event, "details"), "reason");
	command->is_missing |= text_equal(reason, "program_not_found");
	return 0;
}

int guest_command_run(struct client *client, const char *sandbox_id, struct guest_command *command,
		      struct error *err)
{
	json_t *arguments = arguments_to_json(command->argv, err);
	if (!arguments)
		return -1;
	json_auto_t *body = json_pack("{so ss ss sb}", "command", arguments, "cwd", "/", "timeout",
				      command->timeout, "interactive", command->input != NULL);
	if (set_text(body, "user", command->user, err) < 0)
		return -1;
	json_auto_t *created = NULL;
	if (client_post(client, path_of("/v1/sandboxes/%s/commands", sandbox_id).text, body,
			&created, err) < 0)
		return -1;
	const char *process_id = json_get_text(created, "process_id");
	if (!process_id)
		return error_foreign_reply(err);
	struct run run = { client, command,
			   path_of("/v1/sandboxes/%s/processes/%s", sandbox_id, process_id) };
	if (client_follow(client, created, on_event, &run, err) == 0)
		return 0;

	fiber_clear_interrupt();
	struct path kill_route = path_of("%s:kill", run.process.text);
	struct client_request kill = { "POST", kill_route.text, .timeout = SECONDS(5) };
	client_call(client, &kill, NULL, &(struct error){ 0 });
	return -1;
}
