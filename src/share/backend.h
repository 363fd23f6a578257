/* What a volume and a local folder do differently. Each call fails with -1 and errno. */
#pragma once

#include "share/tree.h"

struct new_file {
	uint32_t mode, uid, gid;
	uint64_t device;
	const char *target; /* of a symbolic link */
};

/* What a request is about to do at a path. */
enum tree_change {
	CHANGE_OF_FILE,    /* writes it, changes its attributes, or links to it */
	CHANGE_OF_NAME,    /* makes, removes or renames it */
	CHANGE_OF_SUBTREE, /* likewise, and changes what the paths below it lead to */
};

struct tree_ops {
	int (*begin)(struct tree *, enum tree_access);
	void (*end)(struct tree *);
	/* For a guest that has connected: goes back to its position, or reports that everything
	 * may have changed. */
	void (*rewind)(struct tree *, uint64_t era, uint64_t position);
	/* Records a change of the guest's own: of the file `id`, or of a name in that folder. */
	void (*note_file)(struct tree *, uint64_t id, const char *path);
	void (*note_name)(struct tree *, uint64_t id, const char *name);

	/* Opens and describes what is at `path`, in a way that has no effect on it. */
	int (*look)(struct tree *, int folder, const char *path, struct tree_file *);
	int (*describe)(struct tree *, struct tree_file *);
	/* Returns a new open file description, for O_RDONLY or O_RDWR. */
	int (*reopen)(struct tree *, const struct tree_file *, int access);
	/* A regular file is left open for writing. */
	int (*make)(struct tree *, const struct tree_file *folder, const char *name,
		    const struct new_file *, struct tree_file *);
	int (*read_link)(struct tree *, const struct tree_file *, struct buffer *target);
	int (*set_owner_and_mode)(struct tree *, const struct tree_file *,
				  const struct share_attributes *wanted);
	int (*measure)(struct tree *, uint64_t *size, uint64_t *available);

	/* The rest may be NULL. */
	bool (*protects)(struct tree *, const char *path, enum tree_change);
	int (*check_link)(struct tree *, const struct tree_file *);
	/* Counts bytes against the share's limit, or gives them back. `written` is how many may
	 * reach the host's disk. */
	int (*charge)(struct tree *, int64_t growth, uint64_t written);
	/* Finds a file that a guest has open, and that is no longer at its path. */
	int (*recover)(struct tree *, uint64_t id, struct tree_file *);
	int (*mark_open)(struct tree *, uint64_t id);
	void (*mark_closed)(struct tree *, uint64_t id);
	/* These go around the removal of a file's last name, whether or not that succeeds. */
	int (*hold)(struct tree *, int folder, const char *name, uint64_t id);
	void (*release)(struct tree *, uint64_t id);
	/* Keeps other guests from claiming an open file until it is closed. EAGAIN if one has. */
	int (*claim)(struct tree *, uint64_t id);
};

/* What counts against a volume's limit. */
#define COST_OF_NAME 512
#define COST_OF_BLOCK 4096
#define COST_MAX \
	((int64_t)1 << 60) /* no file system holds more, and sums of such costs still fit */
int64_t cost_of_contents(uint32_t mode, uint64_t size);

/* A backend reports others' changes with these. */
void tree_report_file(struct tree *tree, uint64_t id);
void tree_report_name(struct tree *tree, uint64_t folder_id, const char *name);
void tree_report_contents(struct tree *tree, uint64_t folder_id, const char *name);

/* These supply the defaults for calls that a backend lacks. */
int tree_charge(struct tree *tree, int64_t growth, uint64_t written);
bool tree_protects(struct tree *tree, const struct tree_file *folder, const char *name,
		   enum tree_change change);
