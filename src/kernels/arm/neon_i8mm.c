/* SMMLA multiplies eight inputs of two rows by those of two outputs, which is twice the work of an
 * SDOT. Its lanes are row 0 by outputs 0 and 1, and then row 1 by the same. Scales and sums keep
 * that order, so that nothing is shuffled in the inner loop.
 *
 * The SDOT tiles unpack the weights, and take the rows that fill no patch here. */
#include "kernels/arm/neon_dotprod.h"

#include "kernels/for_each_type.h"

enum {
    EIGHTS = SB_GROUP / 8,
    ROW_PAIRS = 2, /* in a patch */
    OUTPUT_PAIRS = 4,
    PATCH_ROWS = 2 * ROW_PAIRS,
    PATCH_SUMS = ROW_PAIRS * OUTPUT_PAIRS,
    FEWEST_ROWS = 2 * PATCH_ROWS, /* that repay the pairing of the weights */
};

/* A group of two outputs, or of two rows. */
typedef struct {
    int8x16_t levels[EIGHTS];
    vf scales[2];  /* for each run; rows have one for both */
    vf offsets[2]; /* for each run: the outputs' minimums, or the rows' scaled sums */
} paired_group;

SB_INLINE vu low_halves(vu a, vu b) {
    return (vu)vzip1q_u64((uint64x2_t)a, (uint64x2_t)b);
}

SB_INLINE vu high_halves(vu a, vu b) {
    return (vu)vzip2q_u64((uint64x2_t)a, (uint64x2_t)b);
}

/* Makes two pairs of a vector's four outputs. */
SB_INLINE void pair_outputs(quantised_form form, const unpacked_group *kept, size_t vector,
                            paired_group *pairs) {
    SB_UNROLL
    for (size_t e = 0; e < EIGHTS; e++) {
        vf first = (vf)kept->codes[2 * e][vector], second = (vf)kept->codes[2 * e + 1][vector];
        pairs[0].levels[e] = (int8x16_t)vf_zip_low(first, second);
        pairs[1].levels[e] = (int8x16_t)vf_zip_high(first, second);
    }
    SB_UNROLL
    for (size_t run = 0; run < form.runs; run++) {
        vu scale = (vu)kept->factors[run][vector].scale;
        pairs[0].scales[run] = (vf)low_halves(scale, scale);
        pairs[1].scales[run] = (vf)high_halves(scale, scale);
        if (form.has_minimum) {
            vu minimum = (vu)kept->factors[run][vector].minimum;
            pairs[0].offsets[run] = (vf)low_halves(minimum, minimum);
            pairs[1].offsets[run] = (vf)high_halves(minimum, minimum);
        }
    }
}

SB_INLINE void pair_rows(quantised_form form, const sb_int8_group *a, const sb_int8_group *b,
                         paired_group *pair) {
    SB_UNROLL
    for (size_t e = 0; e < EIGHTS; e += 2) {
        vu first = vu_load(&a->levels[8 * e]), second = vu_load(&b->levels[8 * e]);
        pair->levels[e] = (int8x16_t)low_halves(first, second);
        pair->levels[e + 1] = (int8x16_t)high_halves(first, second);
    }
    pair->scales[0] = (vf){a->scale, a->scale, b->scale, b->scale};
    SB_UNROLL
    for (size_t run = 0; run < form.runs; run++)
        if (form.has_minimum)
            pair->offsets[run] =
                (vf)low_halves((vu)scaled_sum(form, a, run), (vu)scaled_sum(form, b, run));
}

SB_INLINE void add_paired_run(quantised_form form, const paired_group *x, const paired_group *w,
                              size_t run, vf *sums) {
    int32x4_t dots[PATCH_SUMS];
    SB_UNROLL
    for (size_t i = 0; i < PATCH_SUMS; i++)
        dots[i] = (int32x4_t)vi_dot_from(0);
    size_t eights = EIGHTS / form.runs;
    SB_UNROLL
    for (size_t done = 0; done < eights; done++) {
        size_t e = run * eights + done;
        SB_UNROLL
        for (size_t i = 0; i < PATCH_SUMS; i++)
            dots[i] =
                vmmlaq_s32(dots[i], x[i / OUTPUT_PAIRS].levels[e], w[i % OUTPUT_PAIRS].levels[e]);
    }
    SB_UNROLL
    for (size_t i = 0; i < PATCH_SUMS; i++) {
        const paired_group *rows = &x[i / OUTPUT_PAIRS], *outputs = &w[i % OUTPUT_PAIRS];
        vf dot = vf_from_dot((vi)dots[i]);
        sums[i] = vf_fma(dot, outputs->scales[run] * rows->scales[0], sums[i]);
        if (form.has_minimum)
            sums[i] = vf_fma(outputs->offsets[run], rows->offsets[run], sums[i]);
    }
}

SB_INLINE void fold_pairs(const vf *sums, float *y, size_t y_stride, sb_fold fold) {
    SB_UNROLL
    for (size_t i = 0; i < PATCH_SUMS; i += 2) {
        float *at = y + i / OUTPUT_PAIRS * 2 * y_stride + i % OUTPUT_PAIRS * 2;
        vf_fold(at, (vf)low_halves((vu)sums[i], (vu)sums[i + 1]), fold);
        vf_fold(at + y_stride, (vf)high_halves((vu)sums[i], (vu)sums[i + 1]), fold);
    }
}

/* Moves `progress` past PATCH_ROWS rows. */
SB_INLINE void multiply_paired_rows(quantised_form form, paired_group (*w)[SB_PANEL / 2],
                                    tile_progress *progress) {
    const sb_tile *tile = progress->tile;
    size_t groups = tile->depth / SB_GROUP;
    paired_group x[SB_BLOCK_GROUPS][ROW_PAIRS];
    for (size_t g = 0; g < groups; g++) {
        prefetch_share(progress);
        SB_UNROLL
        for (size_t p = 0; p < ROW_PAIRS; p++) {
            const uint8_t *row =
                (const uint8_t *)tile->x + (progress->row + 2 * p) * tile->x_stride;
            const sb_int8_group *a = (const void *)row, *b = (const void *)(row + tile->x_stride);
            pair_rows(form, a + g, b + g, &x[g][p]);
        }
    }
    for (size_t pair = 0; pair < SB_PANEL / 2; pair += OUTPUT_PAIRS) {
        vf sums[PATCH_SUMS];
        SB_UNROLL
        for (size_t i = 0; i < PATCH_SUMS; i++)
            sums[i] = vf_splat(0);
        for (size_t g = 0; g < groups; g++) {
            SB_UNROLL
            for (size_t run = 0; run < form.runs; run++)
                add_paired_run(form, x[g], &w[g][pair], run, sums);
        }
        fold_pairs(sums, tile->y + progress->row * tile->y_stride + 2 * pair, tile->y_stride,
                   tile->fold);
    }
    progress->row += PATCH_ROWS;
}

SB_INLINE void take_rows_as(quantised_form form, tile_progress *progress) {
    paired_group w[SB_BLOCK_GROUPS][SB_PANEL / 2];
    for (size_t g = 0; g < progress->tile->depth / SB_GROUP; g++)
        for (size_t vector = 0; vector < SB_PANEL_VECTORS; vector++)
            pair_outputs(form, &progress->kept[g], vector, &w[g][2 * vector]);
    while (progress->row + PATCH_ROWS <= progress->tile->rows)
        multiply_paired_rows(form, w, progress);
}

static void take_rows(quantised_form form, tile_progress *progress) {
    if (progress->row + FEWEST_ROWS <= progress->tile->rows)
        SB_WITH_CONSTANT_FORM(take_rows_as, form, progress);
}

SB_INLINE void multiply_in_pairs(sb_type type, const sb_tile *tile) {
    sb_multiply_by_dotprod(type, tile, take_rows);
}

SB_QUANTISED_TYPES(SB_SPECIALISE, multiply_in_pairs)

void sb_kernels_install_neon_i8mm(sb_kernels *kernels) {
    SB_QUANTISED_TYPES(SB_INSTALL, multiply_in_pairs)
}
