/* The source that reads safetensors and GGUF. It finds each weight by its family's origins. */
#ifndef SB_MODEL_FILES_FILE_SOURCE_H
#define SB_MODEL_FILES_FILE_SOURCE_H

#include "model/files/placement.h"
#include "model/source.h"

typedef struct {
    sb_source base;
    const sb_catalogue *catalogue;
    const sb_config *config;
    const sb_family *family;
    bool gguf;
    const char *prefix, *head_prefix; /* of Hugging Face's names */
    sb_placement selected;
} sb_file_source;

/* Borrows the catalogue and the config. It settles config->tied: a head is tied if the files hold
 * none, or one that is a copy of the embeddings. */
sb_status sb_file_source_start(sb_file_source *source, const sb_catalogue *catalogue, bool gguf,
                               sb_config *config, sb_error *error);

/* Refuses the first tensor whose type is not supported. */
sb_status sb_gguf_check_types(const sb_catalogue *catalogue, sb_error *error);

#endif
