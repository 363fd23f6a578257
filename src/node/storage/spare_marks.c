#include "node/storage/spare_marks.h"

#include <sys/stat.h>

#include "base/fiber.h"
#include "base/file.h"

static struct path mark_path(const char *machine_id)
{
	return path_of(SPARES "/%s", machine_id);
}

static int create_mark(void *machine_id, struct error *err)
{
	if (mknod(mark_path(machine_id).text, S_IFREG | 0600, 0) < 0)
		return error_sys(err, "mark a spare");
	return file_sync(AT_FDCWD, SPARES, err);
}

int spare_mark(const char *machine_id, struct error *err)
{
	return fiber_offload(create_mark, (void *)machine_id, err);
}

bool spare_is_marked(const char *machine_id)
{
	return file_exists(AT_FDCWD, mark_path(machine_id).text);
}

void spare_unmark(const char *machine_id)
{
	unlink(mark_path(machine_id).text);
}
