#include "agent/files/ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"
#include "wire/agent_protocol.h"

#define SLOTS 2
#define SLOT_SIZE AGENT_READ_MAX

int shelf_open(struct shelf *shelf)
{
	void *slots = mmap(NULL, SLOTS * SLOT_SIZE, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	*shelf = (struct shelf){ slots == MAP_FAILED ? NULL : slots };
	return shelf->slots ? 0 : -1;
}

void shelf_keep_from_children(struct shelf *shelf)
{
	madvise(shelf->slots, SLOTS * SLOT_SIZE, MADV_DONTFORK);
}

void shelf_clear(struct shelf *shelf)
{
	if (shelf->slots)
		munmap(take(shelf->slots), SLOTS * SLOT_SIZE);
}

static uint8_t *current_slot(const struct shelf *shelf)
{
	return shelf->slots + shelf->filled % SLOTS * SLOT_SIZE;
}

int shelf_hand_over(struct shelf *shelf, int socket)
{
	size_t length = shelf->used;
	shelf->filled += length > 0;
	shelf->used = 0;
	return !length || write(socket, &length, sizeof(length)) == sizeof(length) ? 0 : -1;
}

uint8_t *shelf_room(struct shelf *shelf, int socket, size_t at_least, size_t *size)
{
	if (SLOT_SIZE - shelf->used < at_least && shelf_hand_over(shelf, socket) < 0)
		return NULL;
	if (shelf->filled - shelf->freed == SLOTS) {
		if (read(socket, &(char){ 0 }, 1) != 1)
			return NULL;
		shelf->freed++;
	}
	*size = SLOT_SIZE - shelf->used;
	return current_slot(shelf) + shelf->used;
}

ssize_t shelf_take(struct shelf *shelf, int socket, size_t most, struct bytes *piece)
{
	if (!shelf->unsent.len) {
		size_t length;
		if (shelf->freed != shelf->filled && write(socket, "", 1) == 1)
			shelf->freed++;
		/* A service that exits before it has read all our bytes resets the socket. */
		ssize_t n = read(socket, &length, sizeof(length));
		if (n != sizeof(length))
			return n < 0 && errno == EAGAIN ? -1 : 0;
		shelf->unsent = bytes_of(current_slot(shelf), lesser(length, SLOT_SIZE));
		shelf->filled++;
	}
	bytes_split(&shelf->unsent, lesser(shelf->unsent.len, most), piece);
	return (ssize_t)piece->len;
}
