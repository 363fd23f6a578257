#include "control/volumes/keeper.h"

#include <errno.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/ticker.h"
#include "wire/fields.h"
#include "wire/file_protocol.h"

#define ROUND_EVERY SECONDS(15)
#define MEASURE_TIMEOUT SECONDS(30)
#define ERASE_TIMEOUT HOURS(1)
#define ANSWER_MAX KIB(4)
#define CONNECTIONS_PER_ORG 64

struct volume_keeper {
	struct db *db;
	struct node *node;
	const char *node_id;
	struct ticker rounds;
	json_t *watched; /* the volumes' ids, as keys */
	struct volume_connection *connections;
};

struct volume_keeper *volume_keeper_new(struct db *db, struct node *node, const char *node_id)
{
	struct volume_keeper *keeper = xzalloc(sizeof(*keeper));
	*keeper = (struct volume_keeper){ db, node, node_id, .watched = json_object() };
	return keeper;
}

struct volume_access volume_access_of(const struct volume *volume, bool is_read_only)
{
	struct volume_access access = { .limit_bytes = MIB(volume->size_mib),
					.is_read_only = is_read_only };
	text_copy(access.id, volume->id);
	return access;
}

static int explain_failure(struct bytes fields, struct error *err)
{
	int errnum = (int)(field_get_u64(fields, FF_ERRNO) % 4096);
	if (errnum == EOPNOTSUPP)
		return error_set(
			err, ERR_PRECONDITION,
			"the server's file system has no extended attributes, which volumes "
			"need; give it a --volume-dir that has them");
	errno = errnum;
	return error_sys(err, "the volume's file server");
}

/* Reads the answer to one request. `size` gets that of an FR_RANGE, if one comes. */
static int await_end(struct stream *server, int64_t deadline, uint64_t *size, struct error *err)
{
	for (;;) {
		struct bytes in = stream_peek(server);
		for (struct field record; field_next(&in, &record);) {
			if (record.number == FR_END)
				return 0;
			if (record.number == FR_FAILED)
				return explain_failure(record.value, err);
			*size = field_get_u64(record.value, FF_SIZE);
		}
		if (stream_peek(server).len > ANSWER_MAX)
			return error_set(err, ERR_INTERNAL, "the volume's file server is broken");
		if (stream_require(server, deadline, err) < 0)
			return error_wrap(err, "the volume's file server did not finish");
	}
}

static int ask(struct volume_keeper *keeper, const struct volume_access *access,
	       enum file_verb verb, uint64_t *size, struct error *err)
{
	owned(stream) server = keeper->node->ops->open_volume(keeper->node, access, err);
	if (!server)
		return -1;
	scoped(buffer) fields = { 0 }, request = { 0 };
	field_put_u64(&fields, FF_VERB, verb);
	field_put(&request, FR_REQUEST, buffer_bytes(&fields));
	int64_t deadline = deadline_in(verb == FILE_ERASE ? ERASE_TIMEOUT : MEASURE_TIMEOUT);
	if (stream_write(server, buffer_bytes(&request), deadline, err) < 0)
		return -1;
	return await_end(server, deadline, size, err);
}

static int erase_folder(struct volume_keeper *keeper, const char *id, struct error *err)
{
	struct volume_access access = { 0 };
	text_copy(access.id, id);
	if (ask(keeper, &access, FILE_ERASE, &(uint64_t){ 0 }, err) < 0 && err->errnum != ENOENT)
		return -1;
	return keeper->node->ops->drop_volume(keeper->node, id, err);
}

void volume_keeper_drop_folder(struct volume_keeper *keeper, const char *id)
{
	struct error err;
	if (erase_folder(keeper, id, &err) < 0)
		log_warning("volume %s: %s", id, err.text);
}

int volume_keeper_make_folder(struct volume_keeper *keeper, struct volume *volume,
			      struct error *err)
{
	struct node_info info;
	node_describe(keeper->node, &info);
	volume->is_shared = info.has_volume_dir;
	text_copy(volume->node_id, volume->is_shared ? "" : keeper->node_id);
	struct volume_access access = volume_access_of(volume, false);
	access.creates = true;
	if (ask(keeper, &access, FILE_MEASURE, &(uint64_t){ 0 }, err) == 0)
		return 0;
	erase_folder(keeper, volume->id, &(struct error){ 0 });
	return -1;
}

int volume_keeper_measure(struct volume_keeper *keeper, struct volume *volume, struct error *err)
{
	struct volume_access access = volume_access_of(volume, false);
	uint64_t used = 0;
	if (ask(keeper, &access, FILE_MEASURE, &used, err) < 0)
		return -1;
	int64_t used_bytes = (int64_t)lesser(used, INT64_MAX);
	if (used_bytes == volume->used_bytes)
		return 0;
	volume->used_bytes = used_bytes;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, keeper->db, LAZY, volume->id, err) < 0 ||
	    volume_note_used(keeper->db, volume->id, used_bytes, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

void volume_keeper_watch(struct volume_keeper *keeper, const char *id)
{
	json_object_set_new(keeper->watched, id, json_true());
}

/* Whether it is in use is asked first, so that the last measurement comes after the last write. */
static int measure_watched(struct volume_keeper *keeper, const char *id, struct error *err)
{
	struct volume volume;
	if (volume_find(keeper->db, id, &volume, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	int64_t is_active;
	if (volume_is_active(keeper->db, &volume, keeper->node_id, &is_active, err) < 0)
		return -1;
	if (is_active)
		volume_keeper_watch(keeper, id);
	return volume_keeper_measure(keeper, &volume, err);
}

static void measure_all_watched(struct volume_keeper *keeper)
{
	json_auto_t *watched = keeper->watched;
	keeper->watched = json_object();
	const char *id;
	json_t *value;
	json_object_foreach(watched, id, value) {
		struct error err;
		if (measure_watched(keeper, id, &err) < 0 && err.kind == ERR_UNAVAILABLE)
			volume_keeper_watch(keeper, id);
	}
}

static int erase_volume(struct volume_keeper *keeper, const char *id, struct error *err)
{
	if (erase_folder(keeper, id, err) < 0)
		return -1;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, keeper->db, LAZY, id, err) < 0 ||
	    volume_remove(keeper->db, id, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static void erase_doomed(struct volume_keeper *keeper)
{
	struct node_info info;
	node_describe(keeper->node, &info);
	scoped(strings) ids = { 0 };
	struct error err;
	if (volume_list_doomed(keeper->db, keeper->node_id, info.has_volume_dir, &ids, &err) < 0)
		return;
	for (size_t i = 0; i < ids.count; i++)
		if (erase_volume(keeper, ids.items[i], &err) < 0)
			log_warning("erase the volume %s: %s", ids.items[i], err.text);
}

static void keep_forever(void *arg)
{
	struct volume_keeper *keeper = arg;
	for (;;) {
		erase_doomed(keeper);
		measure_all_watched(keeper);
		ticker_wait(&keeper->rounds, ROUND_EVERY);
	}
}

int volume_keeper_start(struct volume_keeper *keeper, struct error *err)
{
	return fiber_spawn(keep_forever, keeper, err);
}

void volume_keeper_hasten(struct volume_keeper *keeper)
{
	ticker_hasten(&keeper->rounds);
}

static size_t count_connections(const struct volume_keeper *keeper, const char *org_id)
{
	size_t count = 0;
	for (const struct volume_connection *each = keeper->connections; each; each = each->next)
		count += text_equal(each->org_id, org_id);
	return count;
}

int volume_connection_open(struct volume_connection *connection, struct volume_keeper *keeper,
			   const struct volume *volume, struct error *err)
{
	if (count_connections(keeper, volume->org_id) >= CONNECTIONS_PER_ORG)
		return error_set(err, ERR_RATE_LIMITED,
				 "the organisation has %d calls on volumes' files under way",
				 CONNECTIONS_PER_ORG);
	*connection = (struct volume_connection){ .keeper = keeper };
	text_copy(connection->id, volume->id);
	text_copy(connection->org_id, volume->org_id);
	DL_APPEND(keeper->connections, connection);
	struct volume_access access = volume_access_of(volume, false);
	connection->stream = keeper->node->ops->open_volume(keeper->node, &access, err);
	return connection->stream ? 0 : -1;
}

void volume_connection_clear(struct volume_connection *connection)
{
	struct volume_keeper *keeper = take(connection->keeper);
	if (!keeper)
		return;
	DL_DELETE(keeper->connections, connection);
	stream_free(take(connection->stream));
	volume_keeper_watch(keeper, connection->id);
}
