#include "launcher/installation.h"

#include <errno.h>
#include <sys/file.h>

#include "base/file.h"

#define CLAIMS "/run/airlock"

#define UIDS_PER_SLOT 0x10000U

/* A claim is a symbolic link from the slot's number to the data folder. */
static bool is_claimed_by(int claims, const char *slot, const char *data_path)
{
	struct path target = { 0 };
	if (readlinkat(claims, slot, target.text, sizeof(target.text) - 1) <= 0)
		return false;
	return text_equal(target.text, data_path);
}

static bool find_claim(int claims, const struct strings *taken, const char *data_path,
		       unsigned *slot)
{
	for (size_t i = 0; i < taken->count; i++) {
		uint64_t number;
		if (!text_to_u64(taken->items[i], &number) || number >= SLOT_COUNT)
			continue;
		if (is_claimed_by(claims, taken->items[i], data_path)) {
			*slot = (unsigned)number;
			return true;
		}
	}
	return false;
}

static int claim_free_slot(int claims, const char *data_path, uid_t preferred, unsigned *slot,
			   struct error *err)
{
	unsigned first = preferred >= FIRST_UID ? (preferred - FIRST_UID) / UIDS_PER_SLOT : 0;
	for (unsigned i = 0; i < SLOT_COUNT; i++) {
		*slot = (first + i) % SLOT_COUNT;
		if (symlinkat(data_path, claims, path_of("%u", *slot).text) == 0)
			return 0;
		if (errno != EEXIST)
			break;
	}
	return error_sys(err, "claim a range of user ids in " CLAIMS);
}

int installation_claim(const char *data_path, uid_t preferred, unsigned *slot, struct error *err)
{
	if (folder_ensure(AT_FDCWD, CLAIMS, 0755, err) < 0)
		return -1;
	auto_fd int claims = open(CLAIMS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (claims < 0)
		return error_sys(err, "open " CLAIMS);
	scoped(strings) taken = { 0 };
	if (folder_list(claims, ".", &taken, err) < 0)
		return -1;
	if (find_claim(claims, &taken, data_path, slot))
		return 0;
	return claim_free_slot(claims, data_path, preferred, slot, err);
}

void installation_release(unsigned slot)
{
	unlink(path_of(CLAIMS "/%u", slot).text);
}

uid_t installation_daemon_uid(unsigned slot)
{
	return FIRST_UID + slot * UIDS_PER_SLOT;
}

/* Each cell has four ids, the first of them its VMM's. */
uid_t installation_vmm_uid(unsigned slot, unsigned cell_index)
{
	return installation_daemon_uid(slot) + 4 * (cell_index + 1);
}

uid_t installation_gateway_uid(unsigned slot, unsigned cell_index)
{
	return installation_vmm_uid(slot, cell_index) + 1;
}
