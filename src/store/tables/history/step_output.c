#include "store/tables/history/step_output.h"

#include "base/alloc.h"
#include "store/sql/sealing.h"

#define ROW_OVERHEAD 256 /* so that many tiny parts fill the budget too */
#define PARTS_PER_READ 8
#define PURPOSE "step_output.pieces"
#define IN_RANGE "WHERE sandbox_id = $1 AND step = $2 AND first_byte >= $3 AND end_byte <= $4"

static int change_size(struct db *db, const char *sandbox_id, int64_t by, int64_t *size,
		       struct error *err)
{
	return db_number(db,
			 "UPDATE histories SET output_size = output_size + $2 WHERE id = $1 "
			 "RETURNING output_size",
			 PARAMS(TEXT(sandbox_id), INT(by)), size, err);
}

static int add_up(void *sum, const struct value *columns, struct error *err)
{
	*(int64_t *)sum += columns[0].number;
	return 0;
}

/* `size` gets what the sandbox has afterwards. */
static int drop_parts(struct db *db, const char *sandbox_id, int64_t step, int64_t start,
		      int64_t end, int64_t *size, struct error *err)
{
	int64_t freed = 0;
	if (db_query(db, "DELETE FROM step_output " IN_RANGE " RETURNING size",
		     PARAMS(TEXT(sandbox_id), INT(step), INT(start), INT(end)), add_up, &freed,
		     err) < 0)
		return -1;
	return change_size(db, sandbox_id, -freed, size, err);
}

int step_output_drop_range(struct db *db, const struct step *step, int64_t start, int64_t end,
			   struct error *err)
{
	return drop_parts(db, step->sandbox_id, step->number, start, end, &(int64_t){ 0 }, err);
}

int step_output_drop(struct db *db, const char *sandbox_id, int64_t step, struct error *err)
{
	return drop_parts(db, sandbox_id, step, 0, INT64_MAX, &(int64_t){ 0 }, err);
}

int step_output_find_oldest(struct db *db, const char *sandbox_id, int64_t *step, struct error *err)
{
	return db_number(db, "SELECT min(step) FROM step_output WHERE sandbox_id = $1",
			 PARAMS(TEXT(sandbox_id)), step, err);
}

static int make_room(struct db *db, const char *sandbox_id, int64_t size, struct error *err)
{
	while (size > (int64_t)OUTPUT_PER_SANDBOX) {
		int64_t oldest;
		if (step_output_find_oldest(db, sandbox_id, &oldest, err) < 0)
			return -1;
		if (!oldest)
			return 0;
		if (drop_parts(db, sandbox_id, oldest, 0, INT64_MAX, &size, err) < 0)
			return -1;
	}
	return 0;
}

int step_output_add(struct db *db, const struct step *step, const struct output_part *part,
		    struct error *err)
{
	auto_free char *sealed = sealing_seal_bytes(db, PURPOSE, buffer_bytes(&part->pieces), err);
	if (!sealed)
		return -1;
	int64_t added = (int64_t)strlen(sealed) + ROW_OVERHEAD;
	if (db_execute(db,
		       "INSERT INTO step_output SELECT $1, $2, coalesce(max(part), 0) + 1, $3, $4, "
		       "$5, $6 FROM step_output WHERE sandbox_id = $1 AND step = $2",
		       PARAMS(TEXT(step->sandbox_id), INT(step->number), INT(part->start),
			      INT(part->end), INT(added), TEXT(sealed)),
		       err) < 0)
		return -1;
	int64_t size;
	if (change_size(db, step->sandbox_id, added, &size, err) < 0)
		return -1;
	return make_room(db, step->sandbox_id, size, err);
}

struct batch {
	struct strings sealed;
	int64_t last_part;
};

static int read_part(void *context, const struct value *columns, struct error *err)
{
	struct batch *batch = context;
	batch->last_part = columns[0].number;
	strings_add(&batch->sealed, "%s", columns[1].text);
	return 0;
}

static int pass_on(struct db *db, const struct strings *sealed, const struct byte_sink *sink,
		   struct error *err)
{
	for (size_t i = 0; i < sealed->count; i++) {
		scoped(buffer) pieces = { 0 };
		if (sealing_unseal_bytes(db, PURPOSE, sealed->items[i], &pieces, err) < 0)
			return -1;
		if (sink->put(sink->context, buffer_bytes(&pieces), err) < 0)
			return -1;
	}
	return 0;
}

int step_output_read(struct db *db, const struct step *step, const struct byte_sink *sink,
		     struct error *err)
{
	for (int64_t after = 0;;) {
		struct batch batch = { 0 };
		int result = db_query(db,
				      "SELECT part, pieces FROM step_output WHERE sandbox_id = $1 "
				      "AND step = $2 AND part > $3 ORDER BY part LIMIT $4",
				      PARAMS(TEXT(step->sandbox_id), INT(step->number), INT(after),
					     INT(PARTS_PER_READ)),
				      read_part, &batch, err);
		scoped(strings) sealed = batch.sealed;
		if (result < 0 || pass_on(db, &sealed, sink, err) < 0)
			return -1;
		if (sealed.count < PARTS_PER_READ)
			return 0;
		after = batch.last_part;
	}
}
