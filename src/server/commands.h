/* The commands that work on this machine's installation. Each takes the arguments after its name
 * and returns the exit status. None is given an event loop. */
#pragma once

#include "client/client.h"

int serve_main(char **argv);
int migrate_main(char **argv);

/* Finds the running server, as the client commands do. */
typedef struct client *server_finder(struct error *err);
int doctor_run(char **argv, server_finder *connect);
