/* Builds, what they have cached, and the images that they have made. */
#pragma once

#include "store/tables/templates/templates.h"

#define BUILD_PREFIX "bld_"

enum build_state { BUILD_PENDING, BUILD_RUNNING, BUILD_SUCCEEDED, BUILD_FAILED, BUILD_CANCELLED };
extern const char *const build_state_names[];

struct build_record {
	char id[ID_SIZE], org_id[ID_SIZE], template[256];
	struct scope scope;
	struct owner owner; /* of its cache */
	enum build_state state;
	struct digest digest;
	char error[512];
	json_t *refused_hosts;              /* by its network policy, once the build is over */
	char *log;                          /* its end */
	int64_t log_offset, log_lines_lost; /* where that is in the whole */
	int64_t created_at, completed_at;
	char node_id[ID_SIZE];
};

void build_record_clear(struct build_record *build);
int build_put(struct db *db, const struct build_record *build, struct error *err);
int build_put_log(struct db *db, const struct build_record *build, const char *log,
		  struct error *err); /* unless the stored build has ended */
int build_find(struct db *db, const char *id, struct build_record *build, struct error *err);
int build_find_maker(struct db *db, const char *org_id, const char *digest,
		     struct build_record *build, struct error *err); /* the last */
int build_list(struct db *db, const char *org_id, const struct scope *scope, bool with_shared,
	       const struct page *page, struct records *found,
	       struct error *err); /* the newest first, without their logs */
int build_purge(struct db *db, int64_t completed_before, struct error *err);
int build_fail_unfinished(struct db *db, const char *node_id, const char *why, struct error *err);
int build_list_sandboxes(struct db *db, const char *node_id, struct strings *ids,
			 struct error *err); /* of any build */

/* An image, and maybe a snapshot on it. Both stay for as long as this does, and this stays at least
 * until its owner's builds that were under way at `used_at` have ended. */
struct cache_entry {
	struct digest key, image;
	struct owner owner;
	char snapshot_id[ID_SIZE];
	int64_t is_transient; /* it stays no longer than that */
	int64_t used_at;
};

int cache_put(struct db *db, const struct cache_entry *entry, struct error *err);
int cache_find(struct db *db, const char *key, struct cache_entry *entry,
	       struct error *err); /* unless it is transient */
int cache_release_all(struct db *db, const struct owner *owner, struct error *err);
/* It takes transactions of its own. */
int cache_trim(struct db *db, int64_t unused_since, int64_t most_bytes, struct error *err);

struct image_record {
	const char *digest;
	const char *base; /* the image that it was made of, or "" */
	int64_t size_bytes;
	int64_t own_bytes; /* those that the base lacks. The cache's limit counts these */
};

int image_put(struct db *db, const struct image_record *image, struct error *err);
int image_size(struct db *db, const char *digest, int64_t *size_bytes, struct error *err);
int image_remove(struct db *db, const char *digest, struct error *err);
int image_list_in_use(struct db *db, struct strings *digests, struct error *err);
int image_list_of_variants(struct db *db, struct strings *digests, struct error *err);
int image_count_users(struct db *db, const char *digest, int64_t *count, struct error *err);
/* Lists the image, its base, the base of that, and so on. */
int image_list_lineage(struct db *db, const char *digest, struct strings *digests,
		       struct error *err);
int image_list_unused(struct db *db, struct strings *digests, struct error *err);
