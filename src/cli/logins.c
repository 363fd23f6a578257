#include "cli/logins.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/file.h"

int logins_add(json_t *logins, const char *host, const char *user_and_password, struct error *err)
{
	auto_free char *copy = xstrdup(user_and_password);
	char *password = copy;
	const char *user = strsep(&password, ":");
	if (!password ||
	    json_object_set_new(logins, host,
				json_pack("{ss ss}", "username", user, "password", password)) < 0)
		return error_set(err, ERR_INVALID, "the login for %s must be USER:PASSWORD", host);
	return 0;
}

json_t *logins_for(const char *text, bool with_hub, struct error *err)
{
	const char *folder = getenv("DOCKER_CONFIG"), *home = getenv("HOME");
	struct path path = folder ? path_of("%s/config.json", folder)
				  : path_of("%s/.docker/config.json", home ? home : "");
	json_auto_t *logins = json_object(), *config = file_exists(AT_FDCWD, path.text)
							       ? json_read_file(path.text, err)
							       : json_object();
	if (!config)
		return NULL;
	const char *key;
	json_t *entry;
	json_object_foreach(json_object_get(config, "auths"), key, entry) {
		const char *start = strstr(key, "://") ? strstr(key, "://") + 3 : key,
			   *encoded = json_get_text(entry, "auth");
		auto_free char *host = xformat("%.*s", (int)strcspn(start, "/"), start);
		bool is_hub = text_among(host, STRINGS("docker.io", "index.docker.io"));
		scoped(buffer) pair = { 0 };
		if ((is_hub ? with_hub : strstr(text, host) != NULL) && encoded &&
		    base64_decode(bytes_of_text(encoded), &pair) && pair.len &&
		    logins_add(logins, is_hub ? "docker.io" : host, buffer_text(&pair), err) < 0)
			return NULL;
	}
	return json_incref(logins);
}
