#include "agent/environment/java_trust.h"

#include <errno.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "agent/environment/key_store.h"
#include "agent/environment/trust.h"
#include "base/file.h"
#include "base/temp_file.h"
#include "wire/agent_protocol.h"

#define STORE_MAX MIB(8)

/* Java prefers jssecacerts where there is one. Java 8's JDK has its stores under jre/. */
static const char *const stores[] = {
	"lib/security/cacerts",
	"lib/security/jssecacerts",
	"jre/lib/security/cacerts",
	"jre/lib/security/jssecacerts",
};

static bool decode_root(struct buffer *der)
{
	scoped(buffer) base64 = { 0 };
	trust_put_root(&base64);
	int length = b64_pton(buffer_text(&base64), buffer_room(der, base64.len), base64.len);
	if (length <= 0)
		return false;
	buffer_grew(der, (size_t)length);
	return true;
}

/* The new file keeps the time of the old, by which Bazel checks that its own JDK is untouched.
 * Returns -1 with errno set. */
static int replace_store(int folder, const char *name, const struct stat *old, struct bytes store)
{
	scoped(temp_file) temp = temp_file_for(folder, name);
	auto_fd int fd = openat(folder, temp.temp_name, O_WRONLY | O_CREAT | O_EXCL, 0600);
	if (fd < 0 || fd_write_all(fd, store) < 0)
		return -1;
	if (fchown(fd, old->st_uid, old->st_gid) < 0 || fchmod(fd, old->st_mode & ACCESSPERMS) < 0)
		return -1;
	if (futimens(fd, (struct timespec[]){ old->st_atim, old->st_mtim }) < 0)
		return -1;
	return temp_file_commit(&temp);
}

/* Mounts a copy from memory over a store that is on a read-only file system. */
static int cover_store(int old, struct bytes store, struct error *err)
{
	char copy[] = GUEST_MEMORY_FOLDER "/cacerts-XXXXXX";
	auto_fd int fd = mkstemp(copy);
	if (fd < 0 || fd_write_all(fd, store) < 0 || fchmod(fd, 0444) < 0)
		return error_sys(err, "write a copy");
	if (mount(copy, path_of("/proc/self/fd/%d", old).text, NULL, MS_BIND, NULL) < 0)
		return error_sys(err, "mount a copy");
	return 0;
}

/* Any user may own the folder, so the store is read and replaced through one descriptor of it. */
static int add_root(struct path path, struct bytes root, struct error *err)
{
	char *name = strrchr(path.text, '/');
	*name++ = 0;
	auto_fd int folder = open(path.text, O_RDONLY | O_DIRECTORY);
	if (folder < 0)
		return error_sys(err, "open its folder");
	struct stat status;
	auto_fd int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_sys(err, "open it");
	if (!S_ISREG(status.st_mode))
		return error_set(err, ERR_INVALID, "it is no file");

	scoped(buffer) old = { 0 }, new = { 0 };
	if (fd_read_all(fd, &old, STORE_MAX) < 0)
		return error_sys(err, "read it");
	if (bytes_find(buffer_bytes(&old), root, &(size_t){ 0 }))
		return 0;
	if (key_store_add(buffer_bytes(&old), root, &new, err) < 0)
		return -1;
	if (replace_store(folder, name, &status, buffer_bytes(&new)) == 0)
		return 0;
	if (errno == EROFS)
		return cover_store(fd, buffer_bytes(&new), err);
	return error_sys(err, "replace it");
}

void java_trust_install(const char *home)
{
	scoped(buffer) root = { 0 };
	if (!decode_root(&root))
		return;
	FOREACH(store, stores) {
		struct path real; /* a distribution's runtimes link to one store that they share */
		if (!realpath(path_of("%s/%s", home, *store).text, real.text))
			continue;
		struct error err;
		if (add_root(real, buffer_bytes(&root), &err) < 0)
			fprintf(stderr, "airlock-agent: key store %s: %s\n", real.text, err.text);
	}
}
