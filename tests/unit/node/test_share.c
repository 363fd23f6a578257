#include <fcntl.h>
#include <stdlib.h>

#include "share/folder/git_guard.h"
#include "unit.h"
#include "wire/lock_ranges.h"

static void git_guard_protects_what_git_would_run(void **state)
{
	static const struct {
		const char *path;
		bool is_protected;
	} cases[] = {
		{ "/r/.git", true },
		{ "/r/.git/hooks/pre-commit", true },
		{ "/r/.GIT/Hooks/x", true },
		{ "/r/.git/config", true },
		{ "/r/.git/config.lock", true },
		{ "/r/.git/config.worktree", true },
		{ "/r/.git/commondir", true },
		{ "/r/.git/modules/a/b/config", true },
		{ "/r/.git/worktrees/w/commondir", true },
		{ "/r/sub/.git/hooks", true },
		{ "/r/.git/index", false },
		{ "/r/.git/refs/heads/config", false },
		{ "/r/.git/modules/a/HEAD", false },
		{ "/r/.github/hooks", false },
		{ "/r/config", false },
	};
	FOREACH(row, cases)
		if (git_guard_protects(row->path, CHANGE_OF_FILE) != row->is_protected)
			fail_msg("wrong verdict for %s", row->path);
	assert_true(git_guard_protects("/r/.git/modules", CHANGE_OF_SUBTREE));
}

#define BYTES 12

static uint64_t type_at(const struct lock_ranges *ranges, uint64_t byte)
{
	uint64_t type = F_UNLCK;
	for (size_t i = 0; i < ranges->count; i++) {
		if (ranges->items[i].first > byte || ranges->items[i].last < byte)
			continue;
		assert_int_equal(type, F_UNLCK); /* no two overlap */
		type = ranges->items[i].type;
	}
	return type;
}

static void lock_ranges_agree_with_a_type_for_each_byte(void **state)
{
	static const uint64_t types[] = { F_RDLCK, F_WRLCK, F_UNLCK };
	uint64_t model[BYTES];
	FOREACH(type, model)
		*type = F_UNLCK;
	scoped(lock_ranges) ranges = { 0 };
	unsigned seed = 1;
	for (int step = 0; step < 20000; step++) {
		struct lock_range range = { .first = (uint64_t)rand_r(&seed) % BYTES };
		range.last = range.first + (uint64_t)rand_r(&seed) % (BYTES - range.first);
		range.type = types[(size_t)rand_r(&seed) % COUNT(types)];
		lock_ranges_apply(&ranges, &range);
		for (uint64_t byte = range.first; byte <= range.last; byte++)
			model[byte] = range.type;
		for (uint64_t byte = 0; byte < BYTES; byte++)
			assert_int_equal(type_at(&ranges, byte), model[byte]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(git_guard_protects_what_git_would_run),
		cmocka_unit_test(lock_ranges_agree_with_a_type_for_each_byte),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
