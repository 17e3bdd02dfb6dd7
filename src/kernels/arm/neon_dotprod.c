#include "kernels/arm/neon_dotprod.h"

#include "kernels/simd/quantised_tiles.h"

#define ENTRY(function, type) [type] = function##_##type,

void sb_multiply_by_dotprod(sb_type type, const sb_tile *tile, row_taker *taker) {
    static void (*const tiles[SB_TYPE_COUNT])(const sb_tile *, row_taker *) = {
        SB_QUANTISED_TYPES(ENTRY, multiply_offering)};
    tiles[type](tile, taker);
}

void sb_kernels_install_neon_dotprod(sb_kernels *kernels) {
    install_quantised_tiles(kernels);
}
