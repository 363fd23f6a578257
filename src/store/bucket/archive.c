/* Archives' names, keys and sealing. */
#include <sys/stat.h>
#include <zstd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "store/bucket/archive_private.h"

#define PIECES_IN_FLIGHT 8
#define COMPRESSION_LEVEL 1 /* a suspend waits for it */

struct archives *archives_open(struct blobs *blobs, struct bytes master_key)
{
	struct archives *archives = xzalloc(sizeof(*archives));
	*archives = (struct archives){ blobs, .in_flight.width = PIECES_IN_FLIGHT };
	buffer_add(&archives->master_key, master_key);
	return archives;
}

void archives_free(struct archives *archives)
{
	archives_forget_indexes(archives);
	explicit_bzero(archives->master_key.at, archives->master_key.len);
	buffer_clear(&archives->master_key);
	free(archives);
}

bool archive_name_valid(const char *name)
{
	return text_made_of(name, LETTERS DIGITS "._+-", 1, ARCHIVE_NAME_SIZE - 1) &&
	       name[0] != '.';
}

int archive_fail(const char *name, enum archive_fault fault, struct error *err)
{
	error_set(err, ERR_PRECONDITION, "the bucket's copy of %s is %s", name,
		  fault == ARCHIVE_MISSING   ? "missing"
		  : fault == ARCHIVE_FOREIGN ? "sealed under another master key"
		  : fault == ARCHIVE_NEWER   ? "from a newer release of Airlock"
					     : "damaged");
	err->errnum = (int)fault;
	return -1;
}

bool archive_failed_as(const struct error *err, enum archive_fault fault)
{
	return err->kind == ERR_PRECONDITION && err->errnum == (int)fault;
}

struct archive archive_named(const char *name)
{
	struct archive archive = { 0 };
	if (archive_name_valid(name))
		text_copy(archive.name, name);
	return archive;
}

void archive_clear(struct archive *archive)
{
	for (size_t i = 0; i < archive->file_count; i++) {
		fd_close(&archive->files[i].fd);
		fd_close(&archive->files[i].base_fd);
		strings_clear(&archive->files[i].pieces);
	}
	free(take(archive->files));
	archive->file_count = 0;
	strings_clear(&archive->needs);
}

struct archive_file *archive_append(struct archive *archive)
{
	archive->files =
		xrealloc(archive->files, (archive->file_count + 1) * sizeof(*archive->files));
	archive->files[archive->file_count] = (struct archive_file){ .fd = -1, .base_fd = -1 };
	return &archive->files[archive->file_count++];
}

static int open_own(int dir, const char *path, struct stat *status, struct error *err)
{
	auto_fd int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, status) < 0)
		return error_sys(err, "open %s", path);
	if (!S_ISREG(status->st_mode) || status->st_uid != geteuid())
		return error_set(err, ERR_INTERNAL, "%s is not a file of the daemon's", path);
	return fd_take(&fd);
}

int archive_add_file(struct archive *archive, int dir, const char *path, const char *name,
		     struct error *err)
{
	if (!archive_name_valid(name))
		return error_set(err, ERR_INTERNAL, "a parcel cannot hold a file named %s", name);
	struct stat status;
	int fd = open_own(dir, path, &status, err);
	if (fd < 0)
		return -1;
	struct archive_file *file = archive_append(archive);
	text_copy(file->name, name);
	file->fd = fd;
	file->mode = status.st_mode & ACCESSPERMS;
	file->size = (uint64_t)status.st_size;
	return 0;
}

int archive_add_base(struct archive *archive, int dir, const char *path, const char *base,
		     struct error *err)
{
	struct archive_file *file = &archive->files[archive->file_count - 1];
	file->base_fd = open_own(dir, path, &(struct stat){ 0 }, err);
	if (file->base_fd < 0)
		return -1;
	text_copy(file->base, base);
	strings_add(&archive->needs, "%s", base);
	return 0;
}

struct mac archive_key(const struct archives *archives, const char *name)
{
	return mac_of(buffer_bytes(&archives->master_key),
		      path_of("airlock parcel key %s", name).text);
}

struct object_key archive_object(const char *name, const char *object)
{
	struct object_key key;
	text_print(key.text, ARCHIVES "%s/%.*s", name, PIECE_DIGITS, object);
	return key;
}

struct object_key archive_piece(const struct mac *key, const char *name, const char *file,
				const char *digest)
{
	struct mac mac = mac_of(mac_bytes(key), path_of("%s/%s", file, digest).text);
	struct digest digits;
	hex_encode(mac_bytes(&mac), digits.hex);
	return archive_object(name, digits.hex);
}

void archive_list_objects(const struct archives *archives, const struct archive *archive,
			  struct strings *keys)
{
	struct mac key = archive_key(archives, archive->name);
	strings_add(keys, "%s", archive_object(archive->name, ARCHIVE_INDEX).text);
	for (size_t i = 0; i < archive->file_count; i++) {
		const struct archive_file *file = &archive->files[i];
		for (size_t j = 0; j < file->pieces.count; j++) {
			const char *digest = file->pieces.items[j];
			strings_add(keys, "%s",
				    archive_piece(&key, archive->name, file->name, digest).text);
			fiber_share();
		}
	}
	strings_sort(keys);
}

static int compare_with_item(const void *text, const void *item)
{
	return strcmp(text, *(char *const *)item);
}

bool sorted_contain(const struct strings *sorted, const char *text)
{
	return sorted->count && bsearch(text, sorted->items, sorted->count, sizeof(*sorted->items),
					compare_with_item);
}

void archive_seal(const struct mac *key, const char *object, struct bytes plain, struct buffer *out)
{
	size_t room = ZSTD_compressBound(plain.len);
	auto_free uint8_t *frame = xrealloc(NULL, room);
	size_t size = ZSTD_compress(frame, room, plain.at, plain.len, COMPRESSION_LEVEL);
	if (ZSTD_isError(size))
		abort();
	cipher_seal(key->bytes, object, bytes_of(frame, size), out);
}

bool archive_unseal(const struct mac *key, const char *object, struct bytes sealed, size_t max,
		    struct buffer *out)
{
	scoped(buffer) frame = { 0 };
	if (!cipher_unseal(key->bytes, object, sealed, &frame))
		return false;
	unsigned long long size = ZSTD_getFrameContentSize(frame.at, frame.len);
	if (size > max ||
	    ZSTD_decompress(buffer_room(out, size), size, frame.at, frame.len) != size)
		return false;
	buffer_grew(out, size);
	return true;
}
