#include "archive/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"

struct packed_inode {
	uint64_t key[2];
	char *name;
	UT_hash_handle hh;
};

void packer_clear(struct packer *packer)
{
	struct packed_inode *inode = packer->inodes;
	HASH_CLEAR(hh, packer->inodes);
	for (struct packed_inode *next; inode; inode = next) {
		next = inode->hh.next;
		free(inode->name);
		free(inode);
	}
}

static void link_if_seen(struct packer *packer, const struct stat *status, struct tar_entry *entry)
{
	uint64_t key[2] = { status->st_dev, status->st_ino };
	struct packed_inode *inode;
	/* The analyser takes the bytes of a number for garbage. */
	// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult)
	HASH_FIND(hh, packer->inodes, key, sizeof(key), inode);
	if (inode) {
		entry->type = TAR_HARD_LINK;
		entry->size = 0;
		text_copy(entry->link, inode->name);
		return;
	}
	inode = xzalloc(sizeof(*inode));
	*inode = (struct packed_inode){ { key[0], key[1] }, xstrdup(entry->name) };
	HASH_ADD(hh, packer->inodes, key, sizeof(key), inode);
}

/* SELinux labels are the host's own business, and an overlay's attributes are that overlay's. */
static bool is_portable(const char *attribute)
{
	return !text_equal(attribute, "security.selinux") &&
	       !text_after(attribute, "trusted.overlay.");
}

static bool is_packed(const struct packer *packer, const char *attribute)
{
	if (is_portable(attribute))
		return true;
	if (text_equal(attribute, OVERLAY_METACOPY))
		return packer->holds_overlays;
	bool wants_overlay = packer->is_upper_folder || packer->holds_overlays;
	return wants_overlay && text_among(attribute, STRINGS(OVERLAY_OPAQUE, OVERLAY_REDIRECT));
}

static void read_attributes(const struct packer *packer, int fd, struct tar_entry *entry)
{
	if (flistxattr(fd, NULL, 0) <= 0)
		return;
	auto_free char *names = xrealloc(NULL, XATTR_LIST_MAX);
	auto_free char *value = xrealloc(NULL, XATTR_SIZE_MAX);
	ssize_t size = flistxattr(fd, names, XATTR_LIST_MAX);
	for (const char *name = names; name < names + greater(size, 0); name += strlen(name) + 1) {
		if (!is_packed(packer, name))
			continue;
		ssize_t length = fgetxattr(fd, name, value, XATTR_SIZE_MAX);
		if (length >= 0)
			tar_add_attribute(entry, bytes_of_text(name),
					  bytes_of(value, (size_t)length));
	}
}

static void describe(const struct stat *status, struct tar_entry *entry)
{
	*entry = (struct tar_entry){
		.type = tar_type_of(status->st_mode),
		.mode = status->st_mode & 07777,
		.uid = status->st_uid,
		.gid = status->st_gid,
		.size = S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0,
		.major = major(status->st_rdev),
		.minor = minor(status->st_rdev),
		.modified = status->st_mtim,
	};
}

static int put_entry(struct packer *packer, int dir, const char *path, const struct stat *status,
		     struct tar_entry *entry, struct error *err)
{
	if (entry->type == TAR_SYMLINK &&
	    readlinkat(dir, path, entry->link, sizeof(entry->link) - 1) < 0)
		return error_sys(err, "read");
	if (entry->type != TAR_FILE && entry->type != TAR_FOLDER)
		return tar_put(&packer->sink, entry, NULL, err);

	auto_fd int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return error_sys(err, "open");
	/* An inode counts as seen only once it is open, or a later link could name a file that
	 * vanished before it was packed. */
	if (entry->type == TAR_FILE && status->st_nlink > 1)
		link_if_seen(packer, status, entry);
	if (entry->type == TAR_HARD_LINK)
		return tar_put(&packer->sink, entry, NULL, err);
	read_attributes(packer, fd, entry);
	auto_free struct fd_source *file = xrealloc(NULL, sizeof(*file));
	file->fd = fd;
	struct byte_source contents = source_of_fd(file);
	return tar_put(&packer->sink, entry, &contents, err);
}

enum visit { VISIT_FAILED = -1, VISIT_DONE, VISIT_DESCEND };

static enum visit visit(struct packer *packer, int dir, const char *path, const char *name,
			struct error *err)
{
	struct stat status;
	if (fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return error_sys(err, "%s", name);
	if (S_ISSOCK(status.st_mode)) {
		if (!packer->is_upper_folder)
			return VISIT_DONE;
		/* It is left out, but still hides what lies below it, as a whiteout does. */
		status = (struct stat){ .st_mode = S_IFCHR };
	}
	scoped(tar_entry) entry = { 0 };
	describe(&status, &entry);
	if (!text_copy(entry.name, name))
		return error_set(err, ERR_INVALID, "%.100s...: the name is too long", name);
	enum pack_choice choice = PACK_IT;
	if (packer->choose)
		choice = packer->choose(packer->context, &entry);
	if (choice == PACK_NOTHING)
		return VISIT_DONE;
	if (choice == PACK_IT && put_entry(packer, dir, path, &status, &entry, err) < 0)
		return error_wrap(err, "%s", name);
	return S_ISDIR(status.st_mode) ? VISIT_DESCEND : VISIT_DONE;
}

int pack_one(struct packer *packer, int dir, const char *path, const char *name, struct error *err)
{
	if (visit(packer, dir, path, name, err) == VISIT_FAILED)
		return -1;
	return 0;
}

int pack_tree(struct packer *packer, int dir, const char *path, const char *name, struct error *err)
{
	enum visit visited = visit(packer, dir, path, name, err);
	if (visited == VISIT_FAILED)
		return -1;
	if (visited == VISIT_DONE)
		return 0;
	scoped(strings) names = { 0 };
	auto_fd int folder = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "%s", name);
	if (folder_list(folder, ".", &names, err) < 0)
		return error_wrap(err, "%s", name);
	strings_sort(&names);
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *inner = xformat("%s/%s", name, names.items[i]);
		/* A file that has vanished since the listing has left no trace in the archive. */
		if (pack_tree(packer, folder, names.items[i], inner, err) < 0 &&
		    err->errnum != ENOENT)
			return -1;
	}
	return 0;
}

void pack_name_of(const char *path, char name[static TAR_NAME_MAX])
{
	size_t end = strlen(path);
	while (end && path[end - 1] == '/')
		end--;
	size_t start = end;
	while (start && path[start - 1] != '/')
		start--;
	text_format(name, TAR_NAME_MAX, "%.*s", (int)(end - start), path + start);
	if (!name[0] || text_equal(name, "..") || (!start && text_equal(name, "~")))
		text_format(name, TAR_NAME_MAX, ".");
}
