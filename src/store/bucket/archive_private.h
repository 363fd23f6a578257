/* What the files of archives share. */
#pragma once

#include "base/cipher.h"
#include "base/encoding.h"
#include "base/fiber.h"
#include "store/bucket/archive.h"

#define ARCHIVES "parcels/"
#define ARCHIVE_INDEX "index"
#define PIECE_DIGITS 32

struct archives {
	struct blobs *blobs;
	struct buffer master_key;
	struct semaphore in_flight, sweeping;
	struct known_index *known; /* to the last sweep */
};

struct object_key {
	char text[sizeof(ARCHIVES) + ARCHIVE_NAME_SIZE + PIECE_DIGITS + 1];
};

/* archive.c */
bool archive_name_valid(const char *name);
int archive_fail(const char *name, enum archive_fault fault, struct error *err);
struct archive_file *archive_append(struct archive *archive);
struct mac archive_key(const struct archives *archives, const char *name);
struct object_key archive_object(const char *name, const char *object);
struct object_key archive_piece(const struct mac *key, const char *name, const char *file,
				const char *digest);
void archive_list_objects(const struct archives *archives, const struct archive *archive,
			  struct strings *keys); /* that it should have; sorted */
bool sorted_contain(const struct strings *sorted, const char *text);

/* Both block, and add to `out`. */
void archive_seal(const struct mac *key, const char *object, struct bytes plain,
		  struct buffer *out);
bool archive_unseal(const struct mac *key, const char *object, struct bytes sealed, size_t max,
		    struct buffer *out);

/* archive_index.c: 1 if every piece is there afterwards, 0 if not */
int archive_write_index(struct archives *archives, const struct archive *archive,
			struct error *err);

/* archive_sweep.c */
void archives_forget_indexes(struct archives *archives);
