/* E2B's description of a build as one of our plans. Its places are "base" and "step N". */
#pragma once

#include "api/e2b/call.h"
#include "build/syntax/plan.h"

/* From the call's body. */
int e2b_read_plan(struct e2b_call *call, struct plan *plan, struct error *err);
