#include "cli/roles.h"

#include <fcntl.h>

#include "api/join.h"
#include "api/relay/links.h"
#include "api/relay/passage.h"
#include "base/fiber.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/enrolment.h"
#include "control/accounts.h"
#include "control/fleet.h"
#include "control/joining.h"
#include "node/depot.h"

int keep_trying(const char *what, int (*step)(void *, struct error *), void *arg, struct error *err)
{
	for (unsigned tries = 0; step(arg, err) < 0; tries++) {
		if (err->kind != ERR_UNAVAILABLE)
			return error_wrap(err, "%s", what);
		if (tries % 30 == 0)
			log_warning("waiting to %s: %s", what, err->text);
		fiber_sleep(SECONDS(1));
	}
	return 0;
}

static int migrate(void *db, struct error *err)
{
	return db_migrate(db, err);
}

static void become_member(struct daemon_setup *setup, const struct id *id)
{
	struct membership *membership = &setup->cluster.membership;
	const struct master_key *key = &setup->control.master_key;
	text_copy(membership->self.id, id->text);
	membership->depot =
		depot_open(setup->cluster.blobs, bytes_of(key->bytes, sizeof(key->bytes)));
	depot_keep_free(membership->depot, setup->node.disk_reserve_mib);
	setup->control.membership = membership;
}

struct control *role_start_api(struct daemon_setup *setup, struct error *err)
{
	static struct join_offer offer;
	struct cluster_setup *cluster = &setup->cluster;
	struct api_identity identity;
	struct id id = id_new("api_");
	offer = (struct join_offer){ buffer_text(&cluster->join_token),
				     &setup->control.master_key };
	become_member(setup, &id);
	if (keep_trying("open the database", migrate, cluster->db, err) < 0 ||
	    joining_offer(cluster->db, offer.key, offer.token, &identity, err) < 0 ||
	    links_configure(identity.as_caller, err) < 0 ||
	    !http_server_start(cluster->peer_listener, identity.as_host, ONLY_TLS, &join_api,
			       &offer, err))
		return NULL;
	struct control *control = control_open(cluster->db, fleet_node(), &setup->control, err);
	return !control || passages_start(control, err) < 0 ||
			       (setup->admin_key.text[0] &&
				accounts_adopt_admin_key(control, setup->admin_key.text, err) < 0)
		       ? NULL
		       : control;
}

static int ask_to_join(void *arg, struct error *err)
{
	struct daemon_setup *setup = arg;
	return joining_ask(setup->cluster.db, buffer_text(&setup->cluster.join_token),
			   &setup->control.master_key, err);
}

SSL_CTX *role_join_as_node(struct daemon_setup *setup, struct error *err)
{
	struct db *db = setup->cluster.db;
	const struct master_key *key = &setup->control.master_key;
	struct digest cluster;
	struct id id;
	if (!is_enrolled() && !file_is_absent(AT_FDCWD, SQLITE_FILE)) {
		error_set(err, ERR_PRECONDITION,
			  "this data folder is a single machine's; carry it over with `airlock "
			  "migrate`, or use another");
		return NULL;
	}
	if (keep_trying("open the database", migrate, db, err) < 0 ||
	    keep_trying("join", ask_to_join, setup, err) < 0 ||
	    joining_cluster_name(db, key, &cluster, err) < 0 ||
	    enrolment_settle(&cluster, &id, err) < 0)
		return NULL;
	buffer_clear(&setup->cluster.join_token);
	become_member(setup, &id);
	return joining_as_node(db, key, id.text, err);
}
