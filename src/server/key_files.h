/* Reads the keys and tokens that the operator keeps in files, as editors save them. */
#pragma once

#include "base/bytes.h"
#include "control/common/vault.h"
#include "server/data_dir.h"

/* Reads a file that holds one token. Errors name `flag`, and a NULL `path` is an error too. */
int read_secret_file(const char *flag, const char *path, struct buffer *word, struct error *err);

/* With a NULL `path`, this reads the key in `dir`, and first makes one if there is none. */
int read_master_key(const char *path, const struct data_dir *dir, struct master_key *key,
		    struct error *err);
