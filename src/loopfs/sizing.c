#include "loopfs/sizing.h"

#define PERIOD SECONDS(2)
#define BURST (HEADROOM / 4)
#define SHORTAGE_IGNORED MIB(8)
#define SURPLUS_IGNORED MIB(16)

static void advance(struct sizing *sizing, uint64_t level, int64_t now)
{
	if (now < sizing->period_ends)
		return;
	bool is_first = !sizing->period_ends;
	sizing->period_ends = now + PERIOD;
	sizing->lowest_level[1] = is_first ? level : sizing->lowest_level[0];
	sizing->highest_need[1] = sizing->highest_need[0];
	sizing->lowest_level[0] = level;
	sizing->highest_need[0] = 0;
}

/* Growing takes a commit, which is slow under heavy writes. So a burst gets room to go on for as
 * long again, but only a share of the host's, or it would bring the host to its reserve early. */
static uint64_t need_of(const struct btrfs_space *space, uint64_t rise, uint64_t host_free)
{
	if (rise < BURST && space->pending < BURST)
		return space->used + HEADROOM;
	return space->used + space->pending + HEADROOM + lesser(rise, host_free / 4);
}

uint64_t sizing_decide(struct sizing *sizing, const struct btrfs_space *space, uint64_t host_free,
		       int64_t now)
{
	uint64_t level = space->used + space->pending;
	advance(sizing, level, now);
	sizing->lowest_level[0] = lesser(sizing->lowest_level[0], level);
	uint64_t rise = level - lesser(sizing->lowest_level[0], sizing->lowest_level[1]);
	uint64_t need = need_of(space, rise, host_free);
	sizing->highest_need[0] = greater(sizing->highest_need[0], need);
	if (need >= space->size + SHORTAGE_IGNORED)
		return need;

	uint64_t recent_need = greater(sizing->highest_need[0], sizing->highest_need[1]);
	if (recent_need + SURPLUS_IGNORED <= space->size)
		return recent_need;
	return space->size;
}
