#include "control/egress/audit.h"

#include <uthash.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"
#include "store/tables/egress/audit_detail.h"
#include "store/tables/egress/secrets.h"

#define ID_PREFIX "aud_"
#define CROWDED_SETTING "audit is crowded"
/* In a cluster, a node rests this many times as long as its last write took. When the database is
 * busy, more events thus share a record. */
#define REST_PER_WRITE 9
#define REST_MAX SECONDS(10)
#define FOLLOWER_POLLS_EVERY SECONDS(1)
#define TRIMMED_EVERY SECONDS(5)
#define RECORDS_PER_SHARE 10000
#define RECORDS_IN_ALL 1000000
#define SUMMARIES_PER_SHARE 4000
/* No summary is removed early, so with this many in all, each sandbox gets fewer new ones. */
#define CROWDED_AT_SUMMARIES 1000000
#define SUMMARIES_PER_SHARE_IF_CROWDED 64

/* With this many different events of a sandbox's waiting, further ones go to the next level. */
static const size_t room_at[] = {
	[LEVEL_WHOLE] = 256,         [LEVEL_ENDPOINT] = 1024,
	[LEVEL_HOST] = 2048,         [LEVEL_RULE] = 8192, /* more than a policy can name */
	[LEVEL_DECISION] = SIZE_MAX,
};

struct entry {
	struct audit_record record;
	struct entry *prev, *next;
	UT_hash_handle hh;
	char key[];
};

/* What is waiting to be written for one sandbox. */
struct backlog {
	char sandbox_id[ID_SIZE];
	struct entry *by_key, *in_order;
	size_t allowed, denied; /* apart, so that a flood of one costs the other no detail */
	UT_hash_handle hh;
};

struct audit_log {
	struct db *db;
	struct peers *peers;
	int64_t peer_lag_ms;
	struct audit_limits limits;
	struct backlog *backlogs;
	struct entry *unwritten; /* those that a write has taken, until it has committed them */
	struct semaphore writing;
	bool failing;
	int64_t limits_read_at;
	uint64_t writes;
	struct waitq has_entries, written;
};

static struct backlog *backlog_of(struct audit_log *log, const char *sandbox_id)
{
	struct backlog *backlog;
	HASH_FIND_STR(log->backlogs, sandbox_id, backlog);
	if (!backlog) {
		backlog = xzalloc(sizeof(*backlog));
		text_copy(backlog->sandbox_id, sandbox_id);
		HASH_ADD_STR(log->backlogs, sandbox_id, backlog);
		waitq_wake(&log->has_entries);
	}
	return backlog;
}

static void fill_record(struct audit_record *record, const struct audit_subject *who,
			const struct egress_event *event)
{
	bool uses_secret = text_equal(event->kind, "secret") && event->allowed;
	*record = (struct audit_record){
		.who = *who,
		.share = uses_secret ? AUDIT_SECRETS : AUDIT_TRAFFIC,
		.port = event->port,
		.events = (int64_t)event->count,
		.created_at = wall_ms(),
	};
	text_copy(record->kind, event->kind);
	text_copy(record->decision, event->allowed ? "allow" : "deny");
	text_copy(record->host, event->host);
	text_copy(record->method, event->method);
	text_copy(record->path, event->path);
	text_copy(record->rule, event->rule);
	text_copy(record->reason, event->reason);
	text_copy(record->secret_id, event->secret_id);
	text_copy(record->secret_name, event->secret_name);
	if (text_equal(event->kind, "lost")) /* the gateway kept only their number */
		record->dropped = (1 << DETAIL_COUNT) - 1;
}

void audit_log_add(struct audit_log *log, const struct audit_subject *who,
		   const struct egress_event *event)
{
	struct backlog *backlog = backlog_of(log, who->sandbox_id);
	size_t *waiting = event->allowed ? &backlog->allowed : &backlog->denied;
	struct audit_record record;
	fill_record(&record, who, event);

	scoped(buffer) key = { 0 };
	struct entry *entry;
	for (enum audit_level level = LEVEL_WHOLE; level <= LEVEL_DECISION; level++) {
		audit_reduce(&record, level);
		audit_key(&record, &key);
		HASH_FIND(hh, backlog->by_key, key.at, key.len, entry);
		if (entry) {
			audit_merge(&entry->record, &record);
			return;
		}
		if (*waiting < room_at[level])
			break;
	}
	entry = xzalloc(sizeof(*entry) + key.len);
	entry->record = record;
	memcpy(entry->key, key.at, key.len);
	HASH_ADD_KEYPTR(hh, backlog->by_key, entry->key, key.len, entry);
	DL_APPEND(backlog->in_order, entry);
	++*waiting;
}

static void take_backlogs(struct audit_log *log)
{
	struct backlog *backlog = log->backlogs;
	HASH_CLEAR(hh, log->backlogs);
	while (backlog) {
		auto_free struct backlog *taken = backlog;
		backlog = taken->hh.next;
		HASH_CLEAR(hh, taken->by_key);
		DL_CONCAT(log->unwritten, taken->in_order);
	}
}

/* Ids are given inside the transaction and by its timestamp, so that a follower never passes one
 * that is yet to come. */
struct numbering {
	int64_t timestamp;
	struct id last;
};

/* Writes some entries of one sandbox, and moves `next` past them. */
static int write_batch(struct audit_log *log, struct numbering *ids, struct entry **next,
		       struct error *err)
{
	const struct audit_record *records[AUDIT_BATCH_MAX];
	const char *sandbox_id = (*next)->record.who.sandbox_id;
	size_t count = 0;
	for (; *next && count < COUNT(records); *next = (*next)->next) {
		struct audit_record *record = &(*next)->record;
		if (!text_equal(record->who.sandbox_id, sandbox_id))
			break;
		ids->last = id_after(ID_PREFIX, ids->last.text, ids->timestamp);
		text_copy(record->id, ids->last.text);
		records[count++] = record;
	}
	return audit_append(log->db, records, count, &log->limits, err);
}

/* Writes as many as fit into one short transaction. */
static int write_some(struct audit_log *log, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct entry *next = log->unwritten;
	struct lock_name first = audit_lock_name(next->record.who.sandbox_id);
	if (transaction_begin(&transaction, log->db, BULK, first.text, err) < 0)
		return -1;
	struct numbering ids;
	if (db_take_timestamp(log->db, &ids.timestamp, err) < 0)
		return -1;
	if (audit_newest_id(log->db, &ids.last, err) < 0) /* the clock may have been set back */
		return -1;
	do {
		if (write_batch(log, &ids, &next, err) < 0)
			return -1;
	} while (next && !transaction_is_long(&transaction));
	if (transaction_commit(&transaction, err) < 0)
		return -1;
	while (log->unwritten != next) {
		auto_free struct entry *written = log->unwritten;
		DL_DELETE(log->unwritten, written);
	}
	return 0;
}

static int write_backlogs(struct audit_log *log, struct error *err)
{
	HOLD_SEMAPHORE(&log->writing);
	if (!log->unwritten)
		take_backlogs(log);
	if (!log->unwritten)
		return 0;
	while (log->unwritten)
		if (write_some(log, err) < 0)
			return -1;
	peers_notify(log->peers, NOTICE_AUDIT_WRITTEN, "");
	return 0;
}

/* Counting the summaries reads every share, so writers only read the outcome. */
static int read_limits(struct audit_log *log, struct error *err)
{
	log->limits_read_at = now_ms();
	json_auto_t *setting = setting_get(log->db, CROWDED_SETTING, err);
	if (!setting)
		return -1;
	bool is_crowded = json_get_bool(setting, "is_crowded");
	log->limits.summaries = is_crowded ? SUMMARIES_PER_SHARE_IF_CROWDED : SUMMARIES_PER_SHARE;
	return 0;
}

static int note_crowding(struct audit_log *log, bool is_crowded, struct error *err)
{
	json_auto_t *setting = json_pack("{sb}", "is_crowded", is_crowded);
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, log->db, BULK, CROWDED_SETTING, err) < 0)
		return -1;
	if (setting_put(log->db, CROWDED_SETTING, setting, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static int trim(struct audit_log *log, struct error *err)
{
	int64_t summaries;
	if (audit_count_summaries(log->db, &summaries, err) < 0 || read_limits(log, err) < 0)
		return -1;
	bool is_crowded = summaries >= CROWDED_AT_SUMMARIES;
	bool was_crowded = log->limits.summaries == SUMMARIES_PER_SHARE_IF_CROWDED;
	if (is_crowded != was_crowded && note_crowding(log, is_crowded, err) < 0)
		return -1;
	return audit_trim(log->db, &log->limits, err);
}

static void trim_forever(void *arg)
{
	struct audit_log *log = arg;
	for (uint64_t writes_seen = 0; fiber_sleep(TRIMMED_EVERY);) {
		if (log->writes == writes_seen)
			continue;
		writes_seen = log->writes;
		struct error err;
		if (trim(log, &err) < 0 && err.kind != ERR_UNAVAILABLE)
			log_warning("trim the audit log: %s", err.text);
	}
}

int audit_log_keep_bounded(struct audit_log *log, struct error *err)
{
	return fiber_spawn(trim_forever, log, err);
}

void audit_log_flush(struct audit_log *log)
{
	struct error err;
	bool failed = write_backlogs(log, &err) < 0;
	if (failed && !log->failing)
		log_error("write the audit log: %s; until that works, no secret is used", err.text);
	log->failing = failed;
	if (failed)
		waitq_wake(&log->has_entries);
	audit_log_wake_readers(log);
}

void audit_log_wake_readers(struct audit_log *log)
{
	log->writes++;
	waitq_wake(&log->written);
}

bool audit_log_is_failing(const struct audit_log *log)
{
	return log->failing;
}

static void write_forever(void *arg)
{
	struct audit_log *log = arg;
	for (int64_t rest_until = 0;;) {
		if (!log->backlogs && !log->unwritten)
			waitq_wait(&log->has_entries, NEVER);
		fiber_sleep(greater(AUDIT_WRITTEN_EVERY, rest_until - now_ms()));
		int64_t began = now_ms();
		audit_log_flush(log);
		if (log->failing)
			continue;
		if (log->peer_lag_ms)
			rest_until =
				deadline_in(lesser(REST_PER_WRITE * (now_ms() - began), REST_MAX));
		if (now_ms() - log->limits_read_at >= TRIMMED_EVERY)
			read_limits(log, &(struct error){ 0 });
	}
}

struct audit_log *audit_log_open(struct db *db, struct peers *peers, int64_t peer_lag_ms,
				 struct error *err)
{
	auto_free struct audit_log *log = xzalloc(sizeof(*log));
	log->db = db;
	log->peers = peers;
	log->peer_lag_ms = peer_lag_ms;
	log->limits =
		(struct audit_limits){ RECORDS_PER_SHARE, RECORDS_IN_ALL, SUMMARIES_PER_SHARE };
	if (fiber_spawn(write_forever, log, err) < 0)
		return NULL;
	return take(log);
}

void audit_catch_up(struct audit_log *log)
{
	if (fiber_sleep(EVENT_DELAY_MS + log->peer_lag_ms))
		audit_log_flush(log);
}

static bool await_write(struct audit_log *log, uint64_t writes_seen, int64_t deadline)
{
	if (now_ms() >= deadline)
		return false;
	/* A peer's notice may be lost, and the horizon passes a record without one. */
	if (log->peer_lag_ms)
		deadline = lesser(deadline, deadline_in(FOLLOWER_POLLS_EVERY));
	if (log->writes == writes_seen)
		waitq_wait(&log->written, deadline);
	return !fiber_interrupted();
}

/* Finds an id below which no record is yet to come. */
static int find_settled(struct db *db, struct id *settled, struct error *err)
{
	int64_t horizon;
	if (db_find_horizon(db, &horizon, err) < 0)
		return -1;
	if (horizon != NEVER) {
		*settled = id_floor(ID_PREFIX, horizon);
		return 0;
	}
	struct id newest;
	if (audit_newest_id(db, &newest, err) < 0)
		return -1;
	text_print(settled->text, "%s+", newest.text); /* just above it */
	return 0;
}

int audit_query(struct audit_log *log, const struct caller *caller,
		const struct audit_filter *filter, const struct page *page, int64_t deadline,
		struct records *records, struct error *err)
{
	/* After its first search, a follower reads only what has been written since. */
	struct id searched = { "" }, settled;
	struct audit_filter rest = *filter;
	rest.newer_than = searched.text;
	/* A reader that goes on from its last record must not be shown one too early. */
	rest.older_than = filter->newest_first ? NULL : settled.text;
	for (;;) {
		uint64_t writes = log->writes;
		records_clear(records);
		if (find_settled(log->db, &settled, err) < 0 ||
		    audit_list(log->db, caller->org_id, &caller->scope, &rest, page, records, err) <
			    0)
			return -1;
		if (records->count || !await_write(log, writes, deadline))
			return 0;
		text_copy(searched.text, settled.text);
	}
}
