/* cp: files and folders travel as tar, and land where `docker cp` would put them. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/pack.h"
#include "archive/unpack.h"
#include "base/fd.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "cli/remote_path.h"
#include "command/print.h"

#define LINKS_MAX 8

enum presence { ABSENT, IS_FILE, IS_FOLDER, IS_LINK, IS_SPECIAL };

struct copy {
	struct remote_path remote;
	const char *local;
	bool keep_owners, follow_link;
	struct progress progress;
	struct path link; /* what the remote path pointed to when last looked at */
	struct path resolved;

	/* Where it lands: in this folder, under this name. */
	struct path folder;
	char name[TAR_NAME_MAX];
};

static void copy_clear(struct copy *copy)
{
	remote_path_clear(&copy->remote);
}

static int settle_landing(struct copy *copy, const char *from, enum presence source, const char *to,
			  enum presence target, struct error *err)
{
	/* An earlier copy may have let a guest put it there. */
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
	pack_name_of(target == IS_FOLDER ? from : to, copy->name);
	size_t length = strlen(to);
	while (target != IS_FOLDER && length && to[length - 1] == '/')
		length--;
	while (target != IS_FOLDER && length && to[length - 1] != '/')
		length--;
	copy->folder = length ? path_of("%.*s", (int)length, to) : path_of(".");
	return 0;
}

static int look_at_remote(struct copy *copy, bool follow, enum presence *presence,
			  struct error *err)
{
	json_auto_t *reply = NULL;
	*presence = ABSENT;
	if (remote_call(&copy->remote, "files:stat", json_pack("{sb}", "follow", follow), &reply,
			err) < 0)
		return -1;
	const json_t *entry = json_object_get(reply, "entry");
	const char *type = json_get_text(entry, "file_type"),
		   *link = json_get_text(entry, "symlink_target");
	*presence = text_equal(type, "directory") ? IS_FOLDER
		    : text_equal(type, "other")   ? IS_SPECIAL
		    : link                        ? IS_LINK
						  : IS_FILE;
	copy->link = path_of("%s", link ? link : "");
	copy->progress.total =
		*presence == IS_FILE ? (uint64_t)json_get_int(entry, "size_bytes") : 0;
	return 0;
}

static enum presence look_at_local(const char *path)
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

static int fetch(void *arg, struct error *err)
{
	struct copy *copy = arg;
	enum presence source, target = look_at_local(copy->local);
	bool to_stdout = text_equal(copy->local, "-");
	if (look_at_remote(copy, copy->follow_link, &source, err) < 0 ||
	    (!to_stdout &&
	     settle_landing(copy, copy->remote.path, source, copy->local, target, err) < 0))
		return -1;
	auto_fd int folder =
		to_stdout ? -1 : open(copy->folder.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (!to_stdout && folder < 0)
		return error_sys(err, "%s", copy->folder.text);

	scoped(buffer) route = { 0 };
	scoped(client_response) response = { 0 };
	remote_target(&copy->remote, "archive", copy->remote.path, &route);
	buffer_add_text(&route, copy->follow_link ? "&follow=true" : "");
	if (client_open(copy->remote.client, &(struct client_request){ "GET", buffer_text(&route) },
			&response, err) < 0)
		return -1;
	struct byte_source archive = progress_source(&copy->progress, client_body(&response));
	struct byte_sink out = sink_of_fd(&(int){ STDOUT_FILENO });
	char top[TAR_NAME_MAX];
	pack_name_of(copy->remote.path, top);
	if (to_stdout)
		return flow_copy(&archive, &out, err);
	return unpack_archive(&archive, folder,
			      &(struct unpack_options){ true, copy->keep_owners, top, copy->name },
			      err);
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

static int find_remote_target(struct copy *copy, enum presence *target, struct error *err)
{
	for (int links = 0; links < LINKS_MAX; links++) {
		if (look_at_remote(copy, false, target, err) < 0)
			return err->kind == ERR_NOT_FOUND ? 0 : -1;
		if (*target != IS_LINK)
			break;
		const char *path = copy->remote.path, *slash = strrchr(path, '/');
		int kept = slash && copy->link.text[0] != '/' ? (int)(slash + 1 - path) : 0;
		copy->resolved = path_of("%.*s%s", kept, path, copy->link.text);
		copy->remote.path = copy->resolved.text;
	}
	return 0;
}

static int plan_upload(struct copy *copy, struct error *err)
{
	struct stat status;
	enum presence target;
	if ((copy->follow_link ? stat : lstat)(copy->local, &status) < 0)
		return error_sys(err, "%s", copy->local);
	if (find_remote_target(copy, &target, err) < 0)
		return -1;
	copy->progress.total = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
	return settle_landing(copy, copy->local, S_ISDIR(status.st_mode) ? IS_FOLDER : IS_FILE,
			      copy->remote.path, target, err);
}

static int upload(void *arg, struct error *err)
{
	struct copy *copy = arg;
	scoped(buffer) route = { 0 };
	copy->folder = path_of("%s", copy->remote.path);
	if (!text_equal(copy->local, "-") && plan_upload(copy, err) < 0)
		return -1;
	remote_target(&copy->remote, "archive", copy->folder.text, &route);
	buffer_add_text(&route, copy->keep_owners ? "&keep_owners=true" : "");
	return client_call(copy->remote.client,
			   &(struct client_request){ "PUT", buffer_text(&route),
						     .produce = produce_archive, .context = copy,
						     .timeout = FILE_CALL_TIMEOUT },
			   NULL, err);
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
		.about = "Copies a file or folder to or from a sandbox. One side is SANDBOX:PATH; "
			 "the other\n"
			 "is a local path, or - for tar on a standard stream. FOLDER/. is what is "
			 "in it.",
		.tables = { own, USER_FLAG(copy.remote) },
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	struct error err;
	bool is_upload = is_remote_path(argv[1]);
	copy.local = argv[!is_upload];
	error_set(&err, ERR_INVALID,
		  "one side must be SANDBOX:PATH and the other a local path; write ./a:b for a "
		  "local name with a colon");
	if (is_upload == is_remote_path(argv[0]) || !*copy.local ||
	    remote_path_open(&copy.remote, argv[is_upload], &err) < 0)
		return fail(&err, 1);

	/* An interrupted download removes the file that it was making. */
	int signal_number = 0;
	bool has_drafts = !is_upload && !text_equal(copy.local, "-");
	if (has_drafts)
		console_catch_signals();
	copy.progress = progress_begin(!quiet);
	int result = has_drafts ? console_run_step(fetch, &copy, &signal_number, &err)
				: (is_upload ? upload : fetch)(&copy, &err);
	progress_end(&copy.progress, result == 0);
	return result == 0 ? 0 : signal_number ? 128 + signal_number : fail(&err, 1);
}
