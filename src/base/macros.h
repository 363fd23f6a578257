/* The few macros that every part of Airlock uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FOREACH(item, array) \
	for (typeof(&(array)[0]) item = (array); item < (array) + COUNT(array); item++)

#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

#define lesser(a, b) ((a) < (b) ? (a) : (b))
#define greater(a, b) ((a) > (b) ? (a) : (b))

#define KIB(n) ((uint64_t)(n) << 10)
#define MIB(n) ((uint64_t)(n) << 20)

#define PRINTF(text, first) __attribute__((format(printf, text, first)))

/* `DEFINE_OWNED(vm, vm_free)` lets a scope own one: `owned(vm) vm = vm_new();`. */
#define DEFINE_OWNED(type, release)                                  \
	static inline void type##_leaves_scope(struct type **object) \
	{                                                            \
		release(*object);                                    \
	}                                                            \
	struct type
#define owned(type) __attribute__((cleanup(type##_leaves_scope))) struct type *

/* A value whose parts `type_clear` releases at the end of the scope. */
#define scoped(type) __attribute__((cleanup(type##_clear))) struct type

/* Hands a pointer over, leaving NULL behind. */
#define take(pointer)                               \
	({                                          \
		typeof(pointer) taken_ = (pointer); \
		(pointer) = NULL;                   \
		taken_;                             \
	})
