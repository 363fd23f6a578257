/* The last hour of what the guest uses, by its own kernel's account. */
#pragma once

#include <stdint.h>

int64_t usage_run_timer(void); /* returns when it is next due */
void usage_forget(void);
void usage_report(uint32_t tag);
