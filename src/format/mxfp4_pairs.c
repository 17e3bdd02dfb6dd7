#include "format/mxfp4_pairs.h"

#include "base/error.h"
#include "base/util.h"

#include <stdio.h>
#include <string.h>

enum { CODE_BYTES = 16, BLOCK_BYTES = 1 + CODE_BYTES, BLOCK_WEIGHTS = 2 * CODE_BYTES };

static bool holds_bytes(const sb_stored_tensor *tensor) {
    return tensor && tensor->foreign_type && strcmp(tensor->foreign_type, "U8") == 0;
}

static sb_stored_tensor *find_scales(const sb_catalogue *catalogue, const char *name) {
    const char *suffix = strrchr(name, '_');
    char scales[256];
    if (!suffix || strcmp(suffix, "_blocks") != 0 || strlen(name) >= sizeof scales)
        return NULL;
    snprintf(scales, sizeof scales, "%.*s_scales", (int)(suffix - name), name);
    return sb_catalogue_find(catalogue, scales);
}

static sb_status join(sb_stored_tensor *codes, sb_stored_tensor *scales, sb_error *error) {
    sb_shape shape = codes->shape;
    bool fit = shape.rank > 1 && shape.extents[--shape.rank] == CODE_BYTES &&
               sb_shape_equal(&shape, &scales->shape);
    uint64_t most = BLOCK_WEIGHTS;
    for (uint32_t i = 0; fit && i < shape.rank; i++)
        fit = shape.extents[i] && !__builtin_mul_overflow(most, shape.extents[i], &most);
    uint64_t blocks = most / BLOCK_WEIGHTS;
    if (!fit ||
        (!codes->memory && (codes->bytes != blocks * CODE_BYTES || scales->bytes != blocks)))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "tensor %s must have 16 bytes for each byte of %s, as MXFP4 does",
                       codes->name, scales->name);
    shape.extents[shape.rank - 1] *= BLOCK_WEIGHTS;
    codes->shape = shape;
    codes->type = SB_TYPE_MXFP4;
    codes->foreign_type = NULL;
    codes->bytes = blocks * BLOCK_BYTES;
    codes->scales = scales;
    scales->bytes = blocks;
    scales->claimed = true;
    return SB_OK;
}

sb_status sb_mxfp4_pairs_join(sb_catalogue *catalogue, sb_error *error) {
    for (size_t i = 0; i < catalogue->tensor_count; i++) {
        sb_stored_tensor *codes = &catalogue->tensors[i];
        sb_stored_tensor *scales = holds_bytes(codes) ? find_scales(catalogue, codes->name) : NULL;
        if (holds_bytes(scales))
            SB_TRY(join(codes, scales, error));
    }
    return SB_OK;
}

/* GGUF's byte i has weights i and i + 16. */
static void make_block(uint8_t *restrict block, const uint8_t *restrict codes, uint8_t exponent) {
    block[0] = exponent;
    for (size_t i = 0; i < CODE_BYTES / 2; i++) {
        unsigned early = codes[i], late = codes[CODE_BYTES / 2 + i];
        block[1 + 2 * i] = (uint8_t)((early & 0x0F) | late << 4);
        block[2 + 2 * i] = (uint8_t)(early >> 4 | (late & 0xF0));
    }
}

sb_status sb_mxfp4_pairs_read(const sb_catalogue *catalogue, const sb_stored_tensor *tensor,
                              uint64_t offset, size_t length, uint8_t *blocks, sb_error *error) {
    enum { CHUNK = 1024 };
    uint8_t codes[CHUNK][CODE_BYTES], exponents[CHUNK];
    sb_stored_tensor plain = *tensor;
    plain.scales = NULL;
    uint64_t end = (offset + length) / BLOCK_BYTES;
    for (uint64_t first = offset / BLOCK_BYTES; first < end; first += CHUNK) {
        size_t count = (size_t)SB_MIN(end - first, (uint64_t)CHUNK);
        SB_TRY(sb_catalogue_read(catalogue, &plain, first * CODE_BYTES, count * CODE_BYTES, codes,
                                 error));
        SB_TRY(sb_catalogue_read(catalogue, tensor->scales, first, count, exponents, error));
        for (size_t i = 0; i < count; i++, blocks += BLOCK_BYTES)
            make_block(blocks, codes[i], exponents[i]);
    }
    return SB_OK;
}
