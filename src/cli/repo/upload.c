#include "cli/repo/upload.h"

#include "archive/pack.h"
#include "base/alloc.h"
#include "base/fiber.h"
#include "cli/io/progress.h"
#include "cli/repo/workspace.h"
#include "cli/requests/remote_path.h"

#define TOP "workspace/"

struct upload {
	const struct export *export;
	const struct strings *includes;
	struct file_owner owner;
	struct packer packer;
	struct path last_folder; /* that has been packed, with a slash at its end */
};

void repo_flags_clear(struct repo_flags *flags)
{
	strings_clear(&flags->includes);
}

static bool is_in_git_dir(const char *path)
{
	return strcasestr(path_of("/%s/", path).text, "/.git/");
}

static int read_include(const char *top, const char *given, struct path *path, struct error *err)
{
	*path = path_of("%s", given);
	if (*given == '/' || !tar_name_tidy(path->text) || !path->text[0] ||
	    is_in_git_dir(path->text))
		return error_set(err, ERR_INVALID,
				 "--include takes a path from the checkout's top, outside .git; "
				 "'%s' is none",
				 given);
	struct stat status;
	if (lstat(path_of("%s/%s", top, path->text).text, &status) < 0)
		return error_sys(err, "--include %s/%s", top, path->text);
	return 0;
}

int upload_prepare(const struct repo_flags *flags, struct export *export, struct error *err)
{
	if (export_prepare(export, flags->folder, err) < 0)
		return -1;
	struct path path;
	for (size_t i = 0; i < flags->includes.count; i++)
		if (read_include(export_top(export)->top, flags->includes.items[i], &path, err) < 0)
			return -1;
	return 0;
}

static enum pack_choice set_owner(void *context, struct tar_entry *entry)
{
	const struct upload *upload = context;
	entry->uid = upload->owner.uid;
	entry->gid = upload->owner.gid;
	return PACK_IT;
}

static enum pack_choice set_owner_outside_git(void *context, struct tar_entry *entry)
{
	return is_in_git_dir(entry->name) ? PACK_NOTHING : set_owner(context, entry);
}

/* `entry` needs only its type, mode and size. */
static int put(struct upload *upload, const char *name, struct tar_entry *entry,
	       const struct byte_source *contents, struct error *err)
{
	if (!text_copy(entry->name, name))
		return error_set(err, ERR_INVALID, "%.100s...: the name is too long", name);
	entry->modified.tv_sec = time(NULL);
	set_owner(upload, entry);
	return tar_put(&upload->packer.sink, entry, contents, err);
}

/* The guest would make missing folders by itself, but for root. */
static int put_folders_above(struct upload *upload, const char *name, struct error *err)
{
	for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
		size_t length = (size_t)(slash + 1 - name);
		if (strncmp(name, upload->last_folder.text, length) == 0)
			continue;
		upload->last_folder = path_of("%.*s", (int)length, name);
		struct tar_entry entry = { TAR_FOLDER, .mode = 0755 };
		if (put(upload, upload->last_folder.text, &entry, NULL, err) < 0)
			return -1;
	}
	return 0;
}

static int put_stored_form(struct upload *upload, const struct exported_repository *repository,
			   const struct index_entry *file, const char *name, struct error *err)
{
	const struct checkout *checkout = &repository->checkout;
	const struct git git = { checkout->top, NULL, repository->objects, checkout->objects };
	auto_fd int blob = temp_folder_new_file(&upload->export->folder, err);
	if (blob < 0 ||
	    git_on_files(&git, STRINGS("cat-file", "blob", file->oid.hex), -1, blob, err) < 0)
		return -1;
	if (S_ISLNK(file->mode)) {
		struct tar_entry link = { TAR_SYMLINK, .mode = 0777 };
		if (pread(blob, link.link, sizeof(link.link) - 1, 0) < 0)
			return error_sys(err, "%s", file->path);
		return put(upload, name, &link, NULL, err);
	}
	off_t size = lseek(blob, 0, SEEK_END);
	if (size < 0 || lseek(blob, 0, SEEK_SET) < 0)
		return error_sys(err, "%s", file->path);
	struct tar_entry entry = { TAR_FILE, .mode = file->mode & 0777, .size = (uint64_t)size };
	auto_free struct fd_source *state = xrealloc(NULL, sizeof(*state));
	state->fd = blob;
	struct byte_source contents = source_of_fd(state);
	return put(upload, name, &entry, &contents, err);
}

static int put_files(struct upload *upload, const struct exported_repository *repository,
		     struct error *err)
{
	auto_fd int top = open(repository->checkout.top, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (top < 0)
		return error_sys(err, "%s", repository->checkout.top);
	for (size_t i = 0; i < repository->entries.count; i++) {
		struct index_entry entry = index_entry_of(repository->entries.items[i]);
		if (export_is_sparse(repository, &entry))
			continue;
		auto_free char *name = xformat(TOP "%s%s%s", repository->prefix, entry.path,
					       entry.is_submodule ? "/" : "");
		if (put_folders_above(upload, name, err) < 0)
			return -1;
		if (entry.is_submodule)
			continue;
		int result = export_sends_stored_form(repository, &entry)
				     ? put_stored_form(upload, repository, &entry, name, err)
				     : pack_one(&upload->packer, top, entry.path, name, err);
		if (result < 0)
			return -1;
	}
	return 0;
}

/* HEAD comes last, so that git takes no folder for a repository whose upload was cut short. */
static int put_git_dir(struct upload *upload, const struct exported_repository *repository,
		       struct error *err)
{
	const struct checkout *checkout = &repository->checkout;
	auto_free char *name = xformat(TOP "%s.git", repository->prefix);
	if (put_folders_above(upload, name, err) < 0)
		return -1;
	if (pack_tree(&upload->packer, AT_FDCWD, repository->git_dir, name, err) < 0)
		return -1;
	auto_free char *head = checkout->branch ? xformat("ref: refs/heads/%s\n", checkout->branch)
						: xformat("%s\n", checkout->head.hex);
	struct bytes text = bytes_of_text(head);
	struct tar_entry entry = { TAR_FILE, .mode = 0644, .size = text.len };
	struct byte_source contents = source_of_bytes(&text);
	return put(upload, path_of("%s/HEAD", name).text, &entry, &contents, err);
}

static int put_include(struct upload *upload, const char *given, struct error *err)
{
	const char *top = export_top(upload->export)->top;
	struct path path;
	if (read_include(top, given, &path, err) < 0)
		return -1;
	auto_free char *name = xformat(TOP "%s", path.text);
	if (put_folders_above(upload, name, err) < 0)
		return -1;
	scoped(packer) packer = { upload->packer.sink, set_owner_outside_git, upload };
	return pack_tree(&packer, AT_FDCWD, path_of("%s/%s", top, path.text).text, name, err);
}

static int put_everything(struct upload *upload, struct error *err)
{
	const struct export *export = upload->export;
	for (size_t i = 0; i < export->count; i++)
		if (put_files(upload, export->repositories[i], err) < 0)
			return -1;
	for (size_t i = 0; i < upload->includes->count; i++)
		if (put_include(upload, upload->includes->items[i], err) < 0)
			return -1;
	for (size_t i = export->count; i-- > 0;)
		if (put_git_dir(upload, export->repositories[i], err) < 0)
			return -1;
	return tar_put_end(&upload->packer.sink, err);
}

static int produce_archive(void *context, const struct byte_sink *body, struct error *err)
{
	struct upload *upload = context;
	struct progress progress = progress_begin(true);
	upload->packer = (struct packer){ progress_sink(&progress, *body), set_owner, upload };
	upload->last_folder = path_of("/");
	int result = put_everything(upload, err);
	packer_clear(&upload->packer);
	progress_end(&progress, result == 0);
	return result;
}

static int send_checkout(struct client *client, const char *sandbox_id, const char *user,
			 const struct repo_flags *flags, const struct export *export,
			 struct error *err)
{
	struct upload upload = { export, &flags->includes };
	if (workspace_find_owner(client, sandbox_id, user, &upload.owner, err) < 0)
		return -1;
	struct path route =
		path_of("/v1/sandboxes/%s/files/archive?path=/&keep_owners=true", sandbox_id);
	struct client_request request = {
		.method = "PUT",
		.path = route.text,
		.produce = produce_archive,
		.context = &upload,
		.timeout = FILE_CALL_TIMEOUT,
	};
	if (client_call(client, &request, NULL, err) < 0)
		return error_wrap(err, "send the repository");
	return export->uses_lfs ? workspace_start_lfs(client, sandbox_id, err) : 0;
}

int upload_to_new_sandbox(struct client *client, const struct sandbox_flags *flags,
			  const struct repo_flags *repo, const struct export *export,
			  const char *user, struct id *id, struct error *err)
{
	struct sandbox_flags in_workspace = *flags; /* which owns nothing */
	in_workspace.workdir = WORKSPACE;
	if (sandbox_create(client, &in_workspace, id, err) == 0 &&
	    send_checkout(client, id->text, user, repo, export, err) == 0)
		return 0;
	fiber_clear_interrupt();
	if (id->text[0])
		sandbox_delete(client, id->text, &(struct error){ 0 });
	return -1;
}

int create_with_repo(struct client *client, const struct sandbox_flags *flags,
		     const struct repo_flags *repo, const char *user, struct id *id,
		     struct error *err)
{
	if (!repo->folder && repo->includes.count)
		return error_set(err, ERR_INVALID, "--include goes with --repo");
	if (!repo->folder)
		return sandbox_create(client, flags, id, err);
	scoped(export) export = { 0 };
	if (upload_prepare(repo, &export, err) < 0)
		return -1;
	return upload_to_new_sandbox(client, flags, repo, &export, user, id, err);
}
