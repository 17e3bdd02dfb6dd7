/* What the golden cases of single operations share. */
#ifndef SB_SELFTEST_GOLDEN_BENCH_H
#define SB_SELFTEST_GOLDEN_BENCH_H

#include "selftest/golden.h"

enum {
    ROW = 4201, /* longer than a block of a row sum */
    VALUES = 2 * ROW,
};

typedef struct {
    sb_device *device;
    sb_error *error;
    uint64_t random;
    float x[VALUES], w[VALUES], z[VALUES], y[VALUES]; /* y is the result */
} workbench;

typedef struct {
    const char *name;
    sb_status (*run)(workbench *, int variant);
    int variant;
} operation;

/* Either sign, and any significand, times a power of two in this range. -127 gives subnormals. */
void sb_golden_fill(workbench *self, float *values, size_t count, int lowest, int highest);

/* Fills x with every magnitude, and with values that are not finite. */
void sb_golden_fill_with_everything(workbench *self);

sb_status sb_golden_check_operation(sb_golden *self, operation chosen);

#endif
