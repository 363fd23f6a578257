/* Tells control/sandboxes which clients are using a sandbox. */
#pragma once

#include "control/sandboxes/idle/clients.h"
#include "control/sessions/attachment.h"
#include "control/sessions/connections.h"

struct sandbox_clients *sandbox_clients_new(struct attachments *attachments,
					    struct connections *connections,
					    struct transcripts *transcripts);
