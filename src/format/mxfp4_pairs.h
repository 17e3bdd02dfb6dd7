/* safetensors keeps an MXFP4 tensor as two of bytes: NAME_blocks has 16 for each 32 weights, which
 * are neighbours two by two, and NAME_scales has their exponent. */
#ifndef SB_FORMAT_MXFP4_PAIRS_H
#define SB_FORMAT_MXFP4_PAIRS_H

#include "format/catalogue.h"

/* Makes each such NAME_blocks a tensor of type MXFP4, and claims its scales. */
sb_status sb_mxfp4_pairs_join(sb_catalogue *catalogue, sb_error *error);

/* For sb_catalogue_read(): whole blocks of a joined tensor, as GGUF would store them. */
sb_status sb_mxfp4_pairs_read(const sb_catalogue *catalogue, const sb_stored_tensor *tensor,
                              uint64_t offset, size_t length, uint8_t *blocks, sb_error *error);

#endif
