/* cp: files and folders travel as tar, and are put where `docker cp` would put them. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/pack.h"
#include "archive/unpack.h"
#include "base/fd.h"
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/io/console.h"
#include "cli/io/progress.h"
#include "cli/requests/remote_path.h"
#include "command/print.h"

#define LINKS_MAX 8

enum path_kind { ABSENT, IS_FILE, IS_FOLDER, IS_LINK, IS_SPECIAL };

struct copy {
	struct remote_path remote;
	const char *local;
	bool is_upload, keep_owners, follow_link;
	struct progress progress;
	struct path link; /* the remote path's target, if the latest stat has found a link */
	struct path resolved;

	/* The destination: this name, in this folder. */
	struct path folder;
	char name[TAR_NAME_MAX];
};

static void copy_clear(struct copy *copy)
{
	remote_path_clear(&copy->remote);
}

static struct path parent_folder(const char *path)
{
	size_t length = strlen(path);
	while (length && path[length - 1] == '/')
		length--;
	while (length && path[length - 1] != '/')
		length--;
	if (!length)
		return path_of(".");
	return path_of("%.*s", (int)length, path);
}

static int choose_destination(struct copy *copy, const char *from, enum path_kind source,
			      const char *to, enum path_kind target, struct error *err)
{
	/* An earlier copy may have let a guest put the link there, so it is not followed. */
	if (target == IS_LINK)
		return error_set(err, ERR_INVALID,
				 "%s is a link: name what it points to, or end it with a slash",
				 to);
	if (target == IS_SPECIAL)
		return error_set(err, ERR_INVALID, "%s is neither a file nor a folder", to);
	if (target == IS_FILE && source == IS_FOLDER)
		return error_set(err, ERR_INVALID, "a folder cannot replace the file %s", to);
	if (target != IS_FOLDER && source != IS_FOLDER && to[strlen(to) - 1] == '/')
		return error_set(err, ERR_NOT_FOUND, "there is no folder %s", to);
	if (target == IS_FOLDER) {
		pack_name_of(from, copy->name);
		copy->folder = path_of("%s", to);
	} else {
		pack_name_of(to, copy->name);
		copy->folder = parent_folder(to);
	}
	return 0;
}

static enum path_kind kind_of_entry(const json_t *entry)
{
	const char *type = json_get_text(entry, "file_type");
	if (text_equal(type, "directory"))
		return IS_FOLDER;
	if (text_equal(type, "other"))
		return IS_SPECIAL;
	if (json_get_text(entry, "symlink_target"))
		return IS_LINK;
	return IS_FILE;
}

static int stat_remote(struct copy *copy, bool follow, enum path_kind *kind, struct error *err)
{
	json_auto_t *reply = NULL;
	*kind = ABSENT;
	if (remote_call(&copy->remote, "files:stat", json_pack("{sb}", "follow", follow), &reply,
			err) < 0)
		return -1;
	const json_t *entry = json_object_get(reply, "entry");
	const char *link = json_get_text(entry, "symlink_target");
	*kind = kind_of_entry(entry);
	copy->link = path_of("%s", link ? link : "");
	copy->progress.total = *kind == IS_FILE ? (uint64_t)json_get_int(entry, "size_bytes") : 0;
	return 0;
}

static enum path_kind stat_local(const char *path)
{
	struct stat status;
	if (lstat(path, &status) < 0)
		return ABSENT;
	if (S_ISDIR(status.st_mode))
		return IS_FOLDER;
	if (S_ISREG(status.st_mode))
		return IS_FILE;
	if (S_ISLNK(status.st_mode))
		return IS_LINK;
	return IS_SPECIAL;
}

static int open_archive(struct copy *copy, struct client_response *response, struct error *err)
{
	scoped(buffer) route = { 0 };
	remote_target(&copy->remote, "archive", copy->remote.path, &route);
	if (copy->follow_link)
		buffer_add_text(&route, "&follow=true");
	struct client_request request = { "GET", buffer_text(&route) };
	return client_open(copy->remote.client, &request, response, err);
}

static int download_to_stdout(struct copy *copy, struct error *err)
{
	enum path_kind source;
	scoped(client_response) response = { 0 };
	if (stat_remote(copy, copy->follow_link, &source, err) < 0 ||
	    open_archive(copy, &response, err) < 0)
		return -1;
	struct byte_source archive = progress_source(&copy->progress, client_body(&response));
	struct byte_sink out = sink_of_fd(&(int){ STDOUT_FILENO });
	return flow_copy(&archive, &out, err);
}

static int download(void *arg, struct error *err)
{
	struct copy *copy = arg;
	enum path_kind target = stat_local(copy->local);
	enum path_kind source;
	if (stat_remote(copy, copy->follow_link, &source, err) < 0 ||
	    choose_destination(copy, copy->remote.path, source, copy->local, target, err) < 0)
		return -1;
	auto_fd int folder = open(copy->folder.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "%s", copy->folder.text);

	scoped(client_response) response = { 0 };
	if (open_archive(copy, &response, err) < 0)
		return -1;
	char top[TAR_NAME_MAX];
	pack_name_of(copy->remote.path, top);
	struct unpack_options options = { true, copy->keep_owners, top, copy->name };
	struct byte_source archive = progress_source(&copy->progress, client_body(&response));
	return unpack_archive(&archive, folder, &options, err);
}

static int produce_archive(void *context, const struct byte_sink *body, struct error *err)
{
	struct copy *copy = context;
	scoped(packer) packer = { .sink = progress_sink(&copy->progress, *body) };
	struct path real = path_of("%s", copy->local);
	if (text_equal(copy->local, "-"))
		return produce_standard_input(NULL, &packer.sink, err);
	if (copy->follow_link && !realpath(copy->local, real.text))
		return error_sys(err, "%s", copy->local);
	if (pack_tree(&packer, AT_FDCWD, real.text, copy->name, err) < 0)
		return -1;
	return tar_put_end(&packer.sink, err);
}

static int find_remote_target(struct copy *copy, enum path_kind *target, struct error *err)
{
	for (int links = 0; links < LINKS_MAX; links++) {
		if (stat_remote(copy, false, target, err) < 0)
			return err->kind == ERR_NOT_FOUND ? 0 : -1;
		if (*target != IS_LINK)
			break;
		const char *path = copy->remote.path;
		const char *slash = strrchr(path, '/');
		int kept = slash && copy->link.text[0] != '/' ? (int)(slash + 1 - path) : 0;
		copy->resolved = path_of("%.*s%s", kept, path, copy->link.text);
		copy->remote.path = copy->resolved.text;
	}
	return 0;
}

static int plan_upload(struct copy *copy, struct error *err)
{
	struct stat status;
	enum path_kind target;
	if (fstatat(AT_FDCWD, copy->local, &status, copy->follow_link ? 0 : AT_SYMLINK_NOFOLLOW) <
	    0)
		return error_sys(err, "%s", copy->local);
	if (find_remote_target(copy, &target, err) < 0)
		return -1;
	copy->progress.total = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
	return choose_destination(copy, copy->local, S_ISDIR(status.st_mode) ? IS_FOLDER : IS_FILE,
				  copy->remote.path, target, err);
}

static int upload(struct copy *copy, struct error *err)
{
	copy->folder = path_of("%s", copy->remote.path);
	if (!text_equal(copy->local, "-") && plan_upload(copy, err) < 0)
		return -1;
	scoped(buffer) route = { 0 };
	remote_target(&copy->remote, "archive", copy->folder.text, &route);
	if (copy->keep_owners)
		buffer_add_text(&route, "&keep_owners=true");
	struct client_request request = {
		.method = "PUT",
		.path = buffer_text(&route),
		.produce = produce_archive,
		.context = copy,
		.timeout = FILE_CALL_TIMEOUT,
	};
	return client_call(copy->remote.client, &request, NULL, err);
}

static int read_operands(struct copy *copy, const char *source, const char *target,
			 struct error *err)
{
	copy->is_upload = is_remote_path(target);
	copy->local = copy->is_upload ? source : target;
	if (copy->is_upload == is_remote_path(source) || !*copy->local)
		return error_set(err, ERR_INVALID,
				 "one side must be SANDBOX:PATH or @VOLUME:PATH, and the other a "
				 "local path; write ./a:b for a local name with a colon");
	return remote_path_open(&copy->remote, copy->is_upload ? target : source, err);
}

static int transfer(struct copy *copy, int *signal_number, struct error *err)
{
	if (copy->is_upload)
		return upload(copy, err);
	if (text_equal(copy->local, "-"))
		return download_to_stdout(copy, err);
	/* Signals are caught so that an interrupted download removes its unfinished file. */
	console_catch_signals();
	return console_run_step(download, copy, signal_number, err);
}

int cp_main(char **argv)
{
	scoped(copy) copy = { 0 };
	bool quiet = false;
	// clang-format off
	const struct flag own[] = {
		{ "archive", 'a', NULL, "Keep the owners", .on = &copy.keep_owners },
		{ "follow-link", 'L', NULL, "Copy what SOURCE points to", .on = &copy.follow_link },
		{ "quiet", 'q', NULL, "Show no progress", .on = &quiet },
		{ 0 },
	};
	// clang-format on
	const struct usage usage = {
		.synopsis = "cp [FLAG...] SOURCE TARGET",
		.about = "Copies a file or folder to or from a sandbox or a volume. One side is "
			 "SANDBOX:PATH or\n@VOLUME:PATH; the other is a local path, or - for tar "
			 "on a "
			 "standard stream.\nFOLDER/. is what is in it.",
		.tables = { own, USER_FLAG(copy.remote) },
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);

	struct error err;
	if (read_operands(&copy, argv[0], argv[1], &err) < 0)
		return fail(&err, 1);
	int signal_number = 0;
	copy.progress = progress_begin(!quiet);
	bool is_complete = transfer(&copy, &signal_number, &err) == 0;
	progress_end(&copy.progress, is_complete);
	if (is_complete)
		return 0;
	if (signal_number)
		return 128 + signal_number;
	return fail(&err, 1);
}
