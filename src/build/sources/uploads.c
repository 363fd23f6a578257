#include "build/sources/uploads.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/file.h"
#include "base/log.h"
#include "control/accounts/quotas.h"
#include "store/sql/sealing.h"
#include "store/tables/templates/build_uploads.h"

#define FOLDER "uploads"
#define PARTIAL ".part" /* ends the name of a file that is still coming */
#define KEPT_UNUSED MINUTES(30)
#define SWEPT_EVERY MINUTES(1)
#define TURN_TIMEOUT MINUTES(5)
#define UPLOADS_MAX 4096
#define UPLOADS_PER_ORG 256
#define RECEIVING_PER_ORG 4
#define MEMORY_PER_ORG ((int64_t)MIB(256))
#define DISK_PER_ORG ((int64_t)MIB(2048 * BUNDLE_GIB_MAX))

/* An upload that is coming in. It is on the stack of the fiber that receives it. */
struct transfer {
	const struct build_upload *upload;
	struct transfer *prev, *next;
};

/* A file that has been indexed, which takes as long as reading it. */
struct indexed {
	struct id upload_id;
	struct bundle *files;
	/* Set while a build has taken the files and no client has asked for them since. */
	char taken_by_org[ID_SIZE];
	struct indexed *prev, *next;
};

struct uploads {
	struct db *db;
	struct node *node;
	const char *node_id;
	struct transfer *transfers;
	struct waitq transfer_ended;
	struct indexed *indexed;
	struct semaphore sweep_lock; /* keeps a sweep apart from the storing of a file */
};

struct uploads *uploads_new(struct db *db, struct node *node, const char *node_id)
{
	struct uploads *uploads = xzalloc(sizeof(*uploads));
	*uploads = (struct uploads){ db, node, node_id };
	return uploads;
}

static struct path path_of_upload(const char *id, const char *suffix)
{
	return path_of(FOLDER "/%s%s", id, suffix);
}

static struct indexed *find_indexed(const struct uploads *uploads, const char *id)
{
	struct indexed *each = uploads->indexed;
	while (each && !text_equal(each->upload_id.text, id))
		each = each->next;
	return each;
}

static void forget_index(struct uploads *uploads, struct indexed *indexed)
{
	if (!indexed)
		return;
	DL_DELETE(uploads->indexed, indexed);
	bundle_free(indexed->files);
	free(indexed);
}

static void keep_index(struct uploads *uploads, const char *id, struct bundle *files)
{
	forget_index(uploads, find_indexed(uploads, id));
	struct indexed *indexed = xzalloc(sizeof(*indexed));
	text_copy(indexed->upload_id.text, id);
	indexed->files = bundle_share(files);
	DL_APPEND(uploads->indexed, indexed);
}

/* It comes from the master key, so that it can be given out again without being stored. */
static struct digest token_of(const struct uploads *uploads, const char *id)
{
	struct digest subject = digest_of(bytes_of_text(path_of("upload %s", id).text));
	return sealing_blind(uploads->db, &subject);
}

/* A build keeps the files that it has taken open, so their upload can make way for a new one. */
static int expire_oldest_taken(struct uploads *uploads, const char *org_id, struct error *err)
{
	struct indexed *oldest = uploads->indexed;
	while (oldest && !text_equal(oldest->taken_by_org, org_id))
		oldest = oldest->next;
	if (!oldest)
		return 0;
	struct digest token =
		digest_of(bytes_of_text(token_of(uploads, oldest->upload_id.text).hex));
	forget_index(uploads, oldest);

	struct build_upload upload = { 0 };
	if (build_upload_find_by_token(uploads->db, uploads->node_id, &token, &upload, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	upload.expires_at = 0;
	return build_upload_put(uploads->db, &upload, err);
}

static int check_room(struct uploads *uploads, const char *org_id, struct error *err)
{
	struct upload_totals totals;
	if (build_upload_totals(uploads->db, uploads->node_id, org_id, &totals, err) < 0)
		return -1;
	if (totals.count_of_all < UPLOADS_MAX && totals.count < UPLOADS_PER_ORG)
		return 0;
	return error_set(err, ERR_RATE_LIMITED,
			 "too many uploads: the " MAXIMUM_CONCURRENT
			 " ones is %d, and each waits 30 minutes for its build",
			 UPLOADS_PER_ORG);
}

static int make_room(struct uploads *uploads, const char *org_id, struct error *err)
{
	if (check_room(uploads, org_id, err) == 0)
		return 0;
	if (err->kind != ERR_RATE_LIMITED || expire_oldest_taken(uploads, org_id, err) < 0)
		return -1;
	return check_room(uploads, org_id, err);
}

static int draft_upload(struct uploads *uploads, const struct caller *caller, const char *name,
			struct build_upload *upload, struct error *err)
{
	if (make_room(uploads, caller->org_id, err) < 0)
		return -1;
	*upload = (struct build_upload){ .owner = owner_of(caller->org_id, &caller->scope) };
	text_copy(upload->id, id_new("upl_").text);
	text_copy(upload->org_id, caller->org_id);
	text_copy(upload->node_id, uploads->node_id);
	text_copy(upload->name, name);
	upload->token_digest = digest_of(bytes_of_text(token_of(uploads, upload->id).hex));
	return 0;
}

static int find_by_name(struct uploads *uploads, const struct caller *caller, const char *name,
			struct build_upload *upload, struct error *err)
{
	struct owner owner = owner_of(caller->org_id, &caller->scope);
	return build_upload_find(uploads->db, uploads->node_id, &owner, name, upload, err);
}

static int commit_renewed(struct uploads *uploads, struct transaction *transaction,
			  struct build_upload *upload, struct error *err)
{
	upload->expires_at = wall_ms() + KEPT_UNUSED;
	if (build_upload_put(uploads->db, upload, err) < 0)
		return -1;
	return transaction_commit(transaction, err);
}

int uploads_offer(struct uploads *uploads, const struct caller *caller, const char *name,
		  struct upload_offer *offer, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, uploads->db, DURABLE,
			      lock_name("uploads", caller->org_id).text, err) < 0)
		return -1;
	struct build_upload upload = { 0 };
	int found = find_by_name(uploads, caller, name, &upload, err);
	if (found < 0 && err->kind == ERR_NOT_FOUND)
		found = draft_upload(uploads, caller, name, &upload, err);
	if (found < 0)
		return -1;
	text_copy(upload.key_id, caller->key_id);
	if (commit_renewed(uploads, &transaction, &upload, err) < 0)
		return -1;

	struct indexed *indexed = find_indexed(uploads, upload.id);
	if (indexed)
		indexed->taken_by_org[0] = 0;
	offer->token = token_of(uploads, upload.id);
	offer->node_id = uploads->node_id;
	offer->is_present = file_exists(AT_FDCWD, path_of_upload(upload.id, "").text);
	return 0;
}

static int find_by_token(struct uploads *uploads, struct bytes token, struct build_upload *upload,
			 struct error *err)
{
	struct digest digest = digest_of(token);
	if (build_upload_find_by_token(uploads->db, uploads->node_id, &digest, upload, err) == 0)
		return 0;
	if (err->kind == ERR_NOT_FOUND)
		return error_set(err, ERR_FORBIDDEN, "this upload URL is wrong or has expired");
	return -1;
}

/* Two builds may send the same files at once. */
static bool must_wait(const struct uploads *uploads, const struct build_upload *upload)
{
	size_t of_organisation = 0;
	for (const struct transfer *each = uploads->transfers; each; each = each->next) {
		if (text_equal(each->upload->id, upload->id))
			return true;
		of_organisation += text_equal(each->upload->org_id, upload->org_id);
	}
	return of_organisation >= RECEIVING_PER_ORG;
}

static int refuse_for_room(struct error *err)
{
	return error_set(err, ERR_RATE_LIMITED,
			 "the organisation's other uploads are too many or too large");
}

static int check_may_send(struct uploads *uploads, const struct build_upload *upload,
			  struct error *err)
{
	struct upload_totals totals;
	if (check_key_not_revoked(uploads->db, upload->key_id, err) < 0 ||
	    build_upload_totals(uploads->db, uploads->node_id, upload->org_id, &totals, err) < 0)
		return -1;
	if (totals.memory_bytes > MEMORY_PER_ORG || totals.disk_bytes > DISK_PER_ORG)
		return refuse_for_room(err);
	return 0;
}

static int open_partial(const char *id, struct error *err)
{
	if (folder_ensure(AT_FDCWD, FOLDER, 0700, err) < 0)
		return -1;
	int fd = open(path_of_upload(id, PARTIAL).text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC,
		      0600);
	if (fd < 0)
		return error_sys(err, "make a file for the upload");
	return fd;
}

static int sync_partial(void *id, struct error *err)
{
	return file_sync(AT_FDCWD, path_of_upload(id, PARTIAL).text, err);
}

static int put_in_place(void *id, struct error *err)
{
	if (rename(path_of_upload(id, PARTIAL).text, path_of_upload(id, "").text) < 0)
		return error_sys(err, "store the upload");
	return file_sync(AT_FDCWD, FOLDER, err);
}

static int remove_file(void *path, struct error *err)
{
	return tree_remove(AT_FDCWD, path, err);
}

/* The record may have expired during the transfer, or have been given to another key. */
static int record_arrival(struct uploads *uploads, const struct build_upload *upload,
			  const struct bundle *files, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, uploads->db, DURABLE,
			      lock_name("uploads", upload->org_id).text, err) < 0)
		return -1;
	struct build_upload latest = *upload;
	if (build_upload_find_by_token(uploads->db, uploads->node_id, &upload->token_digest,
				       &latest, err) < 0 &&
	    err->kind != ERR_NOT_FOUND)
		return -1;
	latest.disk_bytes = (int64_t)files->size;
	latest.memory_bytes = (int64_t)(files->index_bytes + files->count * sizeof(*files->items));
	return commit_renewed(uploads, &transaction, &latest, err);
}

/* The record comes first, so that no crash leaves a file that is not counted. */
static int store(struct uploads *uploads, struct build_upload *upload, struct bundle *files,
		 struct error *err)
{
	HOLD_SEMAPHORE(&uploads->sweep_lock);
	if (record_arrival(uploads, upload, files, err) < 0 ||
	    fiber_offload(put_in_place, upload->id, err) < 0)
		return -1;
	keep_index(uploads, upload->id, files);
	return 0;
}

static int receive(struct uploads *uploads, struct build_upload *upload, struct byte_source archive,
		   struct error *err)
{
	if (check_may_send(uploads, upload, err) < 0)
		return -1;
	int fd = open_partial(upload->id, err);
	if (fd < 0)
		return -1;
	owned(bundle) files = bundle_in_file(uploads->node, fd);
	if (bundle_fill_with_archive(files, archive, err) < 0)
		return error_wrap(err, "the files");
	if (fiber_offload(sync_partial, upload->id, err) < 0)
		return -1;
	return store(uploads, upload, files, err);
}

int uploads_receive(struct uploads *uploads, struct bytes token, struct byte_source archive,
		    struct id *key_id, struct error *err)
{
	struct build_upload upload = { 0 };
	if (find_by_token(uploads, token, &upload, err) < 0)
		return -1;
	text_copy(key_id->text, upload.key_id);
	int64_t deadline = deadline_in(TURN_TIMEOUT);
	while (must_wait(uploads, &upload))
		if (!waitq_wait(&uploads->transfer_ended, deadline))
			return refuse_for_room(err);

	struct transfer transfer = { &upload };
	DL_APPEND(uploads->transfers, &transfer);
	int result = receive(uploads, &upload, archive, err);
	if (result < 0) {
		struct path partial = path_of_upload(upload.id, PARTIAL);
		fiber_offload(remove_file, partial.text, &(struct error){ 0 });
	}
	DL_DELETE(uploads->transfers, &transfer);
	waitq_wake(&uploads->transfer_ended);
	return result;
}

/* For a file that an earlier server has received. */
static int index_file(struct uploads *uploads, const char *id, struct error *err)
{
	int fd = open(path_of_upload(id, "").text, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return error_set(err, ERR_NOT_FOUND, "the upload has not come");
	if (fd < 0)
		return error_sys(err, "open the upload");
	owned(bundle) files = bundle_in_file(uploads->node, fd);
	if (bundle_index_archive(files, err) < 0)
		return -1;
	if (!find_indexed(uploads, id)) /* or a newer archive has come meanwhile */
		keep_index(uploads, id, files);
	return 0;
}

struct bundle *uploads_open(struct uploads *uploads, const struct caller *caller, const char *name,
			    struct error *err)
{
	struct build_upload upload = { 0 };
	if (find_by_name(uploads, caller, name, &upload, err) < 0)
		return NULL;
	if (!find_indexed(uploads, upload.id) && index_file(uploads, upload.id, err) < 0)
		return NULL;
	struct indexed *indexed = find_indexed(uploads, upload.id);
	text_copy(indexed->taken_by_org, upload.org_id);
	return bundle_share(indexed->files);
}

static bool is_listed(const struct strings *ids, const char *id)
{
	return ids->count && text_among(id, (const char *const *)ids->items);
}

static bool is_coming(const struct uploads *uploads, const char *file_name)
{
	for (const struct transfer *each = uploads->transfers; each; each = each->next)
		if (text_after(file_name, each->upload->id))
			return true;
	return false;
}

/* Removes the files of uploads that have expired, and the parts that a crash has left. A build that
 * uses such a file keeps it open. */
static int sweep(struct uploads *uploads, struct error *err)
{
	HOLD_SEMAPHORE(&uploads->sweep_lock);
	scoped(strings) names = { 0 }, current = { 0 };
	if (file_is_absent(AT_FDCWD, FOLDER))
		return 0;
	if (folder_list(AT_FDCWD, FOLDER, &names, err) < 0 ||
	    build_upload_list_ids(uploads->db, uploads->node_id, &current, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];
		fiber_share();
		if (is_listed(&current, name) || is_coming(uploads, name))
			continue;
		struct path path = path_of_upload(name, "");
		if (fiber_offload(remove_file, path.text, err) < 0)
			return -1;
	}
	for (struct indexed *each = uploads->indexed, *next; each; each = next) {
		next = each->next;
		if (!is_listed(&current, each->upload_id.text))
			forget_index(uploads, each);
	}
	return 0;
}

static void sweep_forever(void *uploads)
{
	do {
		struct error err;
		if (sweep(uploads, &err) < 0 && err.kind != ERR_UNAVAILABLE)
			log_warning("remove old uploads: %s", err.text);
	} while (fiber_sleep(SWEPT_EVERY));
}

int uploads_start(struct uploads *uploads, struct error *err)
{
	return fiber_spawn(sweep_forever, uploads, err);
}
