#include "fileserver/volume/ledger.h"

#include "base/text.h"

#define RING_START 64
#define RING_SIZE 4096

struct change {
	uint64_t position; /* after it */
	uint64_t id;
	char name[NAME_MAX + 1];
};

int ledger_open(struct ledger *ledger, int top, bool is_read_only)
{
	int flags = is_read_only ? O_RDONLY : O_RDWR | O_CREAT;
	*ledger = (struct ledger){ openat(top, LEDGER_FILE, flags | O_NOFOLLOW | O_CLOEXEC, 0600) };
	return ledger->fd < 0 ? -1 : 0;
}

static int set_lock(const struct ledger *ledger, short type)
{
	return fcntl(ledger->fd, F_OFD_SETLKW, &(struct flock){ .l_type = type });
}

int ledger_lock(struct ledger *ledger, enum tree_access access)
{
	if (set_lock(ledger, access == TREE_WRITES ? F_WRLCK : F_RDLCK) < 0)
		return -1;
	ledger->head = (struct ledger_head){ 0 };
	if (pread(ledger->fd, &ledger->head, sizeof(ledger->head), 0) >= 0)
		return 0;
	int errnum = errno;
	set_lock(ledger, F_UNLCK);
	return fail_with(errnum);
}

int ledger_save(struct ledger *ledger)
{
	ledger->is_changed = false;
	return fd_write_at(ledger->fd, bytes_of(&ledger->head, sizeof(ledger->head)), 0);
}

void ledger_unlock(struct ledger *ledger)
{
	if (ledger->is_changed)
		ledger_save(ledger);
	set_lock(ledger, F_UNLCK);
}

static uint64_t offset_of_change(uint64_t position)
{
	return RING_START + position % RING_SIZE * sizeof(struct change);
}

/* If the write fails, readers find another position there, and assume that all has changed. */
void ledger_add_change(struct ledger *ledger, uint64_t id, const char *name)
{
	struct change change = { ++ledger->head.position, id };
	text_copy(change.name, name ? name : "");
	fd_write_at(ledger->fd, bytes_of(&change, sizeof(change)),
		    offset_of_change(change.position));
	ledger->is_changed = true;
}

static bool report_change(const struct ledger *ledger, uint64_t position, struct tree *tree)
{
	struct change change;
	ssize_t size =
		pread(ledger->fd, &change, sizeof(change), (off_t)offset_of_change(position));
	if (size != sizeof(change) || change.position != position)
		return false;
	change.name[NAME_MAX] = 0;
	if (change.name[0])
		tree_report_name(tree, change.id, change.name);
	else
		tree_report_file(tree, change.id);
	return true;
}

void ledger_report_changes(const struct ledger *ledger, struct tree *tree)
{
	uint64_t end = ledger->head.position;
	if (end - tree->position > RING_SIZE)
		tree->has_everything_changed = true;
	while (tree->position != end && !tree->has_everything_changed)
		if (!report_change(ledger, ++tree->position, tree))
			tree->has_everything_changed = true;
	tree->position = end;
}
