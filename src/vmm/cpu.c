#include "vmm/cpu.h"

#include <cpuid.h>
#include <time.h>
#include <x86intrin.h>

#include "base/encoding.h"
#include "base/text.h"

struct leaf {
	unsigned a, b, c, d;
};

static struct leaf leaf(unsigned number, unsigned subleaf)
{
	struct leaf registers = { 0 };
	__get_cpuid_count(number, subleaf, &registers.a, &registers.b, &registers.c, &registers.d);
	return registers;
}

struct cpu_identity cpu_identity(void)
{
	struct leaf maker = leaf(0, 0);
	struct leaf basic = leaf(1, 0);
	struct leaf extended = leaf(0x80000001, 0);
	struct leaf structured = leaf(7, 0);
	struct leaf further = leaf(7, 1);
	struct leaf saved_state = leaf(0xd, 0);

	unsigned vendor[] = { maker.b, maker.d, maker.c, 0 };
	unsigned family = (basic.a >> 8 & 0xf) + (basic.a >> 20 & 0xff);
	unsigned model = (basic.a >> 4 & 0xf) | (basic.a >> 12 & 0xf0);
	/* Leaf 7's EDX is left out: microcode updates add mitigation controls to it. */
	unsigned features[] = {
		basic.c, basic.d, extended.c, extended.d, structured.b, structured.c, saved_state.a,
	};
	unsigned further_features[] = { further.a, further.d };
	struct cpu_identity identity;
	text_print(identity.text, "%s-%u-%u-%.12s+%.8s", (const char *)vendor, family, model,
		   digest_of(bytes_of(features, sizeof(features))).hex,
		   digest_of(bytes_of(further_features, sizeof(further_features))).hex);
	return identity;
}

bool cpu_identity_fits(const char *saved, const char *here)
{
	if (!here)
		return false;
	const char *rest = text_after(here, saved);
	return rest && (!*rest || *rest == '+');
}

const struct cpu_features cpu_mask[] = {
	/* VMX and SVM: nesting would put much more of the host's KVM in a guest's reach. */
	{ 1, 0, "ecx", 1U << 5 },
	{ 0x80000001, 0, "ecx", 1U << 2 },
	/* AMX, and the saved state of its tiles. Up to 1.18, Firecracker's snapshots leave out the
	 * XFD registers, so a restored guest loses its tiles (its issue 6302). */
	{ 7, 0, "edx", 1U << 22 | 1U << 24 | 1U << 25, .has_subleaves = true },
	{ 7, 1, "eax", 1U << 21, .has_subleaves = true },
	{ 7, 1, "edx", 1U << 8, .has_subleaves = true },
	{ 0xd, 0, "eax", 1U << 17 | 1U << 18, .has_subleaves = true },
	{ 0 },
};

void cpu_mask_write(struct buffer *out)
{
	for (const struct cpu_features *row = cpu_mask; row->bits; row++)
		buffer_printf(out, " %x.%x.%s-%x", row->leaf, row->subleaf, row->reg, row->bits);
}

bool cpu_has_leaf(unsigned number, unsigned subleaf)
{
	struct leaf registers = leaf(number, subleaf);
	return registers.a || registers.b || registers.c || registers.d;
}

bool cpu_has_virtualization(void)
{
	const unsigned vmx = 1U << 5, svm = 1U << 2;
	return leaf(1, 0).c & vmx || leaf(0x80000001, 0).c & svm;
}

struct reading {
	uint64_t ticks, ns;
};

/* Reads the TSC and the monotonic clock together. The tightest of a few tries counts, since any one
 * may be interrupted. */
static struct reading read_both_clocks(void)
{
	struct reading best = { 0 };
	uint64_t tightest = UINT64_MAX;
	for (int i = 0; i < 16; i++) {
		struct timespec now;
		uint64_t before = __rdtsc();
		clock_gettime(CLOCK_MONOTONIC, &now);
		uint64_t spread = __rdtsc() - before;
		if (spread < tightest)
			best = (struct reading){
				before + spread / 2,
				(uint64_t)(now.tv_sec * 1000000000 + now.tv_nsec),
			};
		tightest = lesser(tightest, spread);
	}
	return best;
}

uint64_t cpu_tsc_khz(void)
{
	static uint64_t khz;
	if (!khz) {
		struct reading first = read_both_clocks();
		nanosleep(&(struct timespec){ .tv_nsec = 20000000 }, NULL);
		struct reading second = read_both_clocks();
		khz = (second.ticks - first.ticks) * 1000000 / greater(second.ns - first.ns, 1);
	}
	return khz;
}
