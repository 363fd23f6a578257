/* Holds each start of a Java runtime back until that runtime trusts the gateway.
 *
 * Java reads no bundle, and a runtime may be unpacked anywhere at any time. JAVA_TOOL_OPTIONS could
 * name a store of ours, but Java would announce it on stderr at each start, and would ignore what
 * users import into its own. So the kernel asks the agent, through fanotify, before it executes a
 * file. It asks only once about any other program.
 *
 * The agent must therefore never block until some process has executed a file. */
#pragma once

#include "base/error.h"

int java_watch_init(struct error *err);
