#include "cli/repo/settings.h"

#include "base/alloc.h"
#include "cli/repo/remote_url.h"
#include "command/flags.h"
#include "command/print.h"
#include "wire/agent_protocol.h"

#define GUEST_LFS GUEST_TOOLS "/bin/git-lfs"
#define COPIED_KEYS                                                      \
	"^(user\\.(name|email)|core\\.(autocrlf|eol|filemode|symlinks)|" \
	"(remote|submodule)\\..*\\.url)$"

struct config {
	const struct checkout *checkout;
	const char *file;
};

static int set(const struct config *config, const char *key, const char *value, struct error *err)
{
	const char *const *args = STRINGS("config", "--file", config->file, "--", key, value);
	return git_do(&config->checkout->git, args, err);
}

static int get(const struct config *config, const char *key, struct path *value, struct error *err)
{
	return git_line(&config->checkout->git, STRINGS("config", "--get", key), value, err);
}

static int set_format(const struct config *config, struct error *err)
{
	const char *const *args = STRINGS("rev-parse", "--show-object-format");
	struct path format;
	if (git_line(&config->checkout->git, args, &format, err) < 0)
		return -1;
	if (text_equal(format.text, "sha1"))
		return set(config, "core.repositoryformatversion", "0", err);
	if (set(config, "core.repositoryformatversion", "1", err) < 0)
		return -1;
	return set(config, "extensions.objectformat", format.text, err);
}

/* A branch's remote can be a URL, so it is kept only if it is a remote's name. */
static int set_upstream(const struct config *config, const char *remote, struct error *err)
{
	const char *branch = config->checkout->branch;
	if (!branch)
		return 0;
	struct path key = path_of("branch.%s.remote", branch), value;
	if (get(config, key.text, &value, err) < 0)
		return -1;
	if (!text_equal(value.text, remote))
		return 0;
	if (set(config, key.text, remote, err) < 0)
		return -1;
	key = path_of("branch.%s.merge", branch);
	if (get(config, key.text, &value, err) < 0)
		return -1;
	return value.text[0] ? set(config, key.text, value.text, err) : 0;
}

static int set_url(const struct config *config, const char *key, const char *given,
		   struct error *err)
{
	auto_free char *url = remote_url_without_credentials(given);
	if (!url) {
		print_warning("%s is left out, because it may hold a credential", key);
		return 0;
	}
	if (set(config, key, url, err) < 0)
		return -1;
	const char *rest = text_after(key, "remote.");
	if (!rest)
		return 0;
	auto_free char *remote = xformat("%.*s", (int)(strlen(rest) - strlen(".url")), rest);
	auto_free char *fetch_key = xformat("remote.%s.fetch", remote);
	auto_free char *refspec = xformat("+refs/heads/*:refs/remotes/%s/*", remote);
	if (set(config, fetch_key, refspec, err) < 0)
		return -1;
	return set_upstream(config, remote, err);
}

static int copy_keys(const struct config *config, struct error *err)
{
	scoped(strings) items = { 0 };
	const char *const *args = STRINGS("config", "-z", "--get-regexp", COPIED_KEYS);
	if (git_list(&config->checkout->git, args, &items, err) < 0)
		return -1;
	for (size_t i = 0; i < items.count; i++) {
		char *value = items.items[i];
		const char *key = strsep(&value, "\n");
		bool is_url = text_equal(strrchr(key, '.'), ".url");
		if (is_url && set_url(config, key, value ?: "", err) < 0)
			return -1;
		if (!is_url && set(config, key, value ?: "true", err) < 0)
			return -1;
	}
	return 0;
}

/* The sandbox has only the present version of each large file. Others appear as pointers. */
static int set_lfs(const struct config *config, struct error *err)
{
	if (set(config, "filter.lfs.process", GUEST_LFS " filter-process", err) < 0)
		return -1;
	if (set(config, "filter.lfs.required", "true", err) < 0)
		return -1;
	return set(config, "lfs.skipdownloaderrors", "true", err);
}

static int append_file(const char *path, struct buffer *text, struct error *err)
{
	if (file_is_absent(AT_FDCWD, path))
		return 0;
	scoped(buffer) contents = { 0 };
	if (file_read(AT_FDCWD, path, &contents, err) < 0)
		return -1;
	const char *lines = buffer_text(&contents);
	buffer_add_text(text, lines + text_mark_length(lines));
	if (contents.len && lines[contents.len - 1] != '\n')
		buffer_add_text(text, "\n");
	return 0;
}

/* Writes the checkout's own file of that name, after what `text` holds. */
static int copy_file(const struct checkout *checkout, const char *name, struct buffer *text,
		     const char *folder, struct error *err)
{
	struct path source;
	if (checkout_git_path(checkout, name, &source, err) < 0)
		return -1;
	if (append_file(source.text, text, err) < 0)
		return -1;
	if (!text->len)
		return 0;
	return file_write(AT_FDCWD, path_of("%s/%s", folder, name).text, buffer_bytes(text), err);
}

/* The user's personal patterns go along, so that the sandbox's git ignores what theirs does. */
static int read_personal_excludes(const struct checkout *checkout, struct buffer *text,
				  struct error *err)
{
	struct path file;
	const char *const *args = STRINGS("config", "--type=path", "--get", "core.excludesFile");
	if (git_line(&checkout->git, args, &file, err) < 0)
		return -1;
	if (!file.text[0])
		file = own_config_path("git/ignore");
	else if (file.text[0] != '/')
		file = path_of("%s/%s", checkout->top, file.text);
	return append_file(file.text, text, err);
}

static int copy_files(const struct checkout *checkout, const char *folder, struct error *err)
{
	scoped(buffer) excludes = { 0 }, attributes = { 0 }, shallow = { 0 };
	if (folder_ensure(AT_FDCWD, path_of("%s/info", folder).text, 0755, err) < 0)
		return -1;
	if (read_personal_excludes(checkout, &excludes, err) < 0)
		return -1;
	if (copy_file(checkout, "info/exclude", &excludes, folder, err) < 0)
		return -1;
	if (copy_file(checkout, "info/attributes", &attributes, folder, err) < 0)
		return -1;
	return copy_file(checkout, "shallow", &shallow, folder, err);
}

int settings_write(const struct checkout *checkout, const char *folder, bool uses_lfs,
		   struct error *err)
{
	auto_free char *file = xformat("%s/config", folder);
	const struct config config = { checkout, file };
	if (set_format(&config, err) < 0 || copy_keys(&config, err) < 0)
		return -1;
	if (uses_lfs && set_lfs(&config, err) < 0)
		return -1;
	return copy_files(checkout, folder, err);
}
