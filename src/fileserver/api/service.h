/* Serves a volume's files to the API, in the protocol of a guest's file service. */
#pragma once

#include "fileserver/volume/volume.h"

/* `top` is the volume's folder. It returns once the connection or a request has ended badly, which
 * the daemon has then been told. */
void serve_api(int socket, int top, const struct volume_options *options);
