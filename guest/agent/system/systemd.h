/* Fits systemd to a sandbox, through files in /run that never reach the disk. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "wire/agent_protocol.h"

#define SYSTEMD_NOTIFY_SOCKET GUEST_MEMORY_FOLDER "/notify"

/* Does nothing if the image lacks systemd. `ready` is called when its boot has finished. */
int systemd_prepare(void (*ready)(void), struct error *err);

/* Gives these variables to the units that start from now on, below each unit's own. It blocks, and
 * does nothing unless systemd runs. */
void systemd_import_variables(const struct strings *variables);

bool systemd_is_program(const char *exe_link); /* as in /proc */
