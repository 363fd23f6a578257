/* Takes in the memory that the host adds through virtio-mem while the guest runs. */
#pragma once

#include "base/bytes.h"

void memory_growth_request(uint32_t tag, struct bytes request); /* AGENT_GROW_MEMORY */
