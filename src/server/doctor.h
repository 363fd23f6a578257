/* `airlock doctor`: what this machine lacks, how to get it, and how sandboxes are isolated. */
#pragma once

#include "client/client.h"

/* Finds the running server, as the client commands do. */
typedef struct client *server_finder(struct error *err);

/* Takes the arguments after "doctor", and returns the exit status. Call it outside any fiber. */
int doctor_run(char **argv, server_finder *connect);
