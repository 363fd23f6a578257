#include "cli/requests/build_context.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "archive/pack.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/glob.h"
#include "cli/io/progress.h"

void build_context_clear(struct build_context *context)
{
	strings_clear(&context->ignored);
}

static char *trim(char *text)
{
	text += strspn(text, " \t");
	size_t length = strlen(text);
	while (length && strchr(" \t\r", text[length - 1]))
		length--;
	text[length] = 0;
	return text;
}

static void add_ignore_line(struct build_context *context, char *line)
{
	if (*line == '#')
		return;
	char *pattern = trim(line);
	char kind = ' ';
	if (*pattern == '!') {
		kind = '!';
		pattern = trim(pattern + 1);
	}
	if (!tar_name_tidy(pattern) || !*pattern)
		return;
	/* For Docker, ** reaches across folders also at the start of a name. */
	const char *after = text_after(pattern, "**");
	if (after && *after && *after != '/')
		strings_add(&context->ignored, "%c**/*%s", kind, after);
	else
		strings_add(&context->ignored, "%c%s", kind, pattern);
}

int build_context_read_ignores(struct build_context *context, const char *dockerfile,
			       struct error *err)
{
	struct path file = path_of("%s.dockerignore", dockerfile);
	scoped(buffer) text = { 0 };
	if (!file_exists(AT_FDCWD, file.text))
		file = path_of("%s/.dockerignore", context->path);
	if (!file_exists(AT_FDCWD, file.text))
		return 0;
	if (file_read(AT_FDCWD, file.text, &text, err) < 0)
		return -1;
	/* Skipping a file that cannot be read would send what the user meant to keep here. */
	if (strlen(buffer_text(&text)) != text.len)
		return error_set(err, ERR_INVALID, "%s is not UTF-8 text", file.text);
	buffer_drop(&text, text_mark_length(buffer_text(&text)));
	char *rest = (char *)text.at;
	while (rest)
		add_ignore_line(context, strsep(&rest, "\n"));
	return 0;
}

/* An ignored folder is still entered if a later exception could match something below it. */
static enum pack_choice choose(void *arg, struct tar_entry *entry)
{
	const struct build_context *context = arg;
	const char *name = text_after(entry->name, "./");
	if (!name)
		return PACK_IT;
	bool is_ignored = false, has_later_exception = false;
	for (size_t i = 0; i < context->ignored.count; i++) {
		const char *pattern = context->ignored.items[i];
		bool is_exception = *pattern == '!';
		if (glob_covers(pattern + 1, name)) {
			is_ignored = !is_exception;
			has_later_exception = false;
		} else if (is_exception) {
			has_later_exception = true;
		}
	}
	if (!is_ignored)
		return PACK_IT;
	return has_later_exception ? PACK_ONLY_BELOW : PACK_NOTHING;
}

static int open_path_or_stdin(const char *path)
{
	if (text_equal(path, "-"))
		return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	return open(path, O_RDONLY | O_CLOEXEC);
}

static int produce(struct build_context *context, const struct byte_sink *body, struct error *err)
{
	auto_fd int fd = open_path_or_stdin(context->path);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_sys(err, "%s", context->path);
	scoped(packer) packer = { *body, choose, context };
	if (S_ISDIR(status.st_mode)) {
		if (pack_tree(&packer, fd, ".", ".", err) < 0)
			return -1;
		return tar_put_end(body, err);
	}
	auto_free struct fd_source *file = xzalloc(sizeof(*file));
	file->fd = fd;
	struct byte_source source = source_of_fd(file);
	return flow_copy(&source, body, err);
}

int build_context_produce(void *context, const struct byte_sink *body, struct error *err)
{
	struct progress progress = progress_begin(true);
	struct byte_sink counted = progress_sink(&progress, *body);
	int result = produce(context, &counted, err);
	progress_end(&progress, result == 0);
	return result;
}
