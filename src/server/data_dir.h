/* The data folder, as root prepares it for the daemon:
 *
 *   token           the first admin key, for whoever ran sudo
 *   url             where the server listens
 *   private/        root's alone, so that a user id which is given out again reaches nothing
 *   private/token   the digest of the token that root wrote; no other is believed
 *   private/master.key  encrypts what is secret in the database
 *   private/storage.img the loop file, if there is one (loopfs/loopfs.h)
 *   private/state/   the daemon's, and its current folder */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/id.h"

#define DEFAULT_DATA_DIR "/var/lib/airlock"
#define DEFAULT_LISTEN "127.0.0.1:8080"
#define TOKEN_FILE "token"
#define URL_FILE "url"

struct data_dir {
	int top, state;
	int lock;      /* private/, locked for as long as the daemon or its launcher lives */
	unsigned slot; /* of this installation on the host; it decides the user ids */
	struct secret admin_key;
};

/* The process moves into a mount namespace of its own. */
int data_dir_open(struct data_dir *dir, const char *path, struct error *err);

/* Makes a folder and all in it the daemon's, unless the folder is so already. */
int data_dir_give_to_daemon(const struct data_dir *dir, int parent, const char *name,
			    struct error *err);

/* Sets `admin_key` from the token file, which is made if there is none. */
int data_dir_load_token(struct data_dir *dir, struct error *err);

/* Lets a group read the token. A NULL group changes nothing. */
int data_dir_share_token(const struct data_dir *dir, const char *group, struct error *err);

int data_dir_write_url(const struct data_dir *dir, const char *url, struct error *err);

/* Becomes the daemon's user, in its state folder. */
int data_dir_enter(struct data_dir *dir, struct error *err);
