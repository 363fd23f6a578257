#include "client/mount_text.h"

bool is_local_source(const char *source)
{
	return source[0] == '.' || strchr(source, '/');
}

static int read_option(const char *option, struct mount_text *mount, struct error *err)
{
	mount->is_read_only = text_equal(option, "ro");
	mount->is_unprotected = mount->is_local && text_equal(option, "unprotected");
	if (mount->is_read_only || mount->is_unprotected || text_equal(option, "rw"))
		return 0;
	return error_set(
		err, ERR_INVALID,
		"a mount's option is ro, rw or, for a local folder, unprotected; not '%.100s'",
		option);
}

int mount_text_join(const char *source, const char *target, struct mount_text *mount,
		    struct error *err)
{
	*mount = (struct mount_text){ path_of("%s", source), .is_local = is_local_source(source) };
	size_t length = strcspn(target, ":");
	if (target[length] && read_option(target + length + 1, mount, err) < 0)
		return -1;
	if (target[0] != '/')
		return error_set(err, ERR_INVALID,
				 "the mount's path '%.*s' must begin with a slash",
				 (int)lesser(length, 200), target);
	while (length > 1 && target[length - 1] == '/')
		length--;
	if (length == 1)
		return error_set(err, ERR_INVALID, "nothing can be mounted on the root");
	if (source[0] == '@')
		return error_set(err, ERR_INVALID, "a mount names its volume without the @");
	mount->path = path_of("%.*s", (int)length, target);
	return 0;
}

int mount_text_parse(const char *text, struct mount_text *mount, struct error *err)
{
	size_t length = strcspn(text, ":");
	if (!length || !text[length])
		return error_set(err, ERR_INVALID,
				 "'%.200s' is neither VOLUME:/PATH[:ro] nor ./FOLDER:/PATH[:ro]",
				 text);
	return mount_text_join(path_of("%.*s", (int)length, text).text, text + length + 1, mount,
			       err);
}

json_t *mount_text_view(const struct mount_text *mount)
{
	return json_pack("{so so ss}", "volume_id", json_text(mount->source.text), "mount",
			 json_text(mount->path.text), "permissions",
			 mount->is_read_only ? "read_only" : "read_write");
}

int mount_text_add(json_t *body, const char *text, struct error *err)
{
	struct mount_text mount;
	if (mount_text_parse(text, &mount, err) < 0)
		return -1;
	if (mount.is_local)
		return error_set(
			err, ERR_INVALID,
			"%.200s is a local folder, which only `airlock run -v` and `airlock "
			"mount` stay to serve",
			mount.source.text);
	if (!json_object_get(body, "volume_mounts"))
		json_object_set_new(body, "volume_mounts", json_array());
	return json_array_append_new(json_object_get(body, "volume_mounts"),
				     mount_text_view(&mount));
}
