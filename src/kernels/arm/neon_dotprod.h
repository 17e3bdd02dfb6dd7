/* The SDOT tiles, for the I8MM table to build on. */
#ifndef SB_KERNELS_ARM_NEON_DOTPROD_H
#define SB_KERNELS_ARM_NEON_DOTPROD_H

#define SB_HAVE_DOTPROD
#include "kernels/arm/vec_neon.h"

#include "kernels/simd/quantised_progress.h"

/* Unpacks the weights, and multiplies every row that `taker` leaves. */
void sb_multiply_by_dotprod(sb_type type, const sb_tile *tile, row_taker *taker);

#endif
