#include "cli/repo/pull.h"

#include "base/alloc.h"
#include "cli/repo/fetch.h"
#include "command/print.h"

/* The reflog's message, which goes on with the sandbox's id and the branch's `kept`. */
#define LOG_PREFIX "airlock pull "

struct branch {
	const struct git *git;
	const char *name;
	struct path ref;
	struct oid tip;
	/* The last tip that did not come from this sandbox, and so must stay on the branch. What
	 * the sandbox has put on top of that is its own to amend. */
	struct oid kept;
};

struct path pull_usual_branch(const char *name, const char *id)
{
	bool fits = text_made_of(name, LETTERS DIGITS "._-", 1, 200) && *name != '.';
	if (fits) {
		const char *last_dot = strrchr(name, '.');
		fits = !strstr(name, "..") && !text_among(last_dot ?: "", STRINGS(".", ".lock"));
	}
	return path_of("airlock/%s", fits ? name : id);
}

static int read_branch(struct branch *branch, const char *sandbox_id, struct error *err)
{
	branch->ref = path_of("refs/heads/%s", branch->name);
	if (git_do(branch->git, STRINGS("check-ref-format", branch->ref.text), err) < 0)
		return error_set(err, ERR_INVALID, "'%s' cannot be a branch's name", branch->name);
	if (git_commit_of(branch->git, branch->ref.text, &branch->tip, err) < 0)
		return -1;
	branch->kept = branch->tip;
	if (!branch->tip.hex[0])
		return 0;

	struct path entry;
	const char *const *args = STRINGS("log", "--walk-reflogs", "-1", "--no-show-signature",
					  "--format=%H %gs", branch->ref.text, "--");
	if (git_line(branch->git, args, &entry, err) < 0)
		return -1;
	struct path ours = path_of("%s " LOG_PREFIX "%s", branch->tip.hex, sandbox_id);
	const char *rest = text_after(entry.text, ours.text);
	if (rest && !oid_parse(rest + strspn(rest, " "), &branch->kept))
		branch->kept = branch->tip;
	return 0;
}

/* Moving it would make the files in that work tree look changed. */
static int check_is_not_checked_out(const struct branch *branch, struct error *err)
{
	scoped(buffer) list = { 0 };
	if (git_run(branch->git, STRINGS("worktree", "list", "--porcelain"), bytes_of_text(""),
		    &list, err) < 0)
		return -1;
	if (!strstr(buffer_text(&list), path_of("\nbranch %s\n", branch->ref.text).text))
		return 0;
	return error_set(
		err, ERR_CONFLICT,
		"%s is checked out; switch to another branch, or pull to another with --branch",
		branch->name);
}

static int is_ancestor(const struct git *git, const struct oid *older, const struct oid *newer,
		       bool *answer, struct error *err)
{
	*answer = git_do(git, STRINGS("merge-base", "--is-ancestor", older->hex, newer->hex),
			 err) == 0;
	return *answer || err->cause == &git_said_no ? 0 : -1;
}

static int move_branch(const struct branch *branch, const char *sandbox_id, const struct oid *work,
		       struct error *err)
{
	bool loses_nothing = true;
	if (branch->kept.hex[0] &&
	    is_ancestor(branch->git, &branch->kept, work, &loses_nothing, err) < 0)
		return -1;
	if (!loses_nothing)
		return error_set(
			err, ERR_CONFLICT,
			"%s has commits that the sandbox lacks, up to %.12s; send them in with "
			"`airlock push`, or pull to another branch with --branch",
			branch->name, branch->kept.hex);
	struct path message = path_of(LOG_PREFIX "%s %s", sandbox_id, branch->kept.hex);
	const char *const *args =
		STRINGS("update-ref", "--no-deref", "--create-reflog", "-m", message.text,
			branch->ref.text, work->hex, branch->tip.hex);
	return git_do(branch->git, args, err);
}

static int print_outcome(const struct branch *branch, const struct guest_repository *from,
			 struct error *err)
{
	scoped(buffer) line = { 0 };
	buffer_printf(&line, "%s%s%s: ", branch->name, from->path[0] ? " in " : "", from->path);
	if (text_equal(branch->tip.hex, from->work.hex)) {
		buffer_add_text(&line, "up to date");
		print_line(buffer_text(&line));
		return 0;
	}
	struct path count;
	const char *const *args = STRINGS("rev-list", "--count", "--ignore-missing", from->work.hex,
					  from->sent.hex[0] ? "--not" : NULL, from->sent.hex);
	if (git_line(branch->git, args, &count, err) < 0)
		return -1;
	bool is_one = text_equal(count.text, "1");
	buffer_printf(&line, "%s commit%s", count.text, is_one ? "" : "s");
	if (!text_equal(from->work.hex, from->head.hex))
		buffer_add_text(&line, is_one ? ", of uncommitted work"
					      : ", the last of uncommitted work");
	if (branch->tip.hex[0])
		buffer_printf(&line, " (it was at %.12s)", branch->tip.hex);
	print_line(buffer_text(&line));
	return 0;
}

static int pull_repository(struct pull *pull, const struct guest_repository *from,
			   const struct checkout *into, struct error *err)
{
	if (!from->work.hex[0])
		return error_set(err, ERR_NOT_FOUND, "the sandbox's repository is still empty");
	const char *sandbox_id = pull->workspace->sandbox.text;
	struct branch branch = { &into->git, pull->branch };
	if (read_branch(&branch, sandbox_id, err) < 0)
		return -1;
	if (text_equal(branch.tip.hex, from->work.hex))
		return print_outcome(&branch, from, err);
	if (check_is_not_checked_out(&branch, err) < 0)
		return -1;
	const struct fetch fetch = { pull->workspace, from, into, branch.tip, &pull->bytes_left };
	if (fetch_work(&fetch, err) < 0 || move_branch(&branch, sandbox_id, &from->work, err) < 0)
		return -1;
	return print_outcome(&branch, from, err);
}

static int pull_submodule(struct pull *pull, const struct guest_repository *from, struct error *err)
{
	scoped(checkout) submodule = { 0 };
	auto_free char *folder = xformat("%s/%s", pull->checkout->top, from->path);
	if (checkout_open(&submodule, folder, err) < 0 ||
	    pull_repository(pull, from, &submodule, err) < 0)
		return error_wrap(err, "%s", from->path);
	return 0;
}

static void print_warnings(const char *text)
{
	struct bytes rest = bytes_of_text(text), line;
	while (bytes_split_at(&rest, "\n", &line))
		print_warning("in the sandbox: %.*s", (int)line.len, line.at);
}

int pull_work(struct pull *pull, const struct workspace_state *state, struct error *err)
{
	scoped(strings) submodules = { 0 };
	if (state->count > 1 && checkout_list_submodules(pull->checkout, &submodules, err) < 0)
		return -1;
	const struct guest_repository *top = &state->repositories[state->count - 1];
	const char *left_out = NULL;
	for (const struct guest_repository *each = state->repositories; each < top; each++) {
		if (each->work.hex[0] && text_equal(each->work.hex, each->sent.hex))
			continue;
		/* The guest names the path, so only the user's own list may turn it into a folder.
		 */
		if (!strings_contain(&submodules, each->path))
			left_out = each->path;
		else if (pull_submodule(pull, each, err) < 0)
			return -1;
	}
	if (pull_repository(pull, top, pull->checkout, err) < 0)
		return -1;
	print_warnings(state->warnings);
	if (!left_out)
		return 0;
	return error_set(
		err, ERR_PRECONDITION,
		"the branch lacks the files in %.200s, which is a repository of its own in "
		"the sandbox; remove its .git there and pull again, or use `airlock cp`",
		left_out);
}
