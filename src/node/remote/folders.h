/* Moves the folders of snapshots and of machines, which are of one kind, each with the artifacts
 * and the base that it needs. node/remote/remote_store.h describes the calls. */
#pragma once

#include "node/remote/transfers.h"

bool folders_have_snapshot(const char *id); /* on this node */
int folders_put_snapshot(struct transfers *transfers, const char *id, const char *parent,
			 struct error *err);
int folders_get_snapshot(struct transfers *transfers, const char *id, struct error *err);

int folders_put_machine(struct transfers *transfers, const char *id, const char *parent,
			struct id *archive, struct error *err);
int folders_get_machine(struct transfers *transfers, const char *id, const char *archive,
			struct error *err);
int folders_prefetch(struct transfers *transfers, const char *id, const char *archive,
		     struct error *err);
