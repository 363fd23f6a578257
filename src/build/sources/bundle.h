/* An indexed tree of files that a build copies from: its context, a saved image, a download, or a
 * part of another stage. The contents are in one unnamed temporary file, so a crash leaves nothing
 * behind, and no name in a bundle is ever used as a path on this host. */
#pragma once

#include "archive/tar.h"
#include "base/encoding.h"

#define BUNDLE_GIB_MAX 16
#define BUNDLE_ITEMS_MAX 500000

struct bundle_item {
	char *name, *link;  /* the name is normalised */
	enum tar_type type; /* a hard link has become a file with its target's offset */
	uint64_t mode, uid, gid, size, major, minor;
	uint64_t offset; /* of the contents, in the bundle's file */
	struct timespec modified;
	struct buffer attributes;
	struct digest digest; /* of the contents */
	size_t position;      /* among the archive's entries */
	bool has_hard_links;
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

/* Make a bundle, fill it through its sink, and then index it as an archive or as one file. */
struct bundle *bundle_new(struct node *node, struct error *err);
/* Takes `fd`, a file that is to outlast the bundle. If it holds an archive already, only index it.
 */
struct bundle *bundle_in_file(struct node *node, int fd);
struct bundle *bundle_share(struct bundle *bundle); /* each owner frees it */
void bundle_free(struct bundle *bundle);
DEFINE_OWNED(bundle, bundle_free);
struct byte_sink bundle_sink(struct bundle *bundle);
int bundle_index_archive(struct bundle *bundle, struct error *err);
int bundle_index_file(struct bundle *bundle, const char *name, uint64_t mode, struct error *err);

/* These fill and index it. */
int bundle_fill_with_archive(struct bundle *bundle, struct byte_source maybe_compressed,
			     struct error *err);
struct bundle *bundle_of_archive(struct node *node, struct byte_source maybe_compressed,
				 struct error *err);

const struct bundle_item *bundle_find(const struct bundle *bundle, const char *name);
/* The first item whose name does not sort before `name`, or bundle_end. */
const struct bundle_item *bundle_lower_bound(const struct bundle *bundle, const char *name);
const struct bundle_item *bundle_end(const struct bundle *bundle);
bool bundle_has_items_below(const struct bundle *bundle, const char *folder);

/* Drops an item, if there is one of that name, from the index. Later items move. */
void bundle_remove(struct bundle *bundle, const char *name);

bool bundle_holds_plain_tar(const struct bundle *bundle, const struct bundle_item *item);

/* Resolves a path as if the bundle were the root, following its symbolic links. With a NULL bundle
 * it only normalises the path. Returns false if the links loop or the name is too long. */
bool bundle_resolve(const struct bundle *bundle, const char *path, char name[static TAR_NAME_MAX]);

struct item_reader {
	const struct bundle *bundle;
	uint64_t offset, left;
	struct buffer block;
};
struct item_reader item_reader_of(const struct bundle *bundle, const struct bundle_item *item);
struct byte_source item_source(struct item_reader *reader);
void item_reader_clear(struct item_reader *reader);
