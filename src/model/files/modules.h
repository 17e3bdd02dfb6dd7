/* The files that sentence-transformers adds to a folder: its modules, prompts and length limit. */
#ifndef SB_MODEL_FILES_MODULES_H
#define SB_MODEL_FILES_MODULES_H

#include "format/catalogue.h"
#include "model/config.h"
#include "model/prompts.h"

/* Adds what they say to the config of a family that can pool. The modules' weights join a
 * catalogue that has the others, unless it is NULL. */
sb_status sb_modules_read(const char *folder, sb_config *config, sb_prompts *prompts,
                          sb_catalogue *catalogue, sb_error *error);

#endif
