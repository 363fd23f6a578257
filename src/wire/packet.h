/* Fields and descriptors, sent as one datagram on a sequenced-packet socket. */
#pragma once

#include "base/bytes.h"

#define PACKET_MAX KIB(16)
#define PACKET_FDS_MAX 16

/* Owns its descriptors. Zero is the empty packet. */
struct packet {
	struct buffer fields;
	int fds[PACKET_FDS_MAX];
	size_t fd_count;
};

void packet_add_fd(struct packet *packet, int fd);
void packet_clear(struct packet *packet);

/* These return -1 with errno set: EPIPE once the peer has gone, EBADMSG for a bad packet. */
int packet_send(int socket, const struct packet *packet);
int packet_receive(int socket, struct packet *packet);
