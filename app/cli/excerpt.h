/* A piece of a model's or a user's text, quoted and escaped so that it keeps to one line. */
#ifndef SB_CLI_EXCERPT_H
#define SB_CLI_EXCERPT_H

#include "json/json.h"

enum { EXCERPT_MOST_CHARACTERS = 60 };

typedef struct {
    char text[6 * EXCERPT_MOST_CHARACTERS + 8];
    int columns; /* roughly: its characters */
} excerpt;

/* The first or the last `characters` of a JSON string, with "..." where it was cut. */
excerpt excerpt_start(const json_t *string, size_t characters);
excerpt excerpt_end(const json_t *string, size_t characters);

#endif
