/* The step that every runner takes. It carries out the first operation of its sandbox's queue, or
 * else brings the sandbox's record in line with the node. An operation that a crash cuts short is
 * simply run again. */
#pragma once

#include "control/sandboxes/execution/job.h"

runner_step executor_step; /* its context is a struct executor */
