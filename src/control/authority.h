/* The installation's certificate authority, which only its guests trust. Its key stays here. */
#pragma once

#include "control/vault.h"
#include "node/node.h"
#include "store/db.h"

struct authority;

/* Makes one at the first start. Afterwards it is the proof that the master key is the right one. */
struct authority *authority_open(struct db *db, const struct master_key *key, struct error *err);
const char *authority_root(const struct authority *authority); /* PEM */

/* `host` is a normalised name or an address. */
void authority_issue(const struct authority *authority, const char *host, struct certificate *leaf);
