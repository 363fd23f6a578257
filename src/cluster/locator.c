#include "cluster/locator.h"

#include "store/tables/templates/builds.h"

/* Anybody may ask for a port, and must not cause a transaction that can change nothing. */
static bool could_be_resolved(struct fleet *fleet, const struct sandbox *orphan)
{
	if (!orphan->archive[0])
		return orphan->state != SANDBOX_FAILED;
	if (orphan->node_id[0] && !fleet_find(fleet, orphan->node_id))
		return true;
	struct need need = need_of(orphan, false);
	struct shortlist nodes;
	return fleet_choose(fleet, &need, &nodes, &(struct error){ 0 }) == 0;
}

static int read_sandbox(const struct locator *locator, const char *id, struct sandbox *sandbox,
			struct error *err)
{
	if (fleet_refresh(locator->fleet, err) < 0)
		return -1;
	return sandbox_find(locator->db, id, sandbox, err);
}

/* Reads the sandbox, after giving it a new node if its own is lost. */
static int read_resolved(const struct locator *locator, const char *id, struct sandbox *sandbox,
			 struct error *err)
{
	if (read_sandbox(locator, id, sandbox, err) < 0)
		return -1;
	if (fleet_is_live(locator->fleet, sandbox->node_id) ||
	    !could_be_resolved(locator->fleet, sandbox))
		return 0;
	fleet_forget(locator->fleet);
	if (orphans_resolve(locator->orphans, id, err) < 0)
		return -1;
	return read_sandbox(locator, id, sandbox, err);
}

enum location locate_sandbox(const struct locator *locator, const char *sandbox_id, struct id *node,
			     struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (read_resolved(locator, sandbox_id, &sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? NOT_LOCATED : LOCATING_FAILED;
	text_copy(node->text, sandbox.node_id);
	return fleet_is_live(locator->fleet, node->text) ? LOCATED : NOT_LOCATED;
}

enum location locate_session(const struct locator *locator, const char *session_id,
			     const char *token, struct id *sandbox_id, struct error *err)
{
	struct digest digest = digest_of(bytes_of_text(token ? token : ""));
	scoped(strings) found = { 0 };
	if (session_locate(locator->db, session_id, digest.hex, &found, err) < 0)
		return LOCATING_FAILED;
	if (!found.count)
		return NOT_LOCATED;
	text_copy(sandbox_id->text, found.items[0]);
	return LOCATED;
}

static bool takes_shared_volumes(const struct member *node)
{
	return node_takes_work(node) && node_has_volume_dir(node);
}

/* Rendezvous hashing: a node that comes or goes changes the choice for few subjects. */
static bool choose_node(const struct fleet *fleet, const char *subject,
			bool (*will_do)(const struct member *), struct id *chosen)
{
	size_t count;
	const struct member *nodes = fleet_nodes(fleet, &count);
	struct digest highest = { 0 };
	for (size_t i = 0; i < count; i++) {
		char pair[2 * ID_SIZE];
		text_print(pair, "%s%s", subject, nodes[i].id);
		struct digest weight = digest_of(bytes_of_text(pair));
		if (will_do(&nodes[i]) && strcmp(weight.hex, highest.hex) > 0) {
			highest = weight;
			text_copy(chosen->text, nodes[i].id);
		}
	}
	return highest.hex[0];
}

static enum location choose_builder(const struct fleet *fleet, const char *org_id,
				    struct id *chosen, struct error *err)
{
	if (!choose_node(fleet, org_id, node_takes_work, chosen))
		return error_set(err, ERR_CAPACITY, "no node takes builds");
	return LOCATED;
}

enum location locate_builder(const struct locator *locator, const char *org_id,
			     const char *build_id, struct id *node, struct error *err)
{
	if (fleet_refresh(locator->fleet, err) < 0)
		return LOCATING_FAILED;
	scoped(build_record) build = { 0 };
	if (build_id && build_find(locator->db, build_id, &build, err) < 0 &&
	    err->kind != ERR_NOT_FOUND)
		return LOCATING_FAILED;
	if (!build.id[0])
		return choose_builder(locator->fleet, org_id, node, err);
	if (build.completed_at || !fleet_is_live(locator->fleet, build.node_id))
		return NOT_LOCATED;
	text_copy(node->text, build.node_id);
	return LOCATED;
}

/* An organisation's volumes go to its builder, so that its builds can mount them all. */
enum location locate_volume(const struct locator *locator, const char *org_id,
			    const struct volume *volume, struct id *node, struct error *err)
{
	struct fleet *fleet = locator->fleet;
	if (fleet_refresh(fleet, err) < 0)
		return LOCATING_FAILED;
	if (volume && !volume->is_shared) {
		text_copy(node->text, volume->node_id);
		return fleet_is_live(fleet, node->text) ? LOCATED : NOT_LOCATED;
	}
	if (choose_node(fleet, volume ? volume->id : org_id, takes_shared_volumes, node))
		return LOCATED;
	if (volume)
		return NOT_LOCATED;
	if (!choose_node(fleet, org_id, node_takes_work, node))
		return error_set(err, ERR_CAPACITY, "no node takes volumes");
	return LOCATED;
}

int locate_create(const struct locator *locator, const struct caller *caller,
		  const struct sandbox_request *request, struct shortlist *nodes, struct error *err)
{
	struct create_needs needs = { 0 };
	struct error reported_by_the_node;
	sandboxes_describe_create(locator->sandboxes, caller, request, &needs,
				  &reported_by_the_node);
	struct need need = { needs.order, .is_new = true, .mounts = needs.mounts };
	text_copy(need.platform, needs.platform);
	return fleet_choose(locator->fleet, &need, nodes, err);
}
