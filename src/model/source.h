/* Where weights come from: files, or a seeded generator. A source hands over rows in canonical
 * order and in whatever type it has them; the loader converts, checks, hashes and packs them. */
#ifndef SB_MODEL_SOURCE_H
#define SB_MODEL_SOURCE_H

#include "math/formats.h"
#include "model/config.h"
#include "samebits/model.h"

typedef struct {
    const char *name;        /* for messages; valid until the next select() */
    sb_type type;            /* its blocks divide the weight's columns */
    float shift;             /* to be added to a vector: 1 for a gain that is stored less 1 */
    float (*convert)(float); /* NULL, or what to apply to a vector */
    bool scattered;          /* a read of many rows costs little more than a read of few */
    bool has_factor;         /* NVFP4 may have one for a whole matrix */
    float factor;
} sb_source_tensor;

/* An implementation has this as its first member. */
typedef struct sb_source sb_source;
struct sb_source {
    /* Finds a weight, checks its shape, and makes it the one that read() reads. It is cheap: the
     * loader selects every weight once to plan, and again to load. */
    sb_status (*select)(sb_source *source, const sb_weight *weight, sb_source_tensor *tensor,
                        sb_error *error);

    /* Several threads call this at once. */
    sb_status (*read)(const sb_source *source, size_t first_row, size_t count, void *rows,
                      sb_error *error);

    /* Fails if the source holds a weight that was never selected. May be NULL. */
    sb_status (*check_all_selected)(const sb_source *source, sb_error *error);
};

/* Finishes and checks the config, and loads its weights. `options` may be NULL. */
sb_status sb_model_from_source(const sb_config *config, sb_source *source,
                               const sb_model_options *options, sb_model **out, sb_error *error);

#endif
