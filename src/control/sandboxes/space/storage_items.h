/* Turns the records that a caller may see into the holders of a survey of disk space. */
#pragma once

#include "control/accounts/caller.h"
#include "node/space.h"

/* Its texts are its own, and "" where they do not apply. */
struct storage_item {
	char *id, *name, *state, *org_id;
};

/* The survey's first holders stand for the items, in their order. */
struct storage_items {
	struct space_survey survey;
	struct storage_item *items;
	size_t count;
};

/* If the survey covers the host, it gets every organisation's records and not only the caller's. */
int storage_items_list(struct db *db, const struct caller *caller, struct storage_items *found,
		       struct error *err);
void storage_items_clear(struct storage_items *found);
