/* The entries of each sb_grid. */
#ifndef SB_MATH_QUANTISED_GRIDS_H
#define SB_MATH_QUANTISED_GRIDS_H

#include <stdint.h>

extern const uint32_t sb_iq3_s_grid[512], sb_iq3_xxs_grid[256];
extern const uint32_t sb_iq2_s_grid[1024], sb_iq2_xs_grid[512], sb_iq2_xxs_grid[256];

/* Twice over: the second half has the top bit of every code set. */
extern const uint32_t sb_iq1_grid[4096];

#endif
