/* Answers a request of the kernel's, or makes it a call on the server. */
#pragma once

#include "agent/shares/client/kernel.h"

void dispatch(struct kernel_request *request); /* takes it */
