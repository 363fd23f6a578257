#include "share/session.h"

#include <errno.h>

#include "base/alloc.h"
#include "share/requests.h"
#include "wire/fields.h"

/* The outcome of a request that must not be carried out twice. */
struct outcome {
	uint64_t epoch, sequence;
	struct buffer fields;
};

struct share_session {
	struct tree *tree;
	struct open_files files;
	uint64_t epoch; /* of the last connection */
	bool is_greeted;
	struct outcome outcomes[2 * SHARE_WINDOW];
	struct buffer result; /* kept for its memory */
};

struct share_session *share_session_new(struct tree *tree)
{
	struct share_session *session = xzalloc(sizeof(*session));
	session->tree = tree;
	session->files.tree = tree;
	return session;
}

static void close_all_files(struct share_session *session)
{
	struct tree *tree = session->tree;
	bool has_begun = tree_begin(tree, tree->is_read_only ? TREE_READS : TREE_WRITES) == 0;
	open_files_clear(&session->files);
	if (has_begun)
		tree_end(tree);
}

void share_session_free(struct share_session *session)
{
	if (!session)
		return;
	close_all_files(session);
	FOREACH(outcome, session->outcomes)
		buffer_clear(&outcome->fields);
	buffer_clear(&session->result);
	free(session);
}

static void put_changes(struct tree *tree, struct buffer *out)
{
	if (!tree->changes.len && !tree->has_everything_changed)
		return;
	if (tree->has_everything_changed) {
		buffer_clear(&tree->changes);
		field_put_u64(&tree->changes, SF_EVERYTHING, true);
	}
	field_put_u64(&tree->changes, SF_POSITION, tree->position);
	field_put(out, SHARE_CHANGES, buffer_bytes(&tree->changes));
	buffer_clear(&tree->changes);
	tree->has_everything_changed = false;
}

static void collect_changes(struct tree *tree)
{
	if (tree_begin(tree, TREE_READS) == 0)
		tree_end(tree);
}

void share_session_poll(struct share_session *session, struct buffer *out)
{
	if (!session->is_greeted)
		return;
	collect_changes(session->tree);
	put_changes(session->tree, out);
}

static void greet(struct share_session *session, struct bytes fields, struct buffer *result)
{
	struct tree *tree = session->tree;
	uint64_t last_epoch = field_get_u64(fields, SF_LAST_EPOCH);
	bool resumes = last_epoch && last_epoch == session->epoch;
	if (!resumes)
		close_all_files(session);
	/* The guest takes up the new epoch only with the reply, which may be lost. */
	session->epoch = resumes ? last_epoch : field_get_u64(fields, SF_EPOCH);
	session->is_greeted = true;

	tree->ops->rewind(tree, field_get_u64(fields, SF_ERA), field_get_u64(fields, SF_POSITION));
	collect_changes(tree);
	field_put_u64(result, SF_ERA, tree->era);
	field_put_u64(result, SF_RESUMED, resumes);
}

static void carry_out(struct share_session *session, const struct field *request,
		      struct buffer *result)
{
	if (share_request_serve(&session->files, request->number, request->value, result) == 0)
		return;
	int errnum = errno;
	buffer_drop(result, SIZE_MAX);
	field_put_u64(result, SF_ERRNO, (uint64_t)errnum);
}

static void carry_out_once(struct share_session *session, const struct field *request,
			   struct buffer *result)
{
	uint64_t sequence = field_get_u64(request->value, SF_SEQUENCE);
	uint64_t epoch = field_get_u64(request->value, SF_EPOCH);
	struct outcome *outcome = &session->outcomes[sequence % COUNT(session->outcomes)];
	if (!epoch || outcome->epoch != epoch || outcome->sequence != sequence) {
		outcome->epoch = epoch;
		outcome->sequence = sequence;
		buffer_drop(&outcome->fields, SIZE_MAX);
		carry_out(session, request, &outcome->fields);
	}
	buffer_add(result, buffer_bytes(&outcome->fields));
}

static void put_reply(const struct share_session *session, const struct field *request,
		      struct buffer *out)
{
	scoped(buffer) head = { 0 };
	field_put_u64(&head, SF_SEQUENCE, field_get_u64(request->value, SF_SEQUENCE));
	field_put_u64(&head, SF_POSITION, session->tree->position);
	if (session->tree->is_unwatched)
		field_put_u64(&head, SF_UNWATCHED, true);
	field_put_head(out, SHARE_REPLY, head.len + session->result.len);
	buffer_add(out, buffer_bytes(&head));
	buffer_add(out, buffer_bytes(&session->result));
}

enum share_step share_session_serve(struct share_session *session, struct bytes *in,
				    struct buffer *out)
{
	if (field_size(*in) > FIELD_OVERHEAD + SHARE_RECORD_MAX)
		return SHARE_BROKEN;
	struct field request;
	if (!field_next(in, &request))
		return SHARE_NEEDS_MORE;
	if (session->is_greeted == (request.number == SHARE_HELLO))
		return SHARE_BROKEN;

	struct buffer *result = &session->result;
	buffer_drop(result, SIZE_MAX);
	if (request.number == SHARE_HELLO)
		greet(session, request.value, result);
	else if (share_request_is_repeatable(request.number))
		carry_out(session, &request, result);
	else
		carry_out_once(session, &request, result);
	put_changes(session->tree, out);
	put_reply(session, &request, out);
	return SHARE_SERVED;
}

void share_session_disconnect(struct share_session *session)
{
	session->is_greeted = false;
}

bool share_session_has_locks(const struct share_session *session)
{
	return session->files.lock_owners;
}
