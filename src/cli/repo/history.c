#include "cli/repo/history.h"

#include "base/alloc.h"

/* Adds --merged=COMMIT for each commit whose history goes in. */
static int add_tips(const struct checkout *checkout, struct strings *args, struct error *err)
{
	const struct git *git = &checkout->git;
	strings_add(args, "--merged=%s", checkout->head.hex);

	struct path name = { 0 };
	struct oid upstream;
	auto_free char *branch = xformat("refs/heads/%s", checkout->branch ?: "HEAD");
	if (git_line(git, STRINGS("for-each-ref", "--format=%(upstream)", branch), &name, err) < 0)
		return -1;
	if (git_commit_of(git, name.text, &upstream, err) < 0)
		return -1;
	if (upstream.hex[0])
		strings_add(args, "--merged=%s", upstream.hex);

	scoped(buffer) defaults = { 0 };
	const char *const *list =
		STRINGS("for-each-ref", "--format=--merged=%(objectname)", "refs/remotes/*/HEAD");
	if (git_run(git, list, bytes_of_text(""), &defaults, err) < 0)
		return -1;
	struct bytes rest = buffer_bytes(&defaults), line;
	while (bytes_split_at(&rest, "\n", &line))
		strings_add(args, "%.*s", (int)line.len, line.at);
	return 0;
}

/* Lists the branches and tags within that history, in the format of packed-refs. */
static int list_refs(const struct checkout *checkout, struct buffer *refs, struct error *err)
{
	if (!checkout->head.hex[0])
		return 0;
	scoped(strings) args = { 0 };
	strings_add_all(&args, STRINGS("for-each-ref", "--format=%(objectname) %(refname)"));
	if (add_tips(checkout, &args, err) < 0)
		return -1;
	strings_add_all(&args, STRINGS("refs/heads", "refs/remotes", "refs/tags"));
	if (git_run(&checkout->git, (const char *const *)args.items, bytes_of_text(""), refs, err) <
	    0)
		return -1;
	buffer_printf(refs, "%s refs/airlock/sent\n", checkout->head.hex);
	return 0;
}

static int write_pack(const struct git *git, struct bytes refs,
		      const struct uncommitted *uncommitted, const char *folder, struct error *err)
{
	scoped(buffer) wanted = { 0 };
	buffer_printf(&wanted, "%s\n", uncommitted->staged_tree.hex);
	if (uncommitted->empty_blob.hex[0])
		buffer_printf(&wanted, "%s\n", uncommitted->empty_blob.hex);
	for (struct bytes line, oid; bytes_split_at(&refs, "\n", &line);)
		if (bytes_split_at(&line, " ", &oid))
			buffer_printf(&wanted, "%.*s\n", (int)oid.len, oid.at);
	auto_free char *name = xformat("%s/objects/pack/pack", folder);
	/* Deltas that the repository has are kept, and no time is spent on finding more. */
	const char *const *args =
		STRINGS("pack-objects", "-q", "--revs", "--delta-base-offset", "--window=0", name);
	return git_run(git, args, buffer_bytes(&wanted), NULL, err);
}

int history_write(const struct checkout *checkout, const struct git *git,
		  const struct uncommitted *uncommitted, const char *folder, struct error *err)
{
	static const char *const folders[] = { "objects", "objects/pack", "refs" };
	FOREACH(name, folders)
		if (folder_ensure(AT_FDCWD, path_of("%s/%s", folder, *name).text, 0755, err) < 0)
			return -1;
	scoped(buffer) refs = { 0 };
	if (list_refs(checkout, &refs, err) < 0)
		return -1;
	buffer_printf(&refs, "%s refs/airlock/base\n", uncommitted->base.hex);
	struct path file = path_of("%s/packed-refs", folder);
	if (file_write(AT_FDCWD, file.text, buffer_bytes(&refs), err) < 0)
		return -1;
	return write_pack(git, buffer_bytes(&refs), uncommitted, folder, err);
}
