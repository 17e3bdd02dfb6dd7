/* Vectors for a stream of texts of any length, in order, in memory that does not grow with it. */
#ifndef SB_EMBED_EMBED_H
#define SB_EMBED_EMBED_H

#include "models/session.h"
#include "samebits/embed.h"

typedef struct {
    model_settings model;
    sb_embed_request request; /* without inputs */
    char **texts;             /* without any, the lines of stdin */
    size_t text_count;
    const char *output; /* a .npy file, or NULL for JSON lines, which go to `print` */
    bool overwrite;     /* what a stopped run has kept of it */
    bool (*print)(const char *lines, size_t length); /* false stops the work */
    const observer *observer;
} embed_options;

/* A bad text ends the work, once those before it are written. */
sb_status embed_run(const embed_options *options, sb_error *error);

#endif
