/* Looks after the volumes' folders that this node reaches: makes them, opens them for the API,
 * keeps their recorded usage fresh, and erases those that have been deleted. */
#pragma once

#include "node/node.h"
#include "store/tables/sandboxes/volumes.h"

struct volume_keeper;

/* `node_id` is as in sandboxes' records. */
struct volume_keeper *volume_keeper_new(struct db *db, struct node *node, const char *node_id);
int volume_keeper_start(struct volume_keeper *keeper, struct error *err);
void volume_keeper_hasten(struct volume_keeper *keeper); /* a volume has been deleted */

/* The first also fills in where the volume lies. The second only logs a failure. */
int volume_keeper_make_folder(struct volume_keeper *keeper, struct volume *volume,
			      struct error *err);
void volume_keeper_drop_folder(struct volume_keeper *keeper, const char *id);

/* Renews `used_bytes`, in the record too. */
int volume_keeper_measure(struct volume_keeper *keeper, struct volume *volume, struct error *err);
/* Has it measured from now on, until no sandbox here uses it. */
void volume_keeper_watch(struct volume_keeper *keeper, const char *id);

/* A connection to a volume's files. Zero is none. It must stay where it is while it is open. */
struct volume_connection {
	struct stream *stream; /* it speaks wire/file_protocol.h */
	struct volume_keeper *keeper;
	char id[ID_SIZE], org_id[ID_SIZE];
	struct volume_connection *prev, *next;
};

int volume_connection_open(struct volume_connection *connection, struct volume_keeper *keeper,
			   const struct volume *volume, struct error *err);
void volume_connection_clear(struct volume_connection *connection);

struct volume_access volume_access_of(const struct volume *volume, bool is_read_only);
