#ifndef SB_BASE_UTIL_H
#define SB_BASE_UTIL_H

#include <stddef.h>
#include <stdint.h>

#define SB_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SB_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For a function that is a template: each caller passes a constant, which should fold away. */
#define SB_ALWAYS_INLINE static inline __attribute__((always_inline))

static inline size_t sb_divide_up(size_t value, size_t unit) {
    return (value + unit - 1) / unit;
}

static inline size_t sb_round_up(size_t value, size_t unit) {
    return sb_divide_up(value, unit) * unit;
}

static inline uint64_t sb_common_divisor(uint64_t a, uint64_t b) {
    return b ? sb_common_divisor(b, a % b) : a;
}

#endif
