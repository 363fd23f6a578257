/* Loads the kernel's modules, so that an image needs no modprobe of its own. */
#pragma once

#include "base/error.h"
#include "wire/agent_protocol.h"

#define MODULES_FOLDER GUEST_MEMORY_FOLDER "/modules"

int modules_load_for_boot(struct error *err); /* from the initramfs */

/* Makes the devices whose opening loads a driver, and has the kernel run us for the rest. */
void modules_enable_on_demand(void);
void modules_set_loader(const char *agent); /* a path of this program that the kernel can use */
bool modules_load(const char *wanted);      /* by name or alias, with the modules that it needs */
