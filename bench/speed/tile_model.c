/* The tiles of many rows, each as a function that tile_model.py can find. It includes a table's
 * source file before this one, and has GCC drop the rest of that table. */
#define PROBE __attribute__((used))

#ifdef SB_KERNELS_SIMD_QUANTISED_PROGRESS_H
SB_INLINE void multiply_as(sb_type type, int zero_code, tile_progress *progress) {
    quantised_form form = form_of(type);
    form.has_zero &= !SB_SIGNED_CODES;
#ifdef SB_KERNELS_SIMD_QUANTISED_TILES_H
    multiply_kept_as(form, zero_code, *progress);
#else
    take_rows_as(form, progress);
#endif
}

PROBE static void probe_Q8_0(int zero_code, tile_progress *progress) {
    multiply_as(SB_TYPE_Q8_0, zero_code, progress);
}

PROBE static void probe_Q4_K(int zero_code, tile_progress *progress) {
    multiply_as(SB_TYPE_Q4_K, zero_code, progress);
}
#endif

#ifdef SB_KERNELS_SIMD_FLOAT_TILES_H
PROBE static void probe_F32(patch *at) {
    multiply_patches(FROM_F32, TALL_ROWS, TALL_VECTORS, at, at->tile->rows);
}

PROBE static void probe_BF16(patch *at) {
    weight_form form = SB_WIDEN_FROM_ROWS < INT32_MAX ? FROM_WIDENED_BF16 : FROM_BF16;
    multiply_patches(form, TALL_ROWS, TALL_VECTORS, at, at->tile->rows);
}
#endif
