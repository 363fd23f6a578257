/* An archive is a set of sparse files in the bucket, under a name that always means the same files.
 * archive_objects.h describes how it is stored. */
#pragma once

#include <sys/types.h>

#include "base/lookup.h"
#include "base/text.h"
#include "store/bucket/blobs.h"

#define ARCHIVE_NAME_SIZE 72 /* of archives and of their files */

/* An archive that cannot be read is ERR_PRECONDITION, with one of these as the error's cause. */
extern const struct error_cause archive_missing, archive_damaged, archive_foreign, archive_too_new;
int archive_fail(const char *name, const struct error_cause *cause, struct error *err);

#define ARCHIVE_CHAIN_MAX 64 /* an archive and its ancestors */

struct archive_ranges {
	struct archive_range {
		uint64_t start, end;
	} *items; /* in order, and at multiples of a page */
	size_t count;
};

struct archive_file {
	char name[ARCHIVE_NAME_SIZE];
	char base[ARCHIVE_NAME_SIZE]; /* an archive's name, or empty */
	int fd, base_fd;              /* the archive closes them */
	mode_t mode;
	uint64_t size, bytes;
	struct strings pieces;
	struct archive_ranges unchanged; /* for a put: known to equal the base, and so not read */
};

struct archive {
	char name[ARCHIVE_NAME_SIZE];
	struct strings needs;
	struct strings ancestors; /* its parent, the parent of that, and so on */
	uint64_t chain_bytes;     /* in it and those of them that have a parent */
	struct archive_file *files;
	size_t file_count;
};
bool archive_name_valid(const char *name);
struct archive archive_named(const char *name); /* a bad name becomes "", which is refused later */
void archive_clear(struct archive *archive);
struct archive_file *archive_append(struct archive *archive); /* a blank file */

/* Adds a regular file of our own, and follows no link. The file must not change until it is put. */
int archive_add_file(struct archive *archive, int dir, const char *path, const char *name,
		     struct error *err);

struct archive_file *archive_find_file(const struct archive *archive,
				       const char *name); /* or NULL */
void archive_keep_files(struct archive *archive,
			const struct strings *names); /* drops the others */

/* Has a file stored as its differences from the file at `path`. That equals the only file of the
 * archive `base` or, if that is the parent, its file of the same name. */
int archive_set_base(struct archive *archive, struct archive_file *file, const char *path,
		     const char *base, struct error *err);
void archive_set_parent(struct archive *archive, const struct archive *parent);
/* Whether the file's base is the parent's file. */
bool archive_inherits(const struct archive *archive, const struct archive_file *file);

/* All the archives in one bucket. It bounds the pieces in flight, and so the memory that transfers
 * take, however many there are. */
struct archives;
struct archives *archives_open(struct blobs *blobs, struct bytes master_key); /* borrows `blobs` */
void archives_free(struct archives *archives);

int archive_put(struct archives *archives, struct archive *archive, struct error *err);
enum lookup archive_exists(struct archives *archives, const char *name, struct error *err);

/* Fills an archive that has only its name. */
int archive_read_index(struct archives *archives, struct archive *archive, struct error *err);

/* Reads the index and writes it again, which restarts the archive's grace period. An archive that
 * is damaged or lacks a piece counts as absent, and has to be put anew. */
enum lookup archive_renew(struct archives *archives, struct archive *archive, struct error *err);

/* Creates and syncs the files of an index in `dir`, where each base must lie under its name. A file
 * that is inherited must be there as the parent has it, and is changed in place. */
int archive_get(struct archives *archives, struct archive *archive, int dir, struct error *err);
/* The same for an ancestor, whose files stay writable and are not synced. */
int archive_apply(struct archives *archives, struct archive *archive, int dir, struct error *err);

/* Removes the archives that are not among `kept`, not needed by one that stays, and whose newest
 * object is older than `grace_ms` by the bucket's clock. It also removes pieces as old that no
 * index lists. It removes nothing unless it can read every index that stays, and never what is
 * under another master key or of a newer format.
 *
 * S3 cannot remove on a condition, so both sides look twice: a sweep just before each removal, and
 * a put or a renewal after it has written the index. That leaves the time of one request in which
 * an archive that was unwanted for all of `grace_ms` can be renewed and yet be removed. The next
 * put repairs that. */
int archives_sweep(struct archives *archives, const struct strings *kept, int64_t grace_ms,
		   struct error *err);
