#include "server/migrate.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fiber.h"
#include "base/file.h"
#include "cluster/joining.h"
#include "command/print.h"
#include "control/egress/authority.h"
#include "node/remote/remote_store.h"
#include "server/cluster_setup.h"
#include "server/data_dir.h"
#include "server/key_files.h"
#include "server/node_identity.h"
#include "server/storage.h"
#include "store/sql/sqlite.h"
#include "store/tables/cluster/placement.h"
#include "store/tables/copy.h"
#include "store/tables/egress/secrets.h"
#include "store/tables/migrations.h"
#include "store/tables/templates/builds.h"

#define FUTURE_NODE_SETTING "node to be"

struct migration {
	struct cluster_setup cluster;
	struct master_key key;
	struct db *old;
	struct remote_store *remote_store;
	struct digest cluster_name;
	struct id node_id;
	size_t images, snapshots;
};

/* The node's id and the cluster's authority are kept in the old database, so that a second try
 * after a failure uses the same ones. */
static int choose_identity(struct migration *migration, struct error *err)
{
	struct db *old = migration->old;
	if (joining_cluster_name(old, &migration->key, &migration->cluster_name, err) < 0)
		return -1;
	json_auto_t *future_node = setting_get(old, FUTURE_NODE_SETTING, err);
	if (!future_node)
		return -1;
	if (!json_object_size(future_node))
		json_object_set_new(future_node, "id", json_string(id_new("node_").text));
	text_copy(migration->node_id.text, json_get_text(future_node, "id"));

	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, old, DURABLE, SCHEMA_LOCK, err) < 0 ||
	    setting_put(old, FUTURE_NODE_SETTING, future_node, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static int upload_image(struct migration *migration, const char *digest, struct error *err)
{
	scoped(strings) lineage = { 0 };
	if (image_list_lineage(migration->old, digest, &lineage, err) < 0)
		return -1;
	return remote_store_put_image(migration->remote_store, &lineage, err);
}

/* Puts images and snapshots in the bucket. The node uploads sandboxes at rest once it runs. */
static int upload(struct migration *migration, struct error *err)
{
	struct bytes key = bytes_of(migration->key.bytes, sizeof(migration->key.bytes));
	migration->remote_store = remote_store_open(migration->cluster.blobs, key);
	scoped(strings) images = { 0 };
	scoped(holdings) held = { 0 };
	if (image_list_in_use(migration->old, &images, err) < 0 || holdings_list(&held, err) < 0)
		return -1;
	for (size_t i = 0; i < images.count; i++)
		if (upload_image(migration, images.items[i], err) < 0)
			return error_wrap(err, "image %.12s", images.items[i]);
	for (size_t i = 0; i < held.snapshots.count; i++)
		if (remote_store_put_snapshot(migration->remote_store, held.snapshots.items[i], "",
					      err) < 0)
			return error_wrap(err, "%s", held.snapshots.items[i]);
	migration->images = images.count;
	migration->snapshots = held.snapshots.count;
	return 0;
}

static int copy_records(struct migration *migration, struct error *err)
{
	struct db *db = migration->cluster.db;
	scoped(transaction) transaction = { 0 };
	scoped(member)
		node = { .role = ROLE_NODE, .version = AIRLOCK_VERSION, .report = json_object() };
	text_copy(node.id, migration->node_id.text);
	gethostname(node.name, sizeof(node.name) - 1);
	text_copy(node.address, "127.0.0.1:7443");
	if (transaction_begin(&transaction, db, DURABLE, SCHEMA_LOCK, err) < 0 ||
	    db_copy(migration->old, db, err) < 0 || node_adopt_all(db, node.id, err) < 0 ||
	    member_enter(db, &node, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

enum target_state {
	TARGET_FAILED = -1,
	TARGET_EMPTY,
	TARGET_FILLED, /* by an earlier try of this migration */
};

static enum target_state examine_target(struct migration *migration, struct error *err)
{
	struct db *db = migration->cluster.db;
	if (db_migrate(db, err) < 0)
		return TARGET_FAILED;
	json_auto_t *future_node = setting_get(db, FUTURE_NODE_SETTING, err);
	if (!future_node)
		return TARGET_FAILED;
	json_auto_t *authority = setting_get(db, PEERS_SETTING, err);
	if (!authority)
		return TARGET_FAILED;

	if (text_equal(json_get_text(future_node, "id"), migration->node_id.text))
		return TARGET_FILLED;
	if (!json_object_size(authority))
		return TARGET_EMPTY;
	error_set(err, ERR_CONFLICT,
		  "that database is in use; migrate into an empty one, before any "
		  "server has started on it");
	return TARGET_FAILED;
}

static int migrate(struct migration *migration, struct error *err)
{
	if (node_identity_exists())
		return error_set(err, ERR_CONFLICT, "this data folder is a node's already");
	if (!file_exists(AT_FDCWD, SQLITE_FILE))
		return error_set(err, ERR_NOT_FOUND, "this data folder holds no installation");
	migration->old = sqlite_open(SQLITE_FILE, err);
	if (!migration->old || db_migrate(migration->old, err) < 0 ||
	    !authority_open(migration->old, &migration->key, err) ||
	    choose_identity(migration, err) < 0)
		return -1;

	enum target_state target = examine_target(migration, err);
	if (target == TARGET_FAILED || upload(migration, err) < 0)
		return -1;
	if (target == TARGET_EMPTY && copy_records(migration, err) < 0)
		return -1;
	return node_identity_save(&migration->cluster_name, &migration->node_id, err);
}

static int run(void *arg)
{
	struct migration *migration = arg;
	struct error err;
	if (migrate(migration, &err) < 0)
		return fail(&err, 1);
	printf("Copied the records, %zu images and %zu snapshots. This machine is now %s.\n"
	       "Start an API server with its master key, and then this one with --role node.\n",
	       migration->images, migration->snapshots, migration->node_id.text);
	return 0;
}

/* Opens what needs root, and then becomes the daemon's user. */
static int prepare(struct migration *migration, const struct cluster_flags *flags,
		   const char *data_dir, const char *master_key, struct error *err)
{
	if (geteuid() != 0)
		return error_set(err, ERR_FORBIDDEN, "migrate needs root, to open the data folder");
	if (!file_exists(AT_FDCWD, path_of("%s/private/state", data_dir).text))
		return error_set(err, ERR_NOT_FOUND, "%s holds no installation", data_dir);
	struct data_dir dir;
	if (cluster_setup_open_storage(flags, &migration->cluster, err) < 0 ||
	    data_dir_open(&dir, data_dir, err) < 0 ||
	    read_master_key(master_key, &dir, &migration->key, err) < 0)
		return -1;
	scoped(loopfs) fs = LOOPFS_CLOSED;
	if (storage_open_existing(&dir, &fs, err) < 0)
		return -1;
	return data_dir_enter(&dir, err);
}

int migrate_main(char **argv)
{
	const char *data_dir = DEFAULT_DATA_DIR, *master_key = NULL;
	struct cluster_flags flags = { 0 };
	const struct flag own[] = {
		{ "data-dir", 0, "DIR", "The installation (default: " DEFAULT_DATA_DIR ")",
		  .text = &data_dir },
		{ "master-key", 0, "FILE", "If it is not in there", .text = &master_key },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "migrate [FLAG...]",
		.about = "Carries this machine's installation into an empty database and a bucket, "
			 "and makes it\n"
			 "their first node. Run it as root, with the server stopped; sandboxes may "
			 "run on.",
		.tables = { own, STORAGE_FLAGS(flags) },
		.from_environment = true,
	};
	flags_parse(&usage, argv);

	static struct migration migration;
	struct error err;
	if (prepare(&migration, &flags, data_dir, master_key, &err) < 0)
		return fail(&err, 1);
	return fiber_run(run, &migration);
}
