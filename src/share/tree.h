/* The files of a share, as a server works on them. Every name is resolved beneath the root, and no
 * link is followed. A volume and a local folder each implement the rest (share/backend.h).
 *
 * All of it blocks, and fails with -1 and errno, which is what a guest is told. */
#pragma once

#include "base/fd.h"
#include "wire/share_protocol.h"

struct tree {
	const struct tree_ops *ops;
	int root;
	bool is_read_only;
	bool is_unwatched; /* see SF_UNWATCHED */
	uint64_t era, position;
	/* What others have changed, until the session has sent it. */
	struct buffer changes;
	bool has_everything_changed;
};

struct tree_file {
	int fd;
	struct share_attributes attributes;
	const char *path;  /* borrowed from the request under way; NULL if that is not known */
	bool is_protected; /* from changes; see share/folder/git_guard.h */
};
#define TREE_FILE_CLOSED { .fd = -1 }

void tree_file_clear(struct tree_file *file);

/* Every other call but a read and a sync goes between these two. They collect others' changes. */
enum tree_access { TREE_READS, TREE_WRITES };
int tree_begin(struct tree *tree, enum tree_access access);
void tree_end(struct tree *tree);

static inline void tree_writing_leaves_scope(struct tree **tree)
{
	tree_end(*tree);
}

/* Begins to write, up to the end of the scope. If that fails, it returns -1 from the function. */
#define WRITE_TO_TREE(which)                    \
	if (tree_begin(which, TREE_WRITES) < 0) \
		return -1;                      \
	__attribute__((cleanup(tree_writing_leaves_scope), unused)) struct tree *written_ = (which)

/* With an id of 0 it finds whatever is there. Otherwise any other file, or none, is ESTALE. */
int tree_find(struct tree *tree, const char *path, uint64_t id, struct tree_file *file);
/* The result has no path. */
int tree_look_up(struct tree *tree, const struct tree_file *folder, const char *name,
		 struct tree_file *file);
int tree_describe(struct tree *tree, struct tree_file *file); /* renews its attributes */
int tree_read_link(struct tree *tree, const struct tree_file *link, struct buffer *target);

/* `next` is the offset from which a later list goes on. The visitor returns false to stop. */
typedef bool tree_visitor(void *context, const char *name, const struct share_attributes *,
			  uint64_t next);
int tree_list(struct tree *tree, const struct tree_file *folder, uint64_t offset,
	      tree_visitor *visit, void *context);

/* The next two are for backends. */
int tree_open_beneath(int folder, const char *path, int flags);
struct stat;
struct share_attributes attributes_of_status(const struct stat *status);

bool tree_name_is_valid(const char *name);
