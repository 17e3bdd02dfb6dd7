/* The numbers of sb_sampling, for whatever reads or checks them by name. */
#ifndef SB_SAMPLE_OPTIONS_H
#define SB_SAMPLE_OPTIONS_H

#include "samebits/sampling.h"

typedef struct {
    double least, most;
} sb_range;

typedef struct {
    const char *name; /* NULL ends the table */
    enum { SB_OPTION_FLOAT, SB_OPTION_UINT32, SB_OPTION_INT64 } type;
    size_t offset;
    sb_range in_api;    /* an int64_t has no range */
    sb_range in_engine; /* only a float has one */
    const char *in_engine_words;
} sb_sampling_option;

extern const sb_sampling_option sb_sampling_options[];

sb_status sb_sampling_check(const sb_sampling *sampling, sb_error *error);

#endif
