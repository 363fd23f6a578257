/* A tree of files that a build draws on: its context, a saved image, a download, a part of another
 * stage. The contents are in one nameless file, so that nothing is left of it after a crash, and no
 * name in it is ever a path on this host. */
#pragma once

#include "archive/tar.h"
#include "base/encoding.h"

#define BUNDLE_GIB_MAX 16
#define BUNDLE_ITEMS_MAX 500000

struct bundle_item {
	char *name, *link;  /* the name is tidy */
	enum tar_type type; /* a hard link has become a file with the same offset */
	uint64_t mode, uid, gid, size, major, minor, offset;
	struct timespec modified;
	struct buffer attributes;
	struct digest digest; /* of its contents */
	size_t place;         /* in the archive */
	bool has_hard_links;  /* by a hard link */
};

struct node;

struct bundle {
	struct node *node;
	int fd;
	uint64_t size;
	struct buffer unwritten;
	struct bundle_item *items; /* in order of name */
	size_t count;
	size_t index_bytes; /* of names and attributes */
	unsigned extra_references;
};

/* Open it, fill it through its sink, and seal it in one of the two ways. */
struct bundle *bundle_new(struct node *node, struct error *err);
struct bundle *bundle_share(struct bundle *bundle); /* each owner frees it */
void bundle_free(struct bundle *bundle);
DEFINE_OWNED(bundle, bundle_free);
struct byte_sink bundle_sink(struct bundle *bundle);
int bundle_index_archive(struct bundle *bundle, struct error *err);
int bundle_index_file(struct bundle *bundle, const char *name, uint64_t mode, struct error *err);

struct bundle *bundle_of_archive(struct node *node, struct byte_source maybe_compressed,
				 struct error *err);

const struct bundle_item *bundle_find(const struct bundle *bundle, const char *name);
const struct bundle_item *bundle_lower_bound(const struct bundle *bundle,
					     const char *name); /* or the end */

bool bundle_holds_plain_tar(const struct bundle *bundle, const struct bundle_item *item);

/* Follows links, none of which leads out; with no bundle it only tidies. False if they go round, or
 * the name is too long. */
bool bundle_resolve(const struct bundle *bundle, const char *path, char name[static TAR_NAME_MAX]);

struct item_reader {
	const struct bundle *bundle;
	uint64_t offset, left;
	struct buffer block;
};
struct item_reader item_reader_of(const struct bundle *bundle, const struct bundle_item *item);
struct byte_source item_source(struct item_reader *reader);
void item_reader_clear(struct item_reader *reader);
