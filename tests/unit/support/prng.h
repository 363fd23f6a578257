/* Random numbers that a seed repeats. */
#pragma once

#include <stdint.h>

/* `prng` is the generator's state, which starts as the seed. */
static inline unsigned prng_below(uint64_t *prng, unsigned bound)
{
	*prng = *prng * 6364136223846793005 + 1442695040888963407;
	return (unsigned)(*prng >> 33) % bound;
}

#define PICK(prng, array) ((array)[prng_below(prng, COUNT(array))])
