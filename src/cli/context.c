#include "cli/context.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "archive/pack.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/glob.h"
#include "cli/progress.h"

void context_clear(struct context *context)
{
	strings_clear(&context->ignored);
}

static char *trim(char *text)
{
	text += strspn(text, " \t");
	for (size_t length = strlen(text); length && strchr(" \t\r", text[length - 1]);)
		text[--length] = 0;
	return text;
}

int context_read_ignores(struct context *context, const char *dockerfile, struct error *err)
{
	struct path file = path_of("%s.dockerignore", dockerfile);
	scoped(buffer) text = { 0 };
	if (!file_exists(AT_FDCWD, file.text))
		file = path_of("%s/.dockerignore", context->path);
	if (!file_exists(AT_FDCWD, file.text))
		return 0;
	if (file_read(AT_FDCWD, file.text, &text, err) < 0)
		return -1;
	/* To pass over a file that cannot be read would send what was meant to stay. */
	if (strlen(buffer_text(&text)) != text.len)
		return error_set(err, ERR_INVALID, "%s is not UTF-8 text", file.text);
	char *rest = (char *)text.at + text_mark_length(buffer_text(&text));
	for (char *line; text.len && (line = strsep(&rest, "\n"));) {
		char *pattern = trim(line);
		bool takes_back = *pattern == '!';
		pattern = trim(pattern + takes_back);
		if (*line == '#' || !tar_name_tidy(pattern) || !*pattern)
			continue;
		/* For Docker, ** reaches across folders also at the start of a name. */
		const char *after = text_after(pattern, "**");
		bool is_joined = after && *after && *after != '/';
		strings_add(&context->ignored, "%c%s%s", takes_back ? '!' : ' ',
			    is_joined ? "**/" : "", pattern + is_joined);
	}
	return 0;
}

static enum pack_choice choose(void *arg, struct tar_entry *entry)
{
	const struct context *context = arg;
	const char *name = text_after(entry->name, "./");
	bool is_ignored = false, may_be_taken_back = false;
	for (size_t i = 0; name && i < context->ignored.count; i++) {
		const char *pattern = context->ignored.items[i];
		bool fits = glob_covers(pattern + 1, name);
		is_ignored = fits ? *pattern != '!' : is_ignored;
		may_be_taken_back = !fits && (may_be_taken_back || *pattern == '!');
	}
	return !is_ignored ? PACK_IT : may_be_taken_back ? PACK_ONLY_BELOW : PACK_NOTHING;
}

static int produce(struct context *context, const struct byte_sink *body, struct error *err)
{
	auto_fd int fd = text_equal(context->path, "-") ? fcntl(0, F_DUPFD_CLOEXEC, 0)
							: open(context->path, O_RDONLY | O_CLOEXEC);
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

int context_produce(void *context, const struct byte_sink *body, struct error *err)
{
	struct progress progress = progress_begin(true);
	struct byte_sink counted = progress_sink(&progress, *body);
	int result = produce(context, &counted, err);
	progress_end(&progress, result == 0);
	return result;
}
