/* Finds the name that a typo most likely meant. */
#ifndef SB_CLI_SUGGESTION_H
#define SB_CLI_SUGGESTION_H

#include <stddef.h>

/* Start from {.typed = ...}. */
typedef struct {
    const char *typed;
    const char *best; /* NULL while nothing is near */
    size_t distance;
} suggestion;

void suggestion_consider(suggestion *search, const char *name);

#endif
