#define SB_HAVE_VNNI
#include "kernels/x86/vec_avx2.h"

#include "kernels/simd/quantised_tiles.h"

void sb_kernels_install_avx_vnni(sb_kernels *kernels) {
    install_quantised_tiles(kernels);
}
