#include "cli/repo/workspace.h"

#include "base/array.h"
#include "cli/requests/guest_command.h"
#include "wire/agent_protocol.h"

#define TIMEOUT "30m"
#define ANSWER_MAX MIB(1)
#define FIELDS_PER_REPOSITORY 5

static int refuse_answer(struct error *err)
{
	return error_set(err, ERR_UPSTREAM, "the sandbox's answer is malformed");
}

static int collect(void *context, struct bytes piece, struct error *err)
{
	struct buffer *answer = context;
	if (answer->len + piece.len > ANSWER_MAX)
		return error_set(err, ERR_TOO_LARGE, "the sandbox's answer is too long");
	buffer_add(answer, piece);
	return 0;
}

static int report_failure(struct guest_command *command, struct error *err)
{
	char *text = command->complaints;
	for (char *end = strchr(text, '\n'); end; end = strchr(end, '\n'))
		*end = end[1] ? ' ' : 0;
	if (!*text)
		return error_set(err, ERR_UPSTREAM, "git has failed in the sandbox, with status %d",
				 command->status);
	return error_set(err, ERR_UPSTREAM, "in the sandbox: %s", text);
}

/* `command` lacks only its arguments and its time-out. */
static int run_script(struct client *client, const char *sandbox_id, const char *const *args,
		      struct guest_command *command, struct error *err)
{
	scoped(strings) argv = { 0 };
	strings_add(&argv, GUEST_TOOLS "/bin/workspace");
	strings_add_all(&argv, args);
	command->argv = (const char *const *)argv.items;
	command->timeout = TIMEOUT;
	int result = guest_command_run(client, sandbox_id, command, err);
	command->argv = NULL;
	if (command->is_missing)
		return error_set(err, ERR_PRECONDITION, LACKS_TOOLS);
	if (result < 0)
		return -1;
	return command->status ? report_failure(command, err) : 0;
}

int workspace_find_owner(struct client *client, const char *sandbox_id, const char *user,
			 struct file_owner *owner, struct error *err)
{
	scoped(buffer) answer = { 0 };
	struct guest_command command = { .user = user,
					 .output = &(struct byte_sink){ collect, &answer } };
	if (run_script(client, sandbox_id, STRINGS("owner"), &command, err) < 0)
		return -1;
	char *rest = (char *)answer.at;
	const char *uid = strsep(&rest, ":");
	const char *gid = strsep(&rest, "\n");
	if (!gid || !text_to_u64(uid, &owner->uid) || !text_to_u64(gid, &owner->gid))
		return refuse_answer(err);
	return 0;
}

int workspace_start_lfs(struct client *client, const char *sandbox_id, struct error *err)
{
	struct guest_command command = { .user = "0" };
	if (run_script(client, sandbox_id, STRINGS("link-lfs"), &command, err) < 0)
		return -1;
	struct workspace workspace;
	if (workspace_open(&workspace, client, sandbox_id, err) < 0)
		return -1;
	return workspace_call(&workspace, STRINGS("snapshot"), NULL, NULL, err);
}

int workspace_open(struct workspace *workspace, struct client *client, const char *sandbox_id,
		   struct error *err)
{
	*workspace = (struct workspace){ client };
	text_copy(workspace->sandbox.text, sandbox_id);
	struct path route = path_of("/v1/sandboxes/%s/files:stat", sandbox_id);
	json_auto_t *body = json_pack("{ss}", "path", WORKSPACE "/.git");
	json_auto_t *reply = NULL;
	if (client_post(client, route.text, body, &reply, err) < 0) {
		if (err->kind == ERR_NOT_FOUND && strstr(err->text, WORKSPACE))
			error_fill(err, ERR_NOT_FOUND,
				   "the sandbox has no repository in " WORKSPACE
				   "; create one with --repo");
		return -1;
	}
	const json_t *entry = json_object_get(reply, "entry");
	text_print(workspace->user, "%lld:%lld", (long long)json_get_int(entry, "owner_uid"),
		   (long long)json_get_int(entry, "owner_gid"));
	return 0;
}

int workspace_call(const struct workspace *workspace, const char *const *args,
		   const struct byte_source *input, const struct byte_sink *output,
		   struct error *err)
{
	struct guest_command command = { .user = workspace->user,
					 .input = input,
					 .output = output };
	return run_script(workspace->client, workspace->sandbox.text, args, &command, err);
}

static int parse_state(struct bytes answer, struct workspace_state *state, struct error *err)
{
	scoped(strings) fields = { 0 };
	split_at_nuls(answer, &fields);
	if (!fields.count || fields.count % FIELDS_PER_REPOSITORY)
		return refuse_answer(err);
	for (size_t i = 0; i < fields.count; i += FIELDS_PER_REPOSITORY) {
		char *const *field = &fields.items[i];
		struct guest_repository *repository = array_add(state->repositories, state->count);
		*repository = (struct guest_repository){ xstrdup(field[0]) };
		repository->uses_lfs = *field[4];
		bool is_last = i + FIELDS_PER_REPOSITORY == fields.count;
		bool is_top = !*field[0];
		if (is_top != is_last || !oid_parse(field[1], &repository->work))
			return refuse_answer(err);
		if (!oid_parse(field[2], &repository->head) ||
		    !oid_parse(field[3], &repository->sent))
			return refuse_answer(err);
	}
	return 0;
}

int workspace_read_state(const struct workspace *workspace, struct workspace_state *state,
			 struct error *err)
{
	scoped(buffer) answer = { 0 };
	struct guest_command command = { .user = workspace->user,
					 .output = &(struct byte_sink){ collect, &answer } };
	if (run_script(workspace->client, workspace->sandbox.text, STRINGS("snapshot"), &command,
		       err) < 0)
		return -1;
	state->warnings = xstrdup(command.complaints);
	return parse_state(buffer_bytes(&answer), state, err);
}

void workspace_state_clear(struct workspace_state *state)
{
	for (size_t i = 0; i < state->count; i++)
		free(state->repositories[i].path);
	free(state->repositories);
	free(state->warnings);
}

int workspace_check_origin(const struct workspace_state *state, const struct git *git,
			   struct error *err)
{
	const struct oid *sent = &state->repositories[state->count - 1].sent;
	struct oid found;
	if (git_commit_of(git, sent->hex, &found, err) < 0)
		return -1;
	if (found.hex[0] || !sent->hex[0])
		return 0;
	return error_set(
		err, ERR_INVALID,
		"the sandbox was not made from %s, which lacks the commit %.12s; go to the "
		"right checkout, or insist on this one with --repo",
		git->folder, sent->hex);
}
