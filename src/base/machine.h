/* What this process may use of the machine. None of it can change an answer. */
#ifndef SB_BASE_MACHINE_H
#define SB_BASE_MACHINE_H

#include "samebits/base.h"

/* CPU capabilities, beside the SB_FEATURE_* bits. */
enum {
    SB_CPU_AVX2 = 1 << 8,   /* with FMA and F16C */
    SB_CPU_AVX512 = 1 << 9, /* F, BW, DQ and VL */
    SB_CPU_NEON = 1 << 10,
    SB_CPU_AVX_VNNI = 1 << 11,
};

uint32_t sb_machine_features(void);

/* Follows CPU affinity and the cgroup quota. */
uint32_t sb_machine_threads(void);

/* Physical memory, or the lowest limit of a cgroup, `ulimit -v` or `ulimit -d`. */
uint64_t sb_machine_memory(void);

/* What those two ulimits leave. They count all that is mapped, whether or not it is touched. */
uint64_t sb_machine_free_addresses(void);

/* How much memory this process can still fill, as far as the system says, without being killed. */
uint64_t sb_machine_free_memory(void);

/* The most that this process has had resident. */
uint64_t sb_machine_peak_memory(void);

#endif
