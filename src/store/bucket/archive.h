/* An archive is a set of sparse files in the bucket, under a name that always means the same files.
 *
 *   parcels/NAME/index   what it consists of; written last, so it exists once the archive does
 *   parcels/NAME/PIECE   about 4 MiB of one file's pages (archive_pages.h)
 *
 * Format 1. With H as HMAC-SHA256 and M as the master key, an archive's key K is
 * H(M, "airlock parcel key " NAME). An object is one zstd frame, sealed under K (base/cipher.h)
 * with the object's own key as the purpose, so it opens in no other place. The bucket learns names,
 * times and compressed sizes, and nothing else.
 *
 * The index starts in the clear with "ALPARCEL", the format in 4 bytes, and 8 bytes of
 * H(M, "airlock parcel check"), so that a newer release and another master key can be told from
 * damage. Sealed after that is JSON, whose unknown members are skipped:
 *
 *   {"needs": [NAME...],
 *    "files": [{"name", "mode", "size", "bytes", "base": NAME, "pieces": [SHA256...]}...]}
 *
 * `needs` are the archives that must stay as long as this one. A file's `base`, if it has one, is
 * among them, and its pieces then hold only what differs from that. `bytes` is what they hold, and
 * a piece's SHA-256 is of its pages before compression.
 *
 * PIECE is the first 32 hex digits of H(K, FILE "/" SHA256). Two nodes that put the same files at
 * once thus write the same objects, and either's index suits the other's pieces.
 *
 * An archive that cannot be read is ERR_PRECONDITION, with one of the numbers below. */
#pragma once

#include <errno.h>
#include <sys/types.h>

#include "base/text.h"
#include "store/bucket/blobs.h"

#define ARCHIVE_FORMAT 1
#define ARCHIVE_NAME_SIZE 72 /* of archives and of their files */

enum archive_fault {
	ARCHIVE_MISSING = ENOENT,
	ARCHIVE_DAMAGED = EBADMSG,
	ARCHIVE_FOREIGN = ENOKEY,
	ARCHIVE_NEWER = ENOTSUP,
};
bool archive_failed_as(const struct error *err, enum archive_fault fault);

/* All of them. It bounds the pieces in flight, and so the memory, however many calls there are. */
struct archives;
struct archives *archives_open(struct blobs *blobs, struct bytes master_key); /* borrows `blobs` */
void archives_free(struct archives *archives);

struct archive_file {
	char name[ARCHIVE_NAME_SIZE];
	char base[ARCHIVE_NAME_SIZE]; /* an archive's name, or empty */
	int fd, base_fd;              /* the archive closes them */
	mode_t mode;
	uint64_t size, bytes;
	struct strings pieces;
};

struct archive {
	char name[ARCHIVE_NAME_SIZE];
	struct strings needs;
	struct archive_file *files;
	size_t file_count;
};
struct archive archive_named(const char *name);
void archive_clear(struct archive *archive);

/* Only a regular file of our own, and not through a link. It must not change until it is put. */
int archive_add_file(struct archive *archive, int dir, const char *path, const char *name,
		     struct error *err);
/* For the file that was added last. `path` holds what the archive `base` does. */
int archive_add_base(struct archive *archive, int dir, const char *path, const char *base,
		     struct error *err);
int archive_put(struct archives *archives, struct archive *archive, struct error *err);

int archive_exists(struct archives *archives, const char *name, struct error *err); /* 1 or 0 */
/* Fills an archive that has only its name. */
int archive_read_index(struct archives *archives, struct archive *archive, struct error *err);
/* Likewise, and makes it young again: 1 if it is whole, 0 if it has to be put anew. */
int archive_renew(struct archives *archives, struct archive *archive, struct error *err);

/* Creates and syncs the files of an index in `dir`, where each base must lie under its name. */
int archive_get(struct archives *archives, struct archive *archive, int dir, struct error *err);

/* Removes the archives that are not among `kept`, not needed by one that stays, and whose
 * newest object is older than `grace_ms` by the bucket's clock; and pieces as old that no index
 * lists. It removes nothing unless it can read every index that stays, and never what is under
 * another master key or of a newer format.
 *
 * S3 cannot remove on a condition, so both sides look twice: a sweep just before each removal, and
 * a put or a renewal after it has written the index. That leaves one request's time in which a
 * archive that was unwanted for all of `grace_ms` can be renewed and yet go. The next put mends it.
 */
int archives_sweep(struct archives *archives, const struct strings *kept, int64_t grace_ms,
		   struct error *err);
