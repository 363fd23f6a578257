/* Attaches a file to a loop device, and never to two: the kernel would not keep their caches in
 * step. The device detaches itself when its last descriptor and its last mount have gone. */
#pragma once

#include "base/error.h"

#define LOOP_CONTROL "/dev/loop-control"

/* Returns a descriptor of the device that has `file` already, or else of a new one. */
int loop_device_open(int file, struct error *err);

/* Has the device take on the present size of its file. */
int loop_device_follow_size(int device, struct error *err);
