#include "agent/files/ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "wire/agent_protocol.h"

#define SLOTS 2
#define SLOT_SIZE AGENT_READ_MAX

int ring_map(struct ring *ring, int memory)
{
	int flags = MAP_SHARED | (memory < 0 ? MAP_ANONYMOUS : 0);
	void *slots = mmap(NULL, SLOTS * SLOT_SIZE, PROT_READ | PROT_WRITE, flags, memory, 0);
	if (slots == MAP_FAILED)
		return -1;
	*ring = (struct ring){ .slots = slots };
	return 0;
}

int ring_open(struct ring *ring)
{
	return ring_map(ring, -1);
}

void ring_keep_from_children(struct ring *ring)
{
	madvise(ring->slots, SLOTS * SLOT_SIZE, MADV_DONTFORK);
}

int ring_open_for_another(struct ring *ring)
{
	auto_fd int memory = memfd_create("ring", MFD_CLOEXEC);
	if (memory < 0 || ftruncate(memory, SLOTS * SLOT_SIZE) < 0 || ring_map(ring, memory) < 0)
		return -1;
	ring_keep_from_children(ring);
	return fd_take(&memory);
}

void ring_clear(struct ring *ring)
{
	if (ring->slots)
		munmap(take(ring->slots), SLOTS * SLOT_SIZE);
}

static uint8_t *current_slot(const struct ring *ring)
{
	return ring->slots + ring->filled % SLOTS * SLOT_SIZE;
}

int ring_publish(struct ring *ring, int socket)
{
	size_t length = ring->used;
	if (!length)
		return 0;
	ring->filled++;
	ring->used = 0;
	if (write(socket, &length, sizeof(length)) != sizeof(length))
		return -1;
	return 0;
}

uint8_t *ring_room(struct ring *ring, int socket, size_t at_least, size_t *size)
{
	if (SLOT_SIZE - ring->used < at_least && ring_publish(ring, socket) < 0)
		return NULL;
	if (ring->filled - ring->freed == SLOTS) {
		char freed;
		errno = EPIPE;
		if (read(socket, &freed, 1) != 1)
			return NULL;
		ring->freed++;
	}
	*size = SLOT_SIZE - ring->used;
	return current_slot(ring) + ring->used;
}

ssize_t ring_take(struct ring *ring, int socket, size_t most, struct bytes *piece)
{
	if (!ring->unsent.len) {
		size_t length;
		if (ring->freed != ring->filled && write(socket, "", 1) == 1)
			ring->freed++;
		/* A service that exits before it has read all our bytes resets the socket. */
		ssize_t n = read(socket, &length, sizeof(length));
		if (n < 0 && errno == EAGAIN)
			return -1;
		if (n != sizeof(length))
			return 0;
		ring->unsent = bytes_of(current_slot(ring), lesser(length, SLOT_SIZE));
		ring->filled++;
	}
	bytes_split(&ring->unsent, lesser(ring->unsent.len, most), piece);
	return (ssize_t)piece->len;
}
