/* Turns a function of (type, tile) into the kernels of a table, so that each copy is compiled with
 * its type as a constant. */
#ifndef SB_KERNELS_FOR_EACH_TYPE_H
#define SB_KERNELS_FOR_EACH_TYPE_H

#include "kernels/kernels.h"

#define SB_FLOAT_TYPES(apply, function)                                                            \
    apply(function, SB_TYPE_F32) apply(function, SB_TYPE_F16) apply(function, SB_TYPE_BF16)

/* clang-format off */
#define SB_QUANTISED_TYPES(apply, f) \
    apply(f, SB_TYPE_Q8_0) apply(f, SB_TYPE_Q4_0) apply(f, SB_TYPE_Q4_1) \
    apply(f, SB_TYPE_Q5_0) apply(f, SB_TYPE_Q5_1) apply(f, SB_TYPE_IQ4_NL) \
    apply(f, SB_TYPE_Q4_K) apply(f, SB_TYPE_Q5_K) apply(f, SB_TYPE_Q6_K) \
    apply(f, SB_TYPE_IQ4_XS) apply(f, SB_TYPE_Q3_K) apply(f, SB_TYPE_Q2_K) \
    apply(f, SB_TYPE_IQ3_S) apply(f, SB_TYPE_IQ3_XXS) apply(f, SB_TYPE_IQ2_XXS) \
    apply(f, SB_TYPE_IQ2_XS) apply(f, SB_TYPE_IQ2_S) apply(f, SB_TYPE_IQ1_S) \
    apply(f, SB_TYPE_IQ1_M) apply(f, SB_TYPE_MXFP4) apply(f, SB_TYPE_NVFP4) \
    apply(f, SB_TYPE_TQ1_0) apply(f, SB_TYPE_TQ2_0)
/* clang-format on */

#define SB_SPECIALISE(function, type)                                                              \
    static void function##_##type(const sb_tile *tile) {                                           \
        function(type, tile);                                                                      \
    }

#define SB_INSTALL(function, type) kernels->multiply[type] = function##_##type;

#endif
