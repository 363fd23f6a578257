/* migrate: makes one machine's installation the first node of a cluster. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fiber.h"
#include "base/file.h"
#include "cluster/joining.h"
#include "control/egress/authority.h"
#include "node/remote/remote_store.h"
#include "server/cluster_setup.h"
#include "server/commands.h"
#include "server/data_dir.h"
#include "server/key_files.h"
#include "server/node_identity.h"
#include "store/sql/sqlite.h"
#include "store/tables/builds.h"
#include "store/tables/copy.h"
#include "store/tables/migrations.h"
#include "store/tables/placement.h"
#include "store/tables/secrets.h"

#define PLAN_SETTING "node to be"

struct migration {
	struct cluster_setup cluster;
	struct master_key key;
	struct db *old;
	struct remote_store *remote_store;
	struct digest name;
	struct id node_id;
	size_t images, snapshots;
};

/* The id and the authority are made in the old database, so that a second try comes to the same. */
static int name_the_node(struct migration *job, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	json_auto_t *plan = joining_cluster_name(job->old, &job->key, &job->name, err) < 0
				    ? NULL
				    : setting_get(job->old, PLAN_SETTING, err);
	if (!plan)
		return -1;
	if (!json_object_size(plan))
		json_object_set_new(plan, "id", json_string(id_new("node_").text));
	text_copy(job->node_id.text, json_get_text(plan, "id"));
	if (transaction_begin(&transaction, job->old, DURABLE, err) < 0 ||
	    setting_put(job->old, PLAN_SETTING, plan, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

/* Sandboxes at rest are put there by the node, once it runs. */
static int upload(struct migration *job, struct error *err)
{
	struct remote_store *remote_store = job->remote_store = remote_store_open(
		job->cluster.blobs, bytes_of(job->key.bytes, sizeof(job->key.bytes)));
	scoped(strings) images = { 0 };
	scoped(holdings) held = { 0 };
	if (image_list_in_use(job->old, &images, err) < 0 ||
	    remote_store_list_holdings(&held, err) < 0)
		return -1;
	for (; job->images < images.count; job->images++)
		if (remote_store_put_image(remote_store, images.items[job->images], err) < 0)
			return error_wrap(err, "image %.12s", images.items[job->images]);
	for (; job->snapshots < held.snapshots.count; job->snapshots++)
		if (remote_store_put_snapshot(remote_store, held.snapshots.items[job->snapshots],
					      err) < 0)
			return error_wrap(err, "%s", held.snapshots.items[job->snapshots]);
	return 0;
}

static int copy_records(struct migration *job, struct error *err)
{
	struct db *db = job->cluster.db;
	scoped(transaction) transaction = { 0 };
	scoped(member)
		node = { .role = ROLE_NODE, .version = AIRLOCK_VERSION, .report = json_object() };
	text_copy(node.id, job->node_id.text);
	gethostname(node.name, sizeof(node.name) - 1);
	text_copy(node.address, "127.0.0.1:7443");
	if (transaction_begin(&transaction, db, DURABLE, err) < 0 ||
	    db_copy(job->old, db, err) < 0 || sandboxes_give_all_to(db, node.id, err) < 0 ||
	    member_enter(db, &node, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

/* Returns 1 if an earlier try has copied the records, and 0 if the database is unused. */
static int examine_target(struct migration *job, struct error *err)
{
	json_auto_t *plan = db_migrate(job->cluster.db, err) < 0
				    ? NULL
				    : setting_get(job->cluster.db, PLAN_SETTING, err);
	json_auto_t *authority = plan ? setting_get(job->cluster.db, PEERS_SETTING, err) : NULL;
	if (!authority)
		return -1;
	if (text_equal(json_get_text(plan, "id"), job->node_id.text))
		return 1;
	if (json_object_size(authority))
		return error_set(err, ERR_CONFLICT,
				 "that database is in use; migrate into an empty one, before any "
				 "server has started on it");
	return 0;
}

static int migrate(struct migration *job, struct error *err)
{
	if (node_identity_exists())
		return error_set(err, ERR_CONFLICT, "this data folder is a node's already");
	if (!file_exists(AT_FDCWD, SQLITE_FILE))
		return error_set(err, ERR_NOT_FOUND, "this data folder holds no installation");
	job->old = sqlite_open(SQLITE_FILE, err);
	if (!job->old || db_migrate(job->old, err) < 0 ||
	    !authority_open(job->old, &job->key, err) || name_the_node(job, err) < 0)
		return -1;
	int is_copied = examine_target(job, err);
	if (is_copied < 0 || upload(job, err) < 0 || (!is_copied && copy_records(job, err) < 0))
		return -1;
	return node_identity_save(&job->name, &job->node_id, err);
}

static int run(void *arg)
{
	struct migration *job = arg;
	struct error err;
	if (migrate(job, &err) < 0)
		return fail(&err, 1);
	printf("Copied the records, %zu images and %zu snapshots. This machine is now %s.\n"
	       "Start an API server with its master key, and then this one with --role node.\n",
	       job->images, job->snapshots, job->node_id.text);
	return 0;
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
		.tables = { own, ENGINE_FLAGS(flags) },
		.from_environment = true,
	};
	flags_parse(&usage, argv);

	static struct migration job;
	struct data_dir dir;
	struct error err;
	if (geteuid() != 0)
		error_set(&err, ERR_FORBIDDEN, "migrate needs root, to open the data folder");
	else if (!file_exists(AT_FDCWD, path_of("%s/private/state", data_dir).text))
		error_set(&err, ERR_NOT_FOUND, "%s holds no installation", data_dir);
	else if (cluster_setup_engines(&flags, &job.cluster, &err) == 0 &&
		 data_dir_open(&dir, data_dir, &err) == 0 &&
		 read_master_key(master_key, &dir, &job.key, &err) == 0 &&
		 data_dir_enter(&dir, &err) == 0)
		return fiber_run(run, &job);
	return fail(&err, 1);
}
