#include "store/tables/egress/audit_shares.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "store/tables/egress/audit_detail.h"

#define OF_SHARE "sandbox_id = $1 AND share = $2"
#define IS_WHOLE "share < 2" /* see enum audit_share */
#define PURGED_AT_ONCE 128

struct share {
	char sandbox_id[ID_SIZE];
	int64_t number, records, updated_at;
};

static const struct column share_columns[] = {
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(share, sandbox_id) },
	{ "share", COLUMN_INT, MEMBER(share, number) },
	{ "records", COLUMN_INT, MEMBER(share, records) },
	{ "updated_at", COLUMN_INT, MEMBER(share, updated_at) },
};
static const struct table shares = TABLE("audit_shares", "share", share, .further_key_columns = 1);

/* A share that has no row is empty. */
static int share_find(struct db *db, const char *sandbox_id, int64_t number, struct share *share,
		      struct error *err)
{
	*share = (struct share){ .number = number };
	text_copy(share->sandbox_id, sandbox_id);
	if (table_find(db, &shares, "WHERE " OF_SHARE, PARAMS(TEXT(sandbox_id), INT(number)), share,
		       err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	return 0;
}

static int share_put(struct db *db, const struct share *share, struct error *err)
{
	if (share->records > 0)
		return table_put(db, &shares, share, err);
	return db_execute(db, "DELETE FROM audit_shares WHERE " OF_SHARE,
			  PARAMS(TEXT(share->sandbox_id), INT(share->number)), err);
}

static int remove_oldest(struct db *db, struct share *share, int64_t count, struct error *err)
{
	if (db_execute(db,
		       "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE " OF_SHARE
		       " ORDER BY id LIMIT $3)",
		       PARAMS(TEXT(share->sandbox_id), INT(share->number), INT(count)), err) < 0)
		return -1;
	share->records -= count;
	return share_put(db, share, err);
}

/* The summaries that a batch of records changes, and their shares. Most of a flood goes to a few,
 * so each is read and written once. */
struct summary_batch {
	struct db *db;
	struct audit_record summaries[AUDIT_BATCH_MAX];
	size_t count;
	struct share shares[AUDIT_SHARE_COUNT]; /* one that has not been read has no sandbox */
};

static enum audit_share summary_share_of(const struct audit_record *record)
{
	if (!audit_is_allowed(record))
		return AUDIT_DENIED_SUMMARIES;
	return record->share == AUDIT_SECRETS ? AUDIT_SECRET_SUMMARIES : AUDIT_ALLOWED_SUMMARIES;
}

/* Loads the summary with this key into the batch. ERR_NOT_FOUND if there is none yet. */
static struct audit_record *find_summary(struct summary_batch *batch, const struct digest *key,
					 struct error *err)
{
	for (size_t i = 0; i < batch->count; i++)
		if (text_equal(batch->summaries[i].summary_key.hex, key->hex))
			return &batch->summaries[i];
	if (table_find(batch->db, &audit_table, "WHERE summary_key = $1", PARAMS(TEXT(key->hex)),
		       &batch->summaries[batch->count], err) < 0)
		return NULL;
	return &batch->summaries[batch->count++];
}

/* Summaries that exist keep their place, so later events lose detail and earlier ones do not. */
static int summarise(struct summary_batch *batch, struct audit_record *record,
		     const struct audit_limits *limits, struct error *err)
{
	const int64_t room[] = {
		[LEVEL_ENDPOINT] = limits->summaries,
		[LEVEL_HOST] = limits->summaries * 3 / 2,
		[LEVEL_RULE] = limits->summaries * 2,
		[LEVEL_DECISION] = INT64_MAX,
	};
	record->share = summary_share_of(record);
	struct share *share = &batch->shares[record->share];
	if (!share->sandbox_id[0] &&
	    share_find(batch->db, record->who.sandbox_id, record->share, share, err) < 0)
		return -1;

	scoped(buffer) key = { 0 };
	for (enum audit_level level = LEVEL_ENDPOINT; level <= LEVEL_DECISION; level++) {
		audit_reduce(record, level);
		audit_key(record, &key);
		record->summary_key = digest_of(buffer_bytes(&key));
		struct audit_record *summary = find_summary(batch, &record->summary_key, err);
		if (summary) {
			audit_merge(summary, record);
			summary->dropped |= 1 << DETAIL_TIMES;
			return 0;
		}
		if (err->kind != ERR_NOT_FOUND)
			return -1;
		if (share->records < room[level])
			break;
	}
	batch->summaries[batch->count++] = *record;
	share->records++;
	return 0;
}

static int write_summaries(struct summary_batch *batch, int64_t updated_at, struct error *err)
{
	const void *summaries[AUDIT_BATCH_MAX];
	for (size_t i = 0; i < batch->count; i++)
		summaries[i] = &batch->summaries[i];
	if (table_put_all(batch->db, &audit_table, summaries, batch->count, err) < 0)
		return -1;
	FOREACH(share, batch->shares) {
		share->updated_at = greater(share->updated_at, updated_at);
		if (share->records && share_put(batch->db, share, err) < 0)
			return -1;
	}
	return 0;
}

static int summarise_oldest(struct db *db, struct share *share, int64_t count,
			    const struct audit_limits *limits, struct error *err)
{
	scoped(records) oldest = { 0 };
	if (table_list(db, &audit_table, "WHERE " OF_SHARE " ORDER BY id LIMIT $3",
		       PARAMS(TEXT(share->sandbox_id), INT(share->number), INT(count)), &oldest,
		       err) < 0)
		return -1;
	if (remove_oldest(db, share, count, err) < 0)
		return -1;
	auto_free struct summary_batch *batch = xzalloc(sizeof(*batch));
	batch->db = db;
	struct audit_record *records = oldest.items;
	for (size_t i = 0; i < oldest.count; i++)
		if (summarise(batch, &records[i], limits, err) < 0)
			return -1;
	return write_summaries(batch, share->updated_at, err);
}

static int grow_share(struct db *db, const char *sandbox_id, enum audit_share number, int64_t added,
		      const struct audit_limits *limits, struct error *err)
{
	struct share share;
	if (share_find(db, sandbox_id, number, &share, err) < 0)
		return -1;
	share.records += added;
	share.updated_at = wall_ms();
	int64_t excess = share.records - limits->per_share;
	if (excess <= 0)
		return share_put(db, &share, err);
	return summarise_oldest(db, &share, lesser(excess, AUDIT_BATCH_MAX), limits, err);
}

struct lock_name audit_lock_name(const char *sandbox_id)
{
	return lock_name("audit records", sandbox_id);
}

int audit_append(struct db *db, const struct audit_record *const *records, size_t count,
		 const struct audit_limits *limits, struct error *err)
{
	int64_t added[AUDIT_SHARE_COUNT] = { 0 };
	if (db_lock(db, audit_lock_name(records[0]->who.sandbox_id).text, LOCK_EXCLUSIVE, err) < 0)
		return -1;
	if (table_put_all(db, &audit_table, (const void *const *)records, count, err) < 0)
		return -1;
	for (size_t i = 0; i < count; i++)
		added[records[i]->share]++;
	for (enum audit_share number = AUDIT_TRAFFIC; number <= AUDIT_SECRETS; number++)
		if (added[number] && grow_share(db, records[0]->who.sandbox_id, number,
						added[number], limits, err) < 0)
			return -1;
	return 0;
}

int audit_count_summaries(struct db *db, int64_t *count, struct error *err)
{
	return db_number(db, "SELECT sum(records) FROM audit_shares WHERE NOT " IS_WHOLE, NULL,
			 count, err);
}

/* Lowers `excess` by the records that it has summarised. */
static int trim_share(struct db *db, const struct share *listed, const struct audit_limits *limits,
		      int64_t *excess, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, BULK, audit_lock_name(listed->sandbox_id).text,
			      err) < 0)
		return -1;
	struct share share;
	if (share_find(db, listed->sandbox_id, listed->number, &share, err) < 0)
		return -1;
	int64_t wanted = lesser(*excess, lesser(share.records, share.records / 10 + 1));
	while (wanted) {
		int64_t count = lesser(wanted, AUDIT_BATCH_MAX);
		if (summarise_oldest(db, &share, count, limits, err) < 0)
			return -1;
		*excess -= count;
		wanted = transaction_is_long(&transaction) ? 0 : wanted - count;
	}
	return transaction_commit(&transaction, err);
}

int audit_trim(struct db *db, const struct audit_limits *limits, struct error *err)
{
	int64_t total;
	if (db_number(db, "SELECT sum(records) FROM audit_shares WHERE " IS_WHOLE, NULL, &total,
		      err) < 0)
		return -1;
	for (int64_t excess = total - limits->in_all; excess > 0;) {
		struct share largest = { 0 };
		if (table_find(db, &shares,
			       "WHERE " IS_WHOLE " ORDER BY records DESC, updated_at LIMIT 1", NULL,
			       &largest, err) < 0)
			return -1;
		if (trim_share(db, &largest, limits, &excess, err) < 0)
			return -1;
	}
	return 0;
}

/* Removes a sandbox's records, and stops if it has written again meanwhile. */
static int purge_records(struct transaction *transaction, const char *sandbox_id, int64_t before,
			 struct error *err)
{
	struct db *db = transaction->open;
	for (;;) {
		struct share newest = { 0 };
		if (table_find(db, &shares,
			       "WHERE sandbox_id = $1 ORDER BY updated_at DESC LIMIT 1",
			       PARAMS(TEXT(sandbox_id)), &newest, err) < 0)
			return err->kind == ERR_NOT_FOUND ? 0 : -1;
		if (newest.updated_at >= before)
			return 0;
		if (remove_oldest(db, &newest, PURGED_AT_ONCE, err) < 0)
			return -1;
		if (transaction_share(transaction, err) < 0)
			return -1;
	}
}

static int purge_sandbox(struct db *db, const char *sandbox_id, int64_t before, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, BULK, audit_lock_name(sandbox_id).text, err) < 0)
		return -1;
	if (purge_records(&transaction, sandbox_id, before, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int audit_purge(struct db *db, int64_t last_written_before, struct error *err)
{
	scoped(strings) quiet = { 0 };
	if (db_texts(db,
		     "SELECT sandbox_id FROM audit_shares GROUP BY sandbox_id "
		     "HAVING max(updated_at) < $1 LIMIT 10000",
		     PARAMS(INT(last_written_before)), &quiet, err) < 0)
		return -1;
	for (size_t i = 0; i < quiet.count; i++)
		if (purge_sandbox(db, quiet.items[i], last_written_before, err) < 0)
			return -1;
	return 0;
}
