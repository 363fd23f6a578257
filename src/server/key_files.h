/* Reads the keys and tokens that the operator keeps in files, as editors save them. */
#pragma once

#include "base/bytes.h"
#include "control/common/vault.h"
#include "server/data_dir.h"

/* A file of one word. `flag` names it in errors, also if `path` is NULL. */
int read_secret_file(const char *flag, const char *path, struct buffer *word, struct error *err);

/* Without a `path` it is the one in `dir`, which is made if it is not there. */
int read_master_key(const char *path, const struct data_dir *dir, struct master_key *key,
		    struct error *err);
