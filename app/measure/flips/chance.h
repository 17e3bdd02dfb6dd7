#ifndef SB_MEASURE_FLIPS_CHANCE_H
#define SB_MEASURE_FLIPS_CHANCE_H

#include <math.h>

/* The chance that a rerun picks the runner-up, which trails by `gap`. `noise` is E|Δ|, the mean
 * size of the change in a gap between two runs, as `fliprate` reports it. The change is taken to be
 * normal, with a deviation of noise·sqrt(π/2). Without noise even an exact tie stays as it is. */
static inline double flip_chance(double gap, double noise) {
    return noise > 0 ? erfc(gap / (noise * sqrt(M_PI))) / 2 : 0;
}

#endif
