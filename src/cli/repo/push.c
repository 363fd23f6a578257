#include "cli/repo/push.h"

#include "base/alloc.h"
#include "cli/repo/temp_folder.h"
#include "command/print.h"

struct push {
	const struct workspace *workspace;
	const struct guest_repository *to;
	const struct checkout *from;
	const char *name; /* the sandbox calls the commits host/NAME */
	struct oid tip;
	struct temp_folder folder;
};

static void push_clear(struct push *push)
{
	temp_folder_clear(&push->folder);
}

/* Gives a verb of the guest's the output of one of our git's commands. */
static int send_output(const struct push *push, const char *const *git_args, struct bytes git_input,
		       const char *const *guest_args, struct error *err)
{
	auto_fd int input = temp_folder_new_file(&push->folder, err);
	if (input < 0)
		return -1;
	auto_fd int output = temp_folder_new_file(&push->folder, err);
	if (output < 0)
		return -1;
	if (fd_write_at(input, git_input, 0) < 0)
		return error_sys(err, "write to %s", push->folder.path);
	if (git_on_files(&push->from->git, git_args, input, output, err) < 0)
		return -1;
	if (lseek(output, 0, SEEK_SET) < 0)
		return error_sys(err, "read git's output");
	auto_free struct fd_source *state = xrealloc(NULL, sizeof(*state));
	state->fd = output;
	struct byte_source source = source_of_fd(state);
	return workspace_call(push->workspace, guest_args, &source, NULL, err);
}

/* Sends the present version of each LFS file that has changed since `sent`. */
static int send_large_files(const struct push *push, const struct oid *sent, struct error *err)
{
	scoped(strings) paths = { 0 };
	const char *const *list =
		STRINGS("diff-tree", "-r", "-z", "--name-only", "--diff-filter=AM", sent->hex,
			push->tip.hex, "--", ":(attr:filter=lfs)");
	if (git_list(&push->from->git, list, &paths, err) < 0)
		return -1;
	for (size_t i = 0; i < paths.count; i++) {
		auto_free char *file = xformat("%s:%s", push->tip.hex, paths.items[i]);
		if (send_output(push, STRINGS("cat-file", "--filters", file), bytes_of_text(""),
				STRINGS("store-lfs", push->to->path), err) < 0)
			return -1;
	}
	return 0;
}

static int send_commits(struct push *push, struct error *err)
{
	const struct git *git = &push->from->git;
	struct oid sent, head;
	if (git_commit_of(git, push->to->sent.hex, &sent, err) < 0)
		return -1;
	if (git_commit_of(git, push->to->head.hex, &head, err) < 0)
		return -1;
	scoped(buffer) range = { 0 };
	buffer_printf(&range, "%s\n", push->tip.hex);
	if (sent.hex[0])
		buffer_printf(&range, "^%s\n", sent.hex);
	if (head.hex[0])
		buffer_printf(&range, "^%s\n", head.hex);

	if (temp_folder_make(&push->folder, NULL, "airlock-push-", err) < 0)
		return -1;
	if (push->to->uses_lfs && sent.hex[0] && send_large_files(push, &sent, err) < 0)
		return -1;
	const char *const *pack =
		STRINGS("pack-objects", "-q", "--revs", "--delta-base-offset", "--stdout");
	const char *const *receive = STRINGS("receive", push->to->path, push->name, push->tip.hex);
	return send_output(push, pack, buffer_bytes(&range), receive, err);
}

/* A revision such as HEAD~2 is no name for a ref. */
static const char *name_of(const struct checkout *checkout, const char *revision)
{
	if (!revision)
		return checkout->branch ?: "detached";
	struct path ref = path_of("refs/heads/%s", revision);
	struct error ignored;
	if (git_do(&checkout->git, STRINGS("show-ref", "--verify", "-q", ref.text), &ignored) < 0)
		return "detached";
	return revision;
}

static int push_repository(const struct workspace *workspace, const struct guest_repository *to,
			   const struct checkout *from, const char *revision, struct error *err)
{
	scoped(push) push = { workspace, to, from, name_of(from, revision) };
	if (git_commit_of(&from->git, revision ?: "HEAD", &push.tip, err) < 0)
		return -1;
	if (!push.tip.hex[0])
		return error_set(err, ERR_NOT_FOUND, "%s is no commit in %s", revision ?: "HEAD",
				 from->top);
	bool is_submodule = to->path[0];
	if (is_submodule && text_equal(push.tip.hex, to->sent.hex))
		return 0;
	if (send_commits(&push, err) < 0)
		return -1;
	auto_free char *line = xformat("%s (%.12s) is merged in " WORKSPACE "/%s",
				       revision ?: push.name, push.tip.hex, to->path);
	print_line(line);
	return 0;
}

static int push_submodule(const struct workspace *workspace, const struct workspace_state *state,
			  const struct checkout *checkout, const char *path, struct error *err)
{
	for (size_t i = 0; i < state->count; i++) {
		if (!text_equal(state->repositories[i].path, path))
			continue;
		scoped(checkout) submodule = { 0 };
		auto_free char *folder = xformat("%s/%s", checkout->top, path);
		if (checkout_open(&submodule, folder, err) < 0)
			return -1;
		return push_repository(workspace, &state->repositories[i], &submodule, NULL, err);
	}
	print_warning("the submodule %s is left out, because the sandbox was made without it",
		      path);
	return 0;
}

int push_commits(const struct workspace *workspace, const struct workspace_state *state,
		 const struct checkout *checkout, const char *revision, struct error *err)
{
	scoped(strings) submodules = { 0 };
	if (!revision && checkout_list_submodules(checkout, &submodules, err) < 0)
		return -1;
	for (size_t i = 0; i < submodules.count; i++)
		if (push_submodule(workspace, state, checkout, submodules.items[i], err) < 0)
			return error_wrap(err, "%s", submodules.items[i]);
	const struct guest_repository *top = &state->repositories[state->count - 1];
	return push_repository(workspace, top, checkout, revision, err);
}
