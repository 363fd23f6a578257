#include "cli/copy/upload.h"

#include "archive/pack.h"
#include "base/alloc.h"
#include "cli/copy/filter.h"

#define LINKS_MAX 8

static enum pack_choice choose_entry(void *context, struct tar_entry *entry)
{
	const struct copy *copy = context;
	return is_excluded(&copy->excludes, copy->name, entry->name) ? PACK_NOTHING : PACK_IT;
}

static int relay_standard_input(const struct copy *copy, const struct byte_sink *to,
				struct error *err)
{
	if (!copy->excludes.count)
		return produce_standard_input(NULL, to, err);
	auto_free struct fd_source *input = xzalloc(sizeof(*input));
	input->fd = STDIN_FILENO;
	struct byte_source archive = source_of_fd(input);
	return tar_filter_copy(&(struct tar_filter){ &copy->excludes, ".", "." }, &archive, to,
			       err);
}

static int produce_archive(void *context, const struct byte_sink *body, struct error *err)
{
	struct copy *copy = context;
	if (copy->from.client)
		return copy_relay_archive(copy, copy->name, body, err);
	scoped(packer) packer = { progress_sink(&copy->progress, *body), choose_entry, copy };
	struct path real = path_of("%s", copy->local);
	if (text_equal(copy->local, "-"))
		return relay_standard_input(copy, &packer.sink, err);
	if (copy->follow_link && !realpath(copy->local, real.text))
		return error_sys(err, "%s", copy->local);
	if (pack_tree(&packer, AT_FDCWD, real.text, copy->name, err) < 0)
		return -1;
	return tar_put_end(&packer.sink, err);
}

static int find_remote_target(struct copy *copy, enum path_kind *target, struct error *err)
{
	for (int links = 0; links < LINKS_MAX; links++) {
		if (copy_stat_remote(copy, &copy->to, false, target, err) < 0)
			return err->kind == ERR_NOT_FOUND ? 0 : -1;
		if (*target != IS_LINK)
			break;
		const char *path = copy->to.path;
		const char *slash = strrchr(path, '/');
		int kept = slash && copy->link.text[0] != '/' ? (int)(slash + 1 - path) : 0;
		copy->resolved = path_of("%.*s%s", kept, path, copy->link.text);
		copy->to.path = copy->resolved.text;
	}
	return 0;
}

static int stat_source(struct copy *copy, enum path_kind *kind, struct error *err)
{
	if (copy->from.client)
		return copy_stat_remote(copy, &copy->from, copy->follow_link, kind, err);
	struct stat status;
	if (fstatat(AT_FDCWD, copy->local, &status, copy->follow_link ? 0 : AT_SYMLINK_NOFOLLOW) <
	    0)
		return error_sys(err, "%s", copy->local);
	copy->progress.total = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
	*kind = S_ISDIR(status.st_mode) ? IS_FOLDER : IS_FILE;
	return 0;
}

/* The copy would read what it writes, without end. */
static int check_is_not_into_itself(const struct copy *copy, struct error *err)
{
	struct path from = path_of("%s", copy->from.path),
		    to = path_of("%s/%s", copy->folder.text, copy->name);
	if (!text_equal(copy->from.route.text, copy->to.route.text) ||
	    (*from.text == '/') != (*to.text == '/'))
		return 0;
	tar_name_tidy(from.text);
	tar_name_tidy(to.text);
	const char *rest = text_after(to.text, from.text);
	if (rest && (!*from.text || !*rest || *rest == '/'))
		return error_set(err, ERR_INVALID, "%s cannot be copied into itself",
				 copy->from.path);
	return 0;
}

static int plan_upload(struct copy *copy, struct error *err)
{
	enum path_kind source, target;
	if (stat_source(copy, &source, err) < 0 || find_remote_target(copy, &target, err) < 0)
		return -1;
	const char *from = copy->local ?: copy->from.path;
	if (copy_choose_destination(copy, from, source, copy->to.path, target, err) < 0)
		return -1;
	return copy->from.client ? check_is_not_into_itself(copy, err) : 0;
}

int copy_upload(struct copy *copy, struct error *err)
{
	copy->folder = path_of("%s", copy->to.path);
	if (!text_equal(copy->local, "-") && plan_upload(copy, err) < 0)
		return -1;
	scoped(buffer) route = { 0 };
	remote_target(&copy->to, "archive", copy->folder.text, &route);
	if (copy->keep_owners)
		buffer_add_text(&route, "&keep_owners=true");
	/* One sandbox must not use the copy to write elsewhere in another. */
	if (copy->from.client)
		buffer_add_text(&route, "&confined=true");
	struct client_request request = {
		.method = "PUT",
		.path = buffer_text(&route),
		.produce = produce_archive,
		.context = copy,
		.timeout = FILE_CALL_TIMEOUT,
	};
	return client_call(copy->to.client, &request, NULL, err);
}
