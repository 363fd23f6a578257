/* Archives that clients send ahead of their builds. Each is a file on one node. A record that has
 * expired is neither found nor counted. */
#pragma once

#include "store/tables/templates/templates.h"

struct build_upload {
	char id[ID_SIZE], org_id[ID_SIZE], node_id[ID_SIZE];
	char key_id[ID_SIZE]; /* that was last given the token */
	struct owner owner;
	char name[129]; /* the client's */
	struct digest token_digest;
	int64_t disk_bytes, memory_bytes; /* of its file, and of that file's index */
	int64_t expires_at;
};

int build_upload_put(struct db *db, const struct build_upload *upload, struct error *err);
int build_upload_find(struct db *db, const char *node_id, const struct owner *owner,
		      const char *name, struct build_upload *upload, struct error *err);
int build_upload_find_by_token(struct db *db, const char *node_id,
			       const struct digest *token_digest, struct build_upload *upload,
			       struct error *err);
int build_upload_list_ids(struct db *db, const char *node_id, struct strings *ids,
			  struct error *err);

/* Of one node, and but for the first of one organisation. */
struct upload_totals {
	int64_t count_of_all, count;
	int64_t disk_bytes, memory_bytes;
};

int build_upload_totals(struct db *db, const char *node_id, const char *org_id,
			struct upload_totals *totals, struct error *err);
int build_upload_purge(struct db *db, int64_t expired_before, struct error *err);
