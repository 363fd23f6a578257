/* QEMU's machine protocol, one command at a time. */
#pragma once

#include "base/json.h"
#include "vmm/vmm.h"

#define QMP_SOCKET "qmp.sock"

/* Takes `arguments`, which may be NULL, as may `result`. Connects when it has to. */
int qmp_execute(struct vm *vm, const char *command, json_t *arguments, json_t **result,
		struct error *err);

/* Loads VM_STATE into a QEMU that was started with `-incoming defer`. */
int qmp_load_state(struct vm *vm, struct error *err);
