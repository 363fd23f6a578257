#include "store/sql/pg_target.h"

#include <openssl/x509.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "store/sql/libpq.h"

#define VERIFY_FULL "verify-full"

enum { ROOTS };
static const char *const file_options[PG_TARGET_FILES] = {
	[ROOTS] = "sslrootcert", "sslcrl", "sslcert", "sslkey", "passfile",
};

/* libpq would take a part of such a password for a host or a database, and quote it in errors. */
static bool has_stray_at_sign(const char *url)
{
	const char *rest = text_after(url, "postgres://") ?: text_after(url, "postgresql://");
	if (!rest)
		return false;
	const char *last = strrchr(rest, '@');
	return last && last != rest + strcspn(rest, "@/");
}

/* An option's value from the URL, or else from its variable. NULL if it is unset or empty. */
static const char *value_of(const PQconninfoOption *options, const char *name)
{
	while (options->keyword && !text_equal(options->keyword, name))
		options++;
	const char *value = options->val;
	if (!value && options->envvar)
		value = getenv(options->envvar);
	return value && *value ? value : NULL;
}

static char *system_roots(void)
{
	return xstrdup(getenv(X509_get_default_cert_file_env()) ?: X509_get_default_cert_file());
}

/* Anyone can get a certificate under the system's roots, so they need the name checked too. */
static char *default_roots(const char *sslmode)
{
	const char *home = getenv("HOME");
	auto_free char *own = home ? xformat("%s/.postgresql/root.crt", home) : NULL;
	if (own && access(own, F_OK) == 0 && text_after(sslmode, "verify-"))
		return take(own);
	return text_equal(sslmode, VERIFY_FULL) ? system_roots() : NULL;
}

/* `system` means what it does from libpq 16 on. A service file may name roots of its own. */
static int choose_roots(struct pg_target *target, const PQconninfoOption *options,
			struct error *err)
{
	const char *sslmode = value_of(options, "sslmode");
	char **roots = &target->files[ROOTS].path;
	if (!*roots && !value_of(options, "service"))
		*roots = default_roots(sslmode);
	if (!text_equal(*roots, "system"))
		return 0;
	if (sslmode && !text_equal(sslmode, VERIFY_FULL))
		return error_set(err, ERR_INVALID, "sslrootcert=system needs sslmode=" VERIFY_FULL);
	free(*roots);
	*roots = system_roots();
	target->sslmode = VERIFY_FULL;
	return 0;
}

int pg_target_init(struct pg_target *target, const char *url, struct error *err)
{
	PQconninfoOption *options = has_stray_at_sign(url) ? NULL : pq.conninfoParse(url, NULL);
	if (!options)
		return error_set(err, ERR_INVALID,
				 "the database's URL is not postgres://USER:PASSWORD@HOST:PORT/NAME"
				 "?OPTIONS, with any other @, / or %% percent-encoded");
	*target = (struct pg_target){ xstrdup(url) };
	for (size_t i = 0; i < PG_TARGET_FILES; i++)
		target->files[i] = (struct pg_file){ file_options[i],
						     xstrdup(value_of(options, file_options[i])) };
	int result = choose_roots(target, options, err);
	pq.conninfoFree(options);
	/* libpq knows which of them may be missing, and names the others in its errors. */
	FOREACH(file, target->files)
		if (file->path &&
		    file_read(AT_FDCWD, file->path, &file->copy, &(struct error){ 0 }) < 0)
			buffer_clear(&file->copy);
	return result;
}

void pg_target_clear(struct pg_target *target)
{
	free(target->url);
	FOREACH(file, target->files) {
		free(file->path);
		buffer_clear(&file->copy);
	}
}

/* libpq takes a key or a password only from a file that is its user's alone. */
static int open_copy(const struct pg_file *file, struct error *err)
{
	auto_fd int fd = memfd_create(file->option, MFD_CLOEXEC);
	if (fd < 0 || fchmod(fd, 0600) < 0 || fd_write_all(fd, buffer_bytes(&file->copy)) < 0)
		return error_sys(err, "pass on the database's %s", file->option);
	return fd_take(&fd);
}

/* A file that is still within reach is used itself, so that it can be renewed. */
int pg_paths_open(struct pg_paths *paths, const struct pg_target *target, struct error *err)
{
	for (size_t i = 0; i < PG_TARGET_FILES; i++) {
		const struct pg_file *file = &target->files[i];
		if (!file->copy.len || access(file->path, R_OK) == 0) {
			paths->paths[i] = xstrdup(file->path);
			continue;
		}
		int fd = open_copy(file, err);
		if (fd < 0)
			return -1;
		paths->fds[paths->fd_count++] = fd;
		paths->paths[i] = xformat("/proc/self/fd/%d", fd);
	}
	return 0;
}

void pg_paths_clear(struct pg_paths *paths)
{
	FOREACH(path, paths->paths)
		free(*path);
	while (paths->fd_count)
		fd_close(&paths->fds[--paths->fd_count]);
}
