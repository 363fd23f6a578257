#include "wire/packet.h"

#include <assert.h>
#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "wire/fields.h"

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(PACKET_FDS_MAX * sizeof(int))];
};

void packet_add_fd(struct packet *packet, int fd)
{
	assert(packet->fd_count < PACKET_FDS_MAX);
	packet->fds[packet->fd_count++] = fd;
}

void packet_clear(struct packet *packet)
{
	buffer_clear(&packet->fields);
	while (packet->fd_count)
		fd_close(&packet->fds[--packet->fd_count]);
}

int packet_send(int socket, const struct packet *packet)
{
	size_t fd_bytes = packet->fd_count * sizeof(int);
	union rights rights = { 0 };
	rights.header = (struct cmsghdr){ CMSG_LEN(fd_bytes), SOL_SOCKET, SCM_RIGHTS };
	memcpy(rights.space + CMSG_LEN(0), packet->fds, fd_bytes);
	struct msghdr message = {
		.msg_iov = &(struct iovec){ packet->fields.at, packet->fields.len },
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = fd_bytes ? CMSG_SPACE(fd_bytes) : 0,
	};
	if (TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0)
		return -1;
	return 0;
}

int packet_receive(int socket, struct packet *packet)
{
	union rights rights;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ buffer_room(&packet->fields, PACKET_MAX), PACKET_MAX },
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};
	ssize_t n = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
	if (n < 0)
		return -1;
	buffer_grew(&packet->fields, (size_t)n);
	if (CMSG_FIRSTHDR(&message) && rights.header.cmsg_type == SCM_RIGHTS) {
		packet->fd_count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(packet->fds, rights.space + CMSG_LEN(0), packet->fd_count * sizeof(int));
	}
	if (n == 0) {
		errno = EPIPE;
		return -1;
	}
	bool is_cut = message.msg_flags & (MSG_TRUNC | MSG_CTRUNC);
	if (is_cut || !fields_well_formed(buffer_bytes(&packet->fields))) {
		errno = EBADMSG;
		return -1;
	}
	return 0;
}
