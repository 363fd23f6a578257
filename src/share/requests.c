#include "share/requests.h"

#include <errno.h>
#include <sys/stat.h>

#include "share/contents.h"
#include "share/names.h"
#include "wire/fields.h"

#define LISTED_MAX 1024

struct request {
	struct tree *tree;
	struct open_files *files;
	struct bytes fields;
	struct buffer *result;
	struct open_file *open;        /* the file that it names, if the guest has that open */
	struct tree_file found, other; /* otherwise that file; and a second one */
};

static void request_clear(struct request *request)
{
	tree_file_clear(&request->found);
	tree_file_clear(&request->other);
}

static uint64_t number(const struct request *request, enum share_field field)
{
	return field_get_u64(request->fields, field);
}

static const char *text(const struct request *request, enum share_field field)
{
	return field_get_text(request->fields, field);
}

static bool has(const struct request *request, enum share_field field)
{
	return field_get(request->fields, field).len;
}

static int answer_with(struct request *request, const struct tree_file *file)
{
	field_put_struct(request->result, SF_ATTRIBUTES, &file->attributes);
	return 0;
}

static int find_by_path(struct request *request)
{
	return tree_find(request->tree, text(request, SF_PATH), number(request, SF_ID),
			 &request->found);
}

static int find_other(struct request *request)
{
	return tree_find(request->tree, text(request, SF_OTHER_PATH), number(request, SF_OTHER_ID),
			 &request->other);
}

static struct tree_name own_name(const struct request *request)
{
	return (struct tree_name){ &request->found, text(request, SF_NAME) };
}

/* NULL after a failure. */
static struct tree_file *find_open_or_by_path(struct request *request)
{
	if (!request->open)
		return find_by_path(request) < 0 ? NULL : &request->found;
	if (tree_describe(request->tree, &request->open->file) < 0)
		return NULL;
	return &request->open->file;
}

static int ping(struct request *request)
{
	return 0;
}

static int look_up(struct request *request)
{
	struct tree_file *file = &request->other;
	const char *name = text(request, SF_NAME);
	if (tree_look_up(request->tree, &request->found, name, file) < 0)
		return -1;
	if (!number(request, SF_OPENS) || !S_ISREG(file->attributes.mode))
		return answer_with(request, file);
	scoped(buffer) path = { 0 };
	const char *folder = request->found.path;
	buffer_printf(&path, "%s%s%s", folder, folder[0] ? "/" : "", name);
	file->path = buffer_text(&path);
	/* A file that cannot be opened is still there, and the open will say why. */
	open_files_add(request->files, file, false);
	return answer_with(request, file);
}

static int describe(struct request *request)
{
	const struct tree_file *file = find_open_or_by_path(request);
	return file ? answer_with(request, file) : -1;
}

static int set_size(struct request *request, struct tree_file *file)
{
	bool was_open = request->open;
	struct open_file *open = open_files_add(request->files, file, true);
	if (!open)
		return -1;
	int result = tree_truncate(request->tree, &open->file, number(request, SF_SIZE));
	file->attributes = open->file.attributes;
	if (!was_open)
		open_files_close(request->files, open);
	return result;
}

static int set_owner_and_mode(struct request *request, struct tree_file *file)
{
	struct share_attributes wanted = file->attributes;
	if (has(request, SF_MODE))
		wanted.mode = (wanted.mode & S_IFMT) | (number(request, SF_MODE) & ALLPERMS);
	if (has(request, SF_UID))
		wanted.uid = (uint32_t)number(request, SF_UID);
	if (has(request, SF_GID))
		wanted.gid = (uint32_t)number(request, SF_GID);
	return tree_set_owner_and_mode(request->tree, file, &wanted);
}

static int set_times(struct request *request, struct tree_file *file)
{
	struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, { .tv_nsec = UTIME_OMIT } };
	field_get_struct(request->fields, SF_ACCESSED, &times[0]);
	field_get_struct(request->fields, SF_MODIFIED, &times[1]);
	return tree_set_times(request->tree, file, times);
}

static int set(struct request *request)
{
	struct tree_file *file = find_open_or_by_path(request);
	if (!file)
		return -1;
	if (has(request, SF_SIZE) && set_size(request, file) < 0)
		return -1;
	bool sets_access = has(request, SF_MODE) || has(request, SF_UID) || has(request, SF_GID);
	if (sets_access && set_owner_and_mode(request, file) < 0)
		return -1;
	bool sets_times = has(request, SF_ACCESSED) || has(request, SF_MODIFIED);
	if (sets_times && set_times(request, file) < 0)
		return -1;
	return answer_with(request, file);
}

static int read_link(struct request *request)
{
	scoped(buffer) target = { 0 };
	if (tree_read_link(request->tree, &request->found, &target) < 0)
		return -1;
	field_put_text(request->result, SF_TARGET, buffer_text(&target));
	return 0;
}

struct listing {
	struct buffer *result;
	uint64_t room; /* in entries */
};

static bool put_entry(void *context, const char *name, const struct share_attributes *attributes,
		      uint64_t next)
{
	struct listing *listing = context;
	scoped(buffer) entry = { 0 };
	field_put_text(&entry, SF_NAME, name);
	field_put_struct(&entry, SF_ATTRIBUTES, attributes);
	field_put_u64(&entry, SF_OFFSET, next);
	field_put(listing->result, SF_ENTRY, buffer_bytes(&entry));
	return --listing->room;
}

static int list(struct request *request)
{
	uint64_t wanted = greater(number(request, SF_SIZE), 1);
	struct listing listing = { request->result, lesser(wanted, LISTED_MAX) };
	return tree_list(request->tree, &request->found, number(request, SF_OFFSET), put_entry,
			 &listing);
}

static int make(struct request *request)
{
	const struct new_file wanted = {
		.mode = (uint32_t)number(request, SF_MODE) & (S_IFMT | ALLPERMS),
		.uid = (uint32_t)number(request, SF_UID),
		.gid = (uint32_t)number(request, SF_GID),
		.device = number(request, SF_DEVICE),
		.target = text(request, SF_TARGET),
	};
	bool opens = number(request, SF_OPENS) && S_ISREG(wanted.mode);
	if (opens && HASH_COUNT(request->files->by_id) == OPEN_FILES_MAX)
		return fail_with(ENFILE);
	struct tree_file *made = &request->other;
	if (tree_make(request->tree, own_name(request), &wanted, made) < 0)
		return -1;
	if (opens && !open_files_adopt(request->files, made))
		return -1;
	return answer_with(request, made);
}

static int link_file(struct request *request)
{
	if (find_other(request) < 0)
		return -1;
	if (tree_link(request->tree, &request->other, own_name(request)) < 0)
		return -1;
	return answer_with(request, &request->other);
}

static int remove_name(struct request *request)
{
	return tree_remove_name(request->tree, own_name(request),
				S_ISDIR(number(request, SF_MODE)));
}

static int rename_file(struct request *request)
{
	if (find_other(request) < 0)
		return -1;
	struct tree_name to = { &request->other, text(request, SF_OTHER_NAME) };
	scoped(tree_file) moved = TREE_FILE_CLOSED;
	unsigned flags = (unsigned)number(request, SF_FLAGS);
	if (tree_rename(request->tree, own_name(request), to, flags, &moved) < 0)
		return -1;
	return answer_with(request, &moved);
}

/* An open by name gets the file that has the name now, even if an earlier one is open. */
static struct tree_file *find_to_open(struct request *request)
{
	struct tree *tree = request->tree;
	if (!number(request, SF_RECLAIMS))
		return find_by_path(request) < 0 ? NULL : &request->found;
	struct tree_file *file = find_open_or_by_path(request);
	if (file || errno != ESTALE || !tree->ops->recover)
		return file;
	if (tree->ops->recover(tree, number(request, SF_ID), &request->found) < 0)
		return NULL;
	return &request->found;
}

static int open_file(struct request *request)
{
	const struct tree_file *found = find_to_open(request);
	if (!found)
		return -1;
	const struct open_file *open =
		open_files_add(request->files, found, number(request, SF_WRITES));
	return open ? answer_with(request, &open->file) : -1;
}

static int close_file(struct request *request)
{
	open_files_close(request->files, take(request->open));
	return 0;
}

static int read_file(struct request *request)
{
	size_t wanted = lesser(number(request, SF_SIZE), SHARE_DATA_MAX);
	uint8_t *room = buffer_room(request->result, FIELD_OVERHEAD + wanted);
	ssize_t length = pread(request->open->file.fd, room + FIELD_OVERHEAD, wanted,
			       (off_t)number(request, SF_OFFSET));
	if (length < 0)
		return -1;
	field_wrap_in_place(request->result, SF_DATA, (size_t)length);
	return 0;
}

static int write_file(struct request *request)
{
	struct tree_file *file = &request->open->file;
	if (!request->open->is_writable)
		return fail_with(EBADF);
	uint64_t offset = number(request, SF_OFFSET);
	struct bytes data = field_get(request->fields, SF_DATA);
	if (tree_write(request->tree, file, &offset, number(request, SF_APPENDS), data) < 0)
		return -1;
	field_put_u64(request->result, SF_OFFSET, offset);
	return answer_with(request, file);
}

static int sync_file(struct request *request)
{
	if (request->open)
		return fsync(request->open->file.fd);
	if (find_by_path(request) < 0)
		return -1;
	auto_fd int folder = openat(request->found.fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return folder < 0 ? -1 : fsync(folder);
}

static int allocate(struct request *request)
{
	struct tree_file *file = &request->open->file;
	if (!request->open->is_writable)
		return fail_with(EBADF);
	if (tree_allocate(request->tree, file, (int)number(request, SF_FLAGS),
			  number(request, SF_OFFSET), number(request, SF_SIZE)) < 0)
		return -1;
	return answer_with(request, file);
}

static int read_lock(const struct request *request, struct lock_request *lock)
{
	*lock = (struct lock_request){ number(request, SF_OWNER), number(request, SF_IS_FLOCK) };
	if (!field_get_struct(request->fields, SF_RANGE, &lock->range))
		return fail_with(EINVAL);
	return lock_range_is_valid(&lock->range) ? 0 : fail_with(EINVAL);
}

static int lock(struct request *request)
{
	struct lock_request wanted;
	if (read_lock(request, &wanted) < 0)
		return -1;
	return file_locks_set(&request->open->locks, request->tree, &request->open->file, &wanted);
}

static int test_lock(struct request *request)
{
	struct open_file *open = request->open;
	struct lock_request wanted;
	if (read_lock(request, &wanted) < 0)
		return -1;
	struct lock_range in_the_way;
	if (file_locks_test(&open->locks, request->tree, &open->file, &wanted, &in_the_way) < 0)
		return -1;
	field_put_struct(request->result, SF_RANGE, &in_the_way);
	return 0;
}

static int measure(struct request *request)
{
	uint64_t size, available;
	if (request->tree->ops->measure(request->tree, &size, &available) < 0)
		return -1;
	field_put_u64(request->result, SF_SIZE, size);
	field_put_u64(request->result, SF_FREE, available);
	return 0;
}

/* What must be found before a handler runs. */
enum subject { ANY_SUBJECT, FILE_AT_PATH, OPEN_FILE };
/* Reads and syncs may take long, and so keep no other guest waiting. A close may remove a file. */
enum access { UNLOCKED, READS, WRITES, WRITES_IF_ALLOWED };

static const struct handler {
	int (*serve)(struct request *);
	enum subject subject;
	enum access access;
} handlers[] = {
	[SHARE_PING] = { ping, ANY_SUBJECT, READS },
	[SHARE_LOOK_UP] = { look_up, FILE_AT_PATH, READS },
	[SHARE_DESCRIBE] = { describe, ANY_SUBJECT, READS },
	[SHARE_SET] = { set, ANY_SUBJECT, WRITES },
	[SHARE_READ_LINK] = { read_link, FILE_AT_PATH, READS },
	[SHARE_LIST] = { list, FILE_AT_PATH, READS },
	[SHARE_MAKE] = { make, FILE_AT_PATH, WRITES },
	[SHARE_LINK] = { link_file, FILE_AT_PATH, WRITES },
	[SHARE_REMOVE] = { remove_name, FILE_AT_PATH, WRITES },
	[SHARE_RENAME] = { rename_file, FILE_AT_PATH, WRITES },
	[SHARE_OPEN] = { open_file, ANY_SUBJECT, READS },
	[SHARE_CLOSE] = { close_file, OPEN_FILE, WRITES_IF_ALLOWED },
	[SHARE_READ] = { read_file, OPEN_FILE, UNLOCKED },
	[SHARE_WRITE] = { write_file, OPEN_FILE, WRITES },
	[SHARE_SYNC] = { sync_file, ANY_SUBJECT, UNLOCKED },
	[SHARE_ALLOCATE] = { allocate, OPEN_FILE, WRITES },
	[SHARE_LOCK] = { lock, OPEN_FILE, READS },
	[SHARE_TEST_LOCK] = { test_lock, OPEN_FILE, READS },
	[SHARE_SPACE] = { measure, ANY_SUBJECT, READS },
};

bool share_request_is_repeatable(unsigned type)
{
	return type >= COUNT(handlers) || handlers[type].access != WRITES;
}

static int find_and_serve(const struct handler *handler, struct request *request)
{
	request->open = open_files_get(request->files, number(request, SF_ID));
	if (request->open)
		request->open->file.path = text(request, SF_PATH);
	if (handler->subject == OPEN_FILE && !request->open)
		return fail_with(ESTALE);
	if (handler->subject == FILE_AT_PATH && find_by_path(request) < 0)
		return -1;
	return handler->serve(request);
}

int share_request_serve(struct open_files *files, unsigned type, struct bytes fields,
			struct buffer *result)
{
	if (type >= COUNT(handlers) || !handlers[type].serve)
		return fail_with(ENOSYS);
	const struct handler *handler = &handlers[type];
	struct tree *tree = files->tree;
	scoped(request) request = {
		tree, files, fields, result, NULL, TREE_FILE_CLOSED, TREE_FILE_CLOSED,
	};
	if (handler->access == UNLOCKED)
		return find_and_serve(handler, &request);

	bool writes = handler->access == WRITES;
	if (handler->access == WRITES_IF_ALLOWED)
		writes = !tree->is_read_only;
	if (tree_begin(tree, writes ? TREE_WRITES : TREE_READS) < 0)
		return -1;
	int served = find_and_serve(handler, &request);
	tree_end(tree);
	return served;
}
