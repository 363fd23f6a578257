/* System call filters. Whatever a filter does not list fails with ENOSYS, which makes libc fall
 * back to an older call; a call of another architecture kills the process. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Compiling takes milliseconds, so it is done once and the program installed many times. */
int seccomp_compile_for_vmm(struct buffer *program, struct error *err);
int seccomp_compile_for_gateway(struct buffer *program, struct error *err);
int seccomp_compile_for_fileserver(struct buffer *program, struct error *err);
int seccomp_install(struct bytes program, struct error *err);
