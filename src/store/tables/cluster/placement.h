/* Queries about which node holds which sandbox. On one machine the node's id is "". */
#pragma once

#include "store/sql/db.h"

enum node_selection {
	ON_NODE_ALL,
	ON_NODE_ACTIVE,     /* those that should be running, or have an unfinished operation */
	ON_NODE_QUEUED,     /* those that have an unfinished operation */
	ON_NODE_UNARCHIVED, /* at rest, and not in the bucket */
};
int sandboxes_of_node(struct db *db, const char *node_id, enum node_selection selection,
		      struct strings *ids, struct error *err);

/* Whether the sandbox's row names that node and is as of `updated_at`, and the node is not lost. */
int sandbox_is_held(struct db *db, const char *id, const char *live_node_id, int64_t updated_at,
		    int64_t *is_held, struct error *err);
json_t *sandbox_counts_by_node(struct db *db, struct error *err);
json_t *sandbox_counts_by_state(struct db *db, const char *node_id,
				struct error *err); /* NULL: all */

/* Lists the sandboxes without a live node that are yet to be marked as failed, or have an operation
 * waiting. `with_archived` adds all that could move to another node. */
int orphans_list(struct db *db, bool with_archived, struct strings *ids, struct error *err);

/* Fails what a lost node was doing that belongs to no sandbox: builds, and operations behind the
 * one that removed theirs. */
int orphans_fail_work(struct db *db, struct error *err);

/* Finds the sandbox whose session that token opens; else the one that was last given a token for a
 * session of that id, which forks share. */
int session_locate(struct db *db, const char *id, const char *token_digest,
		   struct strings *sandbox_id, struct error *err);

/* Every image, or every image, snapshot and archive, that a record names. Sorted. */
int images_list_known(struct db *db, struct strings *digests, struct error *err);
int archives_list_known(struct db *db, struct strings *names, struct error *err);

/* Lists the archives that the next ones of a node's sandboxes will build on. Sorted. */
int last_archives_of_node(struct db *db, const char *node_id, struct strings *names,
			  struct error *err);

/* Gives one node everything that one machine had, when that becomes a cluster. */
int node_adopt_all(struct db *db, const char *node_id, struct error *err);
