#include "agent/shares/client/client.h"

#include <poll.h>
#include <sys/prctl.h>

#include "agent/shares/client/cache.h"
#include "agent/shares/client/connection.h"
#include "agent/shares/client/dispatch.h"
#include "agent/shares/client/mount.h"
#include "agent/shares/client/session.h"
#include "agent/shares/control.h"
#include "base/clock.h"

#define CONTROL_FD 3
#define REQUESTS_AT_ONCE 64

static _Noreturn void leave(void)
{
	share_unmount();
	_exit(0);
}

static void take_control_packet(void)
{
	scoped(packet) packet = { 0 };
	if (packet_receive(CONTROL_FD, &packet) < 0) {
		if (errno != EAGAIN)
			leave();
		return;
	}
	struct bytes fields = buffer_bytes(&packet.fields);
	if (field_get_u64(fields, CF_CONNECT) && packet.fd_count == CONNECTION_FDS)
		session_connect(packet.fds);
	if (field_get_u64(fields, CF_FLUSHES))
		cache_write_back();
	if (field_get_u64(fields, CF_AWAIT))
		session_send_when_current(CONTROL_FD, fields);
}

static void take_kernel_requests(void)
{
	for (int taken = 0; taken < REQUESTS_AT_ONCE; taken++) {
		struct kernel_request *request = kernel_read();
		if (!request && errno == ENODEV) /* the guest has aborted the connection */
			leave();
		if (!request)
			return;
		dispatch(request);
	}
}

static int timeout_until(int64_t deadline)
{
	if (deadline == NEVER)
		return -1;
	int64_t left = deadline - now_ms();
	return (int)greater(left, 0);
}

static _Noreturn void serve(void)
{
	for (;;) {
		int64_t due = session_work();
		enum { CONTROL, KERNEL, INPUT, ROOM, MOUNTS };
		struct pollfd sources[] = {
			[CONTROL] = { CONTROL_FD, POLLIN },
			[KERNEL] = { kernel_device(), POLLIN },
			[INPUT] = { connection_input(), POLLIN },
			[ROOM] = { connection_awaited_room(), POLLIN },
			[MOUNTS] = { share_mount_table(), POLLPRI },
		};
		poll(sources, COUNT(sources), timeout_until(lesser(due, share_check_due())));
		if (sources[MOUNTS].revents || share_check_due() <= now_ms())
			share_stay_at_path();
		if (sources[INPUT].revents && session_receive() == SESSION_DISMISSED)
			leave();
		if (sources[KERNEL].revents)
			take_kernel_requests();
		if (sources[CONTROL].revents)
			take_control_packet();
	}
}

static _Noreturn void report_failure(int errnum)
{
	fcntl(CONTROL_FD, F_SETFL, 0);
	for (;;) {
		scoped(packet) packet = { 0 };
		if (packet_receive(CONTROL_FD, &packet) < 0)
			_exit(1);
		if (!field_get_u64(buffer_bytes(&packet.fields), CF_AWAIT))
			continue;
		field_put_u64(&packet.fields, CF_ERRNO, (uint64_t)errnum);
		packet_send(CONTROL_FD, &packet);
	}
}

void share_client_run(int control, struct bytes request)
{
	if (dup2(control, CONTROL_FD) < 0)
		_exit(1);
	closefrom(CONTROL_FD + 1);
	prctl(PR_SET_NAME, "airlock-share");
	if (share_mount(request) < 0)
		report_failure(errno);
	nodes_init();
	serve();
}
