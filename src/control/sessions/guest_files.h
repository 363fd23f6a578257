/* A sandbox's files, as one of its users may use them. Paths are bytes; a relative one starts at
 * that user's home. After a failure a link is of no more use. */
#pragma once

#include "control/sessions/file_link.h"

struct file_info {
	struct path path, target; /* the second is a link's */
	uint32_t mode, uid, gid, links;
	int64_t size;
	uint64_t modified_ns, inode;
	uint64_t accessed_ns; /* only in a volume */
	uint64_t changed_ns;
	bool size_unknown;

	/* Only on a detailed link, where `target` is resolved unless the link leads nowhere. */
	char owner[64], group[64];
	uint32_t target_mode;
	/* Each user.NAME=VALUE ends with a NUL; an empty one is the last. */
	char attributes[FILE_ATTRIBUTES_MAX];
};

int file_info_read(struct bytes fields, struct file_info *info, struct error *err);

enum file_option {
	FOLLOW_LINK = 1,
	APPEND = 2,
	MAKE_PARENTS = 4,
	RECURSIVE = 8,
	KEEP_OWNERS = 16,
	EXCLUSIVE = 32, /* only in a volume */
	CONFINED = 64,
};

#define KEEP_MODE (-1)

int guest_stat(struct file_link *link, const char *path, unsigned options, struct file_info *info,
	       struct error *err);
/* Follows a link. ERR_INVALID if the path is not a folder. */
int guest_stat_folder(struct file_link *link, const char *path, struct file_info *info,
		      struct error *err);
int guest_list(struct file_link *link, const char *path, int64_t depth,
	       void (*visit)(void *context, const struct file_info *), void *context,
	       struct error *err);

/* A part of one folder, in the order of the names' bytes. */
struct folder_page {
	const char *contains; /* in any ASCII case; NULL for every name */
	int64_t limit;
	struct path after; /* a name, or empty; becomes that of the page's last entry */
	bool has_more;
};

int guest_list_page(struct file_link *link, const char *path, struct folder_page *page,
		    void (*visit)(void *context, const struct file_info *), void *context,
		    struct error *err);

int guest_mkdir(struct file_link *link, const char *path, unsigned options, struct error *err);
int guest_remove(struct file_link *link, const char *path, unsigned options, struct error *err);
int guest_rename(struct file_link *link, const char *path, const char *new_path, struct error *err);

/* The first opens it, so that the second reads the very file that was described. */
int guest_open(struct file_link *link, const char *path, struct file_info *info, struct error *err);
int guest_read(struct file_link *link, uint64_t offset, uint64_t most, const struct byte_sink *sink,
	       struct error *err);

/* All of it or nothing, and on the guest's disk when it returns. */
int guest_write(struct file_link *link, const char *path, unsigned options, int mode,
		const struct byte_source *data, struct file_info *info, struct error *err);

/* Likewise, with its parents made, and with attributes as above. */
int guest_write_marked(struct file_link *link, const char *path, const struct strings *attributes,
		       const struct byte_source *data, struct file_info *info, struct error *err);

/* As tar. After the first, file_link_receive_data has the archive. */
int guest_pack(struct file_link *link, const char *path, unsigned options, struct error *err);
int guest_unpack(struct file_link *link, const char *folder, unsigned options,
		 const struct byte_source *archive, struct error *err);

/* Like guest_pack, for all that the guest has changed in its image (LAYER_OF_CHANGES). It must be
 * the link's first request. Agents of 0.1.0 refuse it. */
int guest_pack_upper(struct file_link *link, struct error *err);

/* As guest_unpack, for an archive that is put into file_link_data_sink between these two. */
int guest_begin_unpack(struct file_link *link, const char *folder, unsigned options,
		       struct error *err);
int guest_end_unpack(struct file_link *link, struct error *err);

#define KEEP_OWNER (-1)
struct file_access {
	int64_t mode, uid, gid;
};

/* Only a volume has these two. */
int guest_mkdir_with_mode(struct file_link *link, const char *path, unsigned options, int mode,
			  struct error *err);
int guest_set_access(struct file_link *link, const char *path, const struct file_access *access,
		     struct file_info *info, struct error *err);

struct guest_mount {
	enum mount_kind kind;
	const char *source;
	uint64_t size;
	bool is_read_only;
};

/* The first makes the mount point if need be, and sets `existing_length` to the length of the part
 * of `path` that was there. Given that, the second removes what was made. */
int guest_mount(struct file_link *link, const char *path, const struct guest_mount *mount,
		size_t *existing_length, struct error *err);
int guest_unmount(struct file_link *link, const char *path, size_t existing_length,
		  struct error *err);
