#include "cli/repo/remote_url.h"

#include "base/alloc.h"
#include "base/text.h"

/* `rest` follows the "://". Hosts take a token as the user's name, so that stays only for SSH. */
static char *strip_url(const char *url, const char *rest)
{
	const char *at = memrchr(rest, '@', strcspn(rest, "/"));
	const char *host = at ? at + 1 : rest;
	if (strchr(host, '@'))
		return NULL;
	int scheme_length = (int)(rest - url);
	int host_length = (int)strcspn(host, "?#");
	if (!at || !text_after(url, "ssh://"))
		return xformat("%.*s%.*s", scheme_length, url, host_length, host);
	int user_length = (int)strcspn(rest, ":@");
	return xformat("%.*s%.*s@%.*s", scheme_length, url, user_length, rest, host_length, host);
}

char *remote_url_without_credentials(const char *url)
{
	const char *after_word = url + strspn(url, LETTERS DIGITS "+.-");
	bool is_for_helper = text_after(after_word, "::");
	if (is_for_helper)
		return NULL;
	const char *rest = text_after(after_word, "://");
	if (rest)
		return strip_url(url, rest);

	/* What remains is a path, or [USER@]HOST:PATH. */
	const char *at = strrchr(url, '@');
	const char *colon = strchr(url, ':');
	if (at && colon && colon < at)
		return NULL;
	return xstrdup(url);
}
