#include "server/cluster_setup.h"

#include <unistd.h>

#include "net/socket.h"
#include "server/key_files.h"
#include "store/sql/postgres.h"

int cluster_setup_open_storage(const struct cluster_flags *flags, struct cluster_setup *setup,
			       struct error *err)
{
	if (!flags->database || !flags->blobs)
		return error_set(err, ERR_INVALID, "a cluster needs --database and --blobs");
	setup->db = postgres_open(flags->database, err);
	if (!setup->db)
		return error_wrap(err, "--database");
	setup->blobs = s3_open(flags->blobs, err);
	if (!setup->blobs)
		return error_wrap(err, "--blobs");
	return 0;
}

static int open_peer_port(const struct cluster_flags *flags, struct cluster_setup *setup,
			  struct error *err)
{
	const char *address = flags->peer_listen ? flags->peer_listen : "127.0.0.1";
	struct endpoint bound;
	if (endpoint_parse(address, "7443", &bound, err) < 0)
		return error_wrap(err, "--peer-listen");
	setup->peer_listener = tcp_listen(&bound, err);
	if (setup->peer_listener < 0)
		return -1;

	struct endpoint advertised = bound;
	if (flags->advertise && endpoint_parse(flags->advertise, bound.port, &advertised, err) < 0)
		return -1;
	if (text_among(advertised.host, STRINGS("0.0.0.0", "::")))
		return error_set(err, ERR_INVALID, "no member can dial %s: give --advertise",
				 advertised.host);
	bool bracketed = strchr(advertised.host, ':');
	text_print(setup->membership.self.address, "%s%s%s:%s", bracketed ? "[" : "",
		   advertised.host, bracketed ? "]" : "", advertised.port);
	return 0;
}

static void describe_self(const struct cluster_flags *flags, struct member *self)
{
	self->role = text_equal(flags->role, role_names[ROLE_API]) ? ROLE_API : ROLE_NODE;
	text_copy(self->version, AIRLOCK_VERSION);
	if (flags->name)
		text_copy(self->name, flags->name);
	else
		gethostname(self->name, sizeof(self->name) - 1);
	text_make_printable(self->name);
}

int cluster_setup_read(const struct cluster_flags *flags, struct cluster_setup *setup,
		       struct error *err)
{
	if (!flags->role) {
		if (flags->database || flags->blobs)
			return error_set(err, ERR_INVALID,
					 "--database and --blobs need --role api or --role node");
		return 0;
	}
	if (!text_among(flags->role, role_names))
		return error_set(err, ERR_INVALID, "--role is api or node, not '%s'", flags->role);
	if (flags->lease < 2 || !flags->sweep_after)
		return error_set(err, ERR_INVALID,
				 "--lease must be 2 or more, and --sweep-after 1 or more");

	describe_self(flags, &setup->membership.self);
	setup->membership.lease_ms = SECONDS(flags->lease);
	setup->sweep_after_ms = SECONDS(flags->sweep_after);
	setup->cache_mib = flags->cache_mib;
	setup->drains_on_exit = flags->drain_on_exit;
	if (cluster_setup_open_storage(flags, setup, err) < 0 ||
	    read_secret_file("--join-token", flags->join_token, &setup->join_token, err) < 0)
		return -1;
	return open_peer_port(flags, setup, err);
}
