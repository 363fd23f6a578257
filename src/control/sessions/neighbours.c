#include "control/sessions/neighbours.h"

#include <utlist.h>

#include "base/alloc.h"
#include "control/egress/neighbour_rules.h"
#include "policy/verdict.h"

#define VISITS_MAX 128 /* of one sandbox */

/* One connection from a sandbox of this node. */
struct visit {
	struct neighbour_connection connection;
	struct neighbours *owner;
	struct grant grant;
	struct guest_connection local;
	struct neighbour_connection *remote;
	struct visit *prev, *next;
};

static void end_visit(struct neighbour_connection *connection)
{
	struct visit *visit = container_of(connection, struct visit, connection);
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on that list
	DL_DELETE(visit->owner->visits, visit);
	if (visit->remote)
		visit->remote->close(visit->remote);
	guest_connection_clear(&visit->local);
	free(visit);
}

static int check_room(const struct neighbours *neighbours, const char *sandbox_id,
		      struct error *err)
{
	size_t count = 0;
	for (const struct visit *each = neighbours->visits; each; each = each->next)
		count += text_equal(each->grant.neighbour_id, sandbox_id);
	if (count > VISITS_MAX)
		return error_set(err, ERR_RATE_LIMITED, "%d connections to neighbours are open",
				 VISITS_MAX);
	return 0;
}

/* A policy that came with a snapshot may have been written in a wider scope, so that is checked
 * too. */
static int authorise(struct neighbours *neighbours, const char *host, struct grant *grant,
		     struct error *err)
{
	owned(egress_context) context =
		egress_contexts_get(neighbours->contexts, grant->neighbour_id, err);
	if (!context)
		return -1;
	/* The port 0 is a lookup to a policy, and the file service to a guest. */
	if (!grant->port)
		return error_set(err, ERR_FORBIDDEN, "that is no port");
	struct destination to = { .port = grant->port };
	text_copy(to.name, host);
	const struct selector *rule =
		policy_judge_neighbour(context->policy, &to, &(struct verdict){ 0 }, err);
	if (!rule)
		return -1;

	const struct audit_subject *who = &context->who;
	scoped(sandbox) target = { 0 };
	if (neighbour_find(neighbours->db, who->org_id, &who->scope, rule->sandbox, &target, err) <
	    0)
		return err->kind == ERR_NOT_FOUND ? error_as(err, ERR_FORBIDDEN) : -1;
	if (!text_equal(target.id, rule->sandbox))
		return error_set(err, ERR_FORBIDDEN, "the rule for %s has no sandbox's id", host);
	text_copy(grant->sandbox_id, target.id);
	return 0;
}

static int open_visit(struct visit *visit, const char *host, struct error *err)
{
	struct neighbours *neighbours = visit->owner;
	if (check_room(neighbours, visit->grant.neighbour_id, err) < 0)
		return -1;
	if (authorise(neighbours, host, &visit->grant, err) < 0)
		return -1;
	struct neighbour_router *router = neighbours->router;
	if (router && router->dial(router, &visit->grant, &visit->remote, err) < 0)
		return -1;
	if (visit->remote) {
		visit->connection.stream = visit->remote->stream;
		return 0;
	}
	if (guest_connection_open(&visit->local, neighbours->connections, &visit->grant, err) < 0)
		return -1;
	visit->connection.stream = visit->local.stream;
	return 0;
}

struct neighbour_connection *neighbours_dial(void *context, const char *sandbox_id,
					     const char *host, uint16_t port, struct error *err)
{
	struct neighbours *neighbours = context;
	struct visit *visit = xzalloc(sizeof(*visit));
	*visit = (struct visit){ .connection.close = end_visit,
				 .owner = neighbours,
				 .grant.port = port };
	text_copy(visit->grant.neighbour_id, sandbox_id);
	DL_APPEND(neighbours->visits, visit);
	if (open_visit(visit, host, err) == 0)
		return &visit->connection;
	end_visit(&visit->connection);
	return NULL;
}
