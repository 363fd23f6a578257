#include "build/syntax/git_url.h"

#include "base/alloc.h"
#include "build/syntax/words.h"

#define NAME_BYTES LETTERS DIGITS "._-"

void git_url_clear(struct git_url *url)
{
	free(url->remote);
	free(url->public_remote);
	free(url->ref);
	free(url->folder);
	free(url->checksum);
}

/* Also in the short form, USER@HOST:PATH. */
static bool is_ssh(const char *text)
{
	if (text_after(text, "ssh://"))
		return true;
	size_t user = strspn(text, NAME_BYTES);
	if (!user || text[user] != '@')
		return false;
	const char *host = text + user + 1;
	return *host != ':' && host[strspn(host, NAME_BYTES)] == ':';
}

bool git_url_is_one(const char *text)
{
	if (is_ssh(text) || text_after(text, "git://"))
		return true;
	const char *rest = text_after(text, "https://") ?: text_after(text, "http://");
	if (!rest)
		return false;
	rest += strcspn(rest, "/?#");
	auto_free char *path = xformat("%.*s", (int)strcspn(rest, "?#"), rest);
	return text_equal(strrchr(path, '.'), ".git");
}

static int set_once(char **part, const char *prefix, const char *value, struct error *err)
{
	if (!value || !*value)
		return 0;
	if (**part)
		return error_set(err, ERR_INVALID, "a Git URL names a part twice");
	free(*part);
	*part = xformat("%s%s", prefix, value);
	return 0;
}

static int read_switch(const char *name, const char *value, bool *is_on, struct error *err)
{
	if (!word_to_bool(value && *value ? value : "true", is_on))
		return error_set(err, ERR_INVALID, "%s must be true or false", name);
	return 0;
}

static int read_parameter(struct git_url *url, char *value, struct error *err)
{
	const char *name = strsep(&value, "=");
	if (text_equal(name, "ref"))
		return set_once(&url->ref, "", value, err);
	if (text_equal(name, "branch"))
		return set_once(&url->ref, "refs/heads/", value, err);
	if (text_equal(name, "tag"))
		return set_once(&url->ref, "refs/tags/", value, err);
	if (text_equal(name, "subdir"))
		return set_once(&url->folder, "", value, err);
	if (text_among(name, STRINGS("checksum", "commit")))
		return set_once(&url->checksum, "", value, err);
	if (text_equal(name, "keep-git-dir"))
		return read_switch(name, value, &url->keeps_git_folder, err);
	if (!text_equal(name, "submodules"))
		return error_set(err, ERR_INVALID, "a Git URL has no parameter '%.40s'", name);
	bool has_submodules;
	if (read_switch(name, value, &has_submodules, err) < 0)
		return -1;
	url->skips_submodules = !has_submodules;
	return 0;
}

static char *without_login(const char *remote)
{
	const char *authority = strstr(remote, "://") + strlen("://");
	const char *at = memrchr(authority, '@', strcspn(authority, "/"));
	return xformat("%.*s%s", (int)(authority - remote), remote, at ? at + 1 : authority);
}

int git_url_parse(const char *text, struct git_url *url, struct error *err)
{
	if (is_ssh(text))
		return error_set(
			err, ERR_INVALID,
			"a build has no SSH keys: write the repository's https:// address, "
			"and give a token as the secret GIT_AUTH_TOKEN");
	auto_free char *copy = xstrdup(text);
	char *folder = copy;
	char *query = strsep(&folder, "#");
	const char *remote = strsep(&query, "?");
	const char *ref = strsep(&folder, ":");
	*url = (struct git_url){
		.remote = xstrdup(remote),
		.public_remote = without_login(remote),
		.ref = xstrdup(ref ? ref : ""),
		.folder = xstrdup(folder ? folder : ""),
		.checksum = xstrdup(""),
	};
	while (query && *query)
		if (read_parameter(url, strsep(&query, "&"), err) < 0)
			return -1;
	if (!url->ref[0] && set_once(&url->ref, "", url->checksum, err) < 0)
		return -1;
	if (url->ref[0] == '-' || strpbrk(url->ref, " \t\n*?[^~:\\"))
		return error_set(err, ERR_INVALID, "'%.100s' is no branch, tag or commit",
				 url->ref);
	return 0;
}
