#include "store/bucket/archive_objects.h"

#include <zstd.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/fiber.h"
#include "base/file.h"

#define COMPRESSION_LEVEL 1 /* a suspend waits for it */

struct mac archive_key(struct bytes master_key, const char *name)
{
	return mac_of(master_key, path_of("airlock parcel key %s", name).text);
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

void archive_list_objects(struct bytes master_key, const struct archive *archive,
			  struct strings *keys)
{
	struct mac key = archive_key(master_key, archive->name);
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
	if (size > max)
		return false;
	if (ZSTD_decompress(buffer_room(out, size), size, frame.at, frame.len) != size)
		return false;
	buffer_grew(out, size);
	return true;
}
