#include "control/egress/audit.h"

#include <uthash.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"
#include "store/tables/egress/audit_detail.h"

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
	int64_t next_trim;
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

/* Writes some entries of one sandbox, and moves `next` past them. Ids are given here, inside the
 * transaction, so that a follower never passes one that is yet to come. */
static int write_batch(struct audit_log *log, struct entry **next, struct error *err)
{
	const struct audit_record *records[AUDIT_BATCH_MAX];
	const char *sandbox_id = (*next)->record.who.sandbox_id;
	size_t count = 0;
	for (; *next && count < COUNT(records); *next = (*next)->next) {
		struct audit_record *record = &(*next)->record;
		if (!text_equal(record->who.sandbox_id, sandbox_id))
			break;
		text_copy(record->id, id_new("aud_").text);
		records[count++] = record;
	}
	return audit_append(log->db, records, count, &log->limits, err);
}

/* Writes as many as fit into one short transaction. */
static int write_some(struct audit_log *log, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct id newest;
	if (transaction_begin(&transaction, log->db, LAZY, err) < 0 ||
	    audit_newest_id(log->db, &newest, err) < 0)
		return -1;
	id_catch_up(newest.text); /* another node's clock may be ahead */
	struct entry *next = log->unwritten;
	do {
		if (write_batch(log, &next, err) < 0)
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

static int trim(struct audit_log *log, struct error *err)
{
	int64_t summaries;
	log->next_trim = deadline_in(TRIMMED_EVERY);
	if (audit_count_summaries(log->db, &summaries, err) < 0)
		return -1;
	log->limits.summaries = summaries < CROWDED_AT_SUMMARIES ? SUMMARIES_PER_SHARE
								 : SUMMARIES_PER_SHARE_IF_CROWDED;
	return audit_trim(log->db, &log->limits, err);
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
	for (;;) {
		if (!log->backlogs && !log->unwritten)
			waitq_wait(&log->has_entries, NEVER);
		fiber_sleep(AUDIT_WRITTEN_EVERY);
		audit_log_flush(log);
		struct error err;
		if (!log->failing && now_ms() >= log->next_trim && trim(log, &err) < 0)
			log_warning("trim the audit log: %s", err.text);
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
	return log->writes != writes_seen || waitq_wait(&log->written, deadline);
}

int audit_query(struct audit_log *log, const struct caller *caller,
		const struct audit_filter *filter, const struct page *page, int64_t deadline,
		struct records *records, struct error *err)
{
	/* After its first search, a follower reads only what has been written since. */
	struct id searched = { "" };
	struct audit_filter rest = *filter;
	rest.newer_than = searched.text;
	for (;;) {
		uint64_t writes = log->writes;
		struct id newest;
		records_clear(records);
		if (audit_newest_id(log->db, &newest, err) < 0 ||
		    audit_list(log->db, caller->org_id, &caller->scope, &rest, page, records, err) <
			    0)
			return -1;
		if (records->count || !await_write(log, writes, deadline))
			return 0;
		text_copy(searched.text, newest.text);
	}
}
