#include "cluster/checkpoint_upload.h"

#include "store/tables/history/checkpoints.h"

int checkpoint_upload_find(struct db *db, const char *sandbox_id, struct checkpoint_upload *next,
			   struct error *err)
{
	scoped(records) listed = { 0 };
	if (checkpoint_list(db, sandbox_id, &listed, err) < 0)
		return -1;
	*next = (struct checkpoint_upload){ 0 };
	const struct checkpoint *checkpoints = listed.items;
	for (size_t i = 0; i < listed.count && !next->id.text[0]; i++) {
		if (checkpoints[i].state != SNAPSHOT_READY)
			continue;
		struct id *place = checkpoints[i].is_local ? &next->id : &next->parent;
		text_copy(place->text, checkpoints[i].id);
	}
	return 0;
}

int checkpoint_upload_run(struct db *db, struct remote_store *remote, const char *sandbox_id,
			  const struct checkpoint_upload *upload, struct error *err)
{
	if (remote_store_put_snapshot(remote, upload->id.text, upload->parent.text, err) < 0)
		return -1;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, sandbox_id, err) < 0)
		return -1;
	if (checkpoint_mark_stored(db, upload->id.text, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}
