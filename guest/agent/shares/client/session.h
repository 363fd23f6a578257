/* The client's dealings with the share's servers, from one connection to the next. A connection
 * begins with a hello. If the server is a new one, the guest then opens its files and takes its
 * locks again, before any other call goes on.
 *
 * Calls on a volume wait for a connection, however long that takes. Those on a local folder fail
 * once its client has been away or silent for a while. */
#pragma once

#include "agent/shares/control.h"

void session_connect(int fds[CONNECTION_FDS]); /* takes them */

enum session_state { SESSION_GOES_ON, SESSION_DISMISSED };
enum session_state session_receive(void);
int64_t session_work(void); /* sends what it can, and returns when it is next due */

/* Writes a message once the kernel's cache holds nothing that has changed meanwhile. */
void session_send_when_current(int fd, struct bytes message);
