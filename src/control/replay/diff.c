#include "control/replay/diff.h"

#include "base/task.h"
#include "control/replay/patch.h"
#include "control/sandboxes/recording/checkpoints.h"
#include "store/tables/sandboxes/snapshots.h"

#define DIFFS_AT_ONCE 4 /* their sandboxes count against no quota */

void diff_request_clear(struct diff_request *request)
{
	strings_clear(&request->paths);
}

void diff_clear(struct diff *diff)
{
	file_differences_clear(&diff->files);
	buffer_clear(&diff->patch);
}

/* One checkpoint's disk, in a sandbox of its own. */
struct side {
	struct differ *differ;
	struct build_sandbox_spec spec;
	struct cache_entry source;
	struct build_sandbox sandbox;
	struct file_link link;
	struct task task;
	int result;
	struct error failure;
};

static void open_side(void *arg)
{
	struct side *side = arg;
	side->sandbox.ignores_quota = true;
	side->result =
		build_sandbox_open(&side->sandbox, &side->spec, &side->source, &side->failure);
	if (side->result < 0)
		return;
	side->link.sees_bare_root = true;
	side->result = file_link_open(&side->link, side->differ->connections, &side->spec.caller,
				      side->sandbox.id, "0:0", &side->failure);
}

static void side_clear(struct side *side)
{
	task_clear(&side->task);
	file_link_clear(&side->link);
	build_sandbox_clear(&side->sandbox);
	json_decref(side->spec.network_policy);
}

/* Only an admin's key reaches the sandbox, since it may show more than the caller's scope had. */
static int start_side(struct side *side, const struct caller *caller, const char *snapshot_id,
		      struct error *err)
{
	struct db *db = side->differ->sandboxes->sandboxes->db;
	scoped(snapshot) snapshot = { 0 };
	scoped(variant) variant = { 0 };
	if (snapshot_find(db, snapshot_id, &snapshot, err) < 0)
		return -1;
	if (variant_find(db, snapshot.template_digest.hex, &variant, err) < 0)
		return -1;
	side->spec = (struct build_sandbox_spec){
		.all = side->differ->sandboxes,
		.caller = *caller,
		.label = "diff",
		.is_shared = true,
		.size = { 1, MEMORY_MIB_MIN, snapshot.size.disk_mib },
		.network_policy = json_object(),
	};
	side->spec.caller.admin = true;
	side->source.image = variant.image;
	text_copy(side->source.snapshot_id, snapshot_id);
	return task_start(&side->task, open_side, side, err);
}

static int await_side(struct side *side, struct error *err)
{
	if (!task_await(&side->task, NEVER))
		return error_set(err, ERR_UNAVAILABLE, "the diff was interrupted");
	*err = side->failure;
	return side->result < 0 ? error_wrap(err, "open a checkpoint") : 0;
}

/* A path comes out without a slash at its end, so the root is empty. */
static struct path whole_path_of(const char *workdir, const char *path)
{
	struct path given = path_of("/%s/%s", *path == '/' ? "" : workdir, path);
	struct path whole = { 0 };
	char *end = whole.text; /* it never grows past `given` */
	char *rest = given.text;
	for (const char *name; (name = strsep(&rest, "/"));) {
		if (text_equal(name, ".."))
			end = strrchr(whole.text, '/') ?: whole.text;
		else if (*name && !text_equal(name, "."))
			end = stpcpy(stpcpy(end, "/"), name);
		*end = 0;
	}
	return whole;
}

struct comparison {
	struct id checkpoints[2];
	struct path workdir;
	struct strings paths;
	bool wants_patch;
};

static void comparison_clear(struct comparison *comparison)
{
	strings_clear(&comparison->paths);
}

static int compare(struct differ *differ, const struct caller *caller,
		   const struct comparison *comparison, struct diff *diff, struct error *err)
{
	const struct id *checkpoints = comparison->checkpoints;
	scoped(side) before = { differ }, after = { differ };
	if (start_side(&before, caller, checkpoints[0].text, err) < 0 ||
	    start_side(&after, caller, checkpoints[1].text, err) < 0)
		return -1;
	if (await_side(&before, err) < 0 || await_side(&after, err) < 0)
		return -1;
	if (tree_diff(&before.link, &after.link, &comparison->paths, &diff->files, err) < 0)
		return -1;
	if (!comparison->wants_patch)
		return 0;
	const struct patch_sources sources = { &before.link, &after.link, &after.sandbox,
					       differ->connections, comparison->workdir.text };
	return patch_make(&sources, &diff->files, &diff->patch, &diff->patch_is_cut, err);
}

int differ_compare(struct differ *differ, const struct caller *caller, const char *sandbox_id,
		   const struct diff_request *request, struct diff *diff, struct error *err)
{
	struct sandboxes *sandboxes = differ->sandboxes->sandboxes;
	scoped(sandbox) sandbox = { 0 };
	scoped(variant) variant = { 0 };
	if (sandboxes_get(sandboxes, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	if (handoff_require(sandboxes->handoff, &sandbox, err) < 0)
		return -1;
	if (sandboxes_find_variant(sandboxes, &sandbox, &variant, err) < 0)
		return -1;
	const int64_t steps[] = { request->from_step, request->to_step };
	scoped(comparison) comparison = { .wants_patch = request->wants_patch };
	struct id *checkpoints = comparison.checkpoints;
	for (size_t i = 0; i < COUNT(steps); i++)
		if (checkpoints_get_ready(sandboxes->checkpoints, caller, &sandbox, steps[i],
					  &checkpoints[i], err) < 0)
			return -1;
	if (text_equal(checkpoints[0].text, checkpoints[1].text))
		return 0;

	const char *workdir = sandbox.workdir ?: json_get_text(variant.config, "workdir");
	comparison.workdir = whole_path_of("", workdir ?: "");
	for (size_t i = 0; i < request->paths.count; i++) {
		struct path path = whole_path_of(comparison.workdir.text, request->paths.items[i]);
		strings_add(&comparison.paths, "%s", path.text);
	}
	if (differ->under_way == DIFFS_AT_ONCE)
		return error_set(err, ERR_RATE_LIMITED, "%d diffs are under way on this node",
				 DIFFS_AT_ONCE);
	differ->under_way++;
	int result = compare(differ, caller, &comparison, diff, err);
	differ->under_way--;
	return result;
}
