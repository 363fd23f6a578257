/* Brings the sandbox's variables to the processes that do not inherit them: those that a login
 * shell, sudo, PAM or an init script starts.
 *
 * The variables are only ever in memory, so that no template is saved with them. The disk gets
 * hooks, which are the same in every sandbox and also serve a program that is installed later. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "wire/agent_protocol.h"

/* Lines of NAME="VALUE", which both a shell and systemd's EnvironmentFile= read. It is replaced
 * atomically. */
#define ENVIRONMENT_FILE GUEST_MEMORY_FOLDER "/environment"

/* Holds a command's own PATH, for a login shell to restore in place of the sandbox's. */
#define COMMAND_PATH_VARIABLE "AIRLOCK_COMMAND_PATH"

/* Installs the hooks on its first call. */
int environment_files_write(const struct strings *variables, struct error *err);
