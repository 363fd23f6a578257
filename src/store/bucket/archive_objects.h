/* The objects that an archive consists of: their keys in the bucket, and how they are sealed.
 *
 *   parcels/NAME/index   what it consists of; written last, so it exists once the archive does
 *   parcels/NAME/PIECE   about 4 MiB of one file's pages (archive_pages.h)
 *
 * Format 2. With H as HMAC-SHA256 and M as the master key, an archive's key K is
 * H(M, "airlock parcel key " NAME). An object is one zstd frame, sealed under K (base/cipher.h)
 * with the object's own key as the purpose, so it opens in no other place. The bucket learns names,
 * times and compressed sizes, and nothing else.
 *
 * The index starts in the clear with "ALPARCEL", the format in 4 bytes, and 8 bytes of
 * H(M, "airlock parcel check"), so that a newer release and another master key can be told from
 * damage. Sealed after that is JSON, whose unknown members are skipped:
 *
 *   {"needs": [NAME...], "ancestors": [NAME...], "chain_bytes",
 *    "files": [{"name", "mode", "size", "bytes", "base": NAME, "pieces": [SHA256...]}...]}
 *
 * `needs` are the archives that must stay as long as this one. A file's `base`, if it has one, is
 * among them, and its pieces then hold only what differs from that. `bytes` is what they hold, and
 * a piece's SHA-256 is of its pages before compression. If the base is the first of the ancestors,
 * it stands for that archive's file of the same name. Format 1 had no ancestors.
 *
 * PIECE is the first 32 hex digits of H(K, FILE "/" SHA256). Two nodes that put the same files at
 * once thus write the same objects, and either's index suits the other's pieces. */
#pragma once

#include "base/cipher.h"
#include "store/bucket/archive.h"

#define ARCHIVE_FORMAT 2
#define ARCHIVES "parcels/"
#define ARCHIVE_INDEX "index"
#define PIECE_DIGITS 32

struct object_key {
	char text[sizeof(ARCHIVES) + ARCHIVE_NAME_SIZE + PIECE_DIGITS + 1];
};

struct mac archive_key(struct bytes master_key, const char *name);
struct object_key archive_object(const char *name, const char *object);
struct object_key archive_piece(const struct mac *key, const char *name, const char *file,
				const char *digest);

/* Lists the keys of all the objects that the archive should have, sorted. */
void archive_list_objects(struct bytes master_key, const struct archive *archive,
			  struct strings *keys);

/* Both block, and add to `out`. */
void archive_seal(const struct mac *key, const char *object, struct bytes plain,
		  struct buffer *out);
bool archive_unseal(const struct mac *key, const char *object, struct bytes sealed, size_t max,
		    struct buffer *out);
