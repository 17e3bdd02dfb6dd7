/* Why a request gets an error for a reply. The first fault is kept and later ones are ignored, so
 * that a reader can go on with defaults and check once, at the end. */
#ifndef SB_API_FAULT_H
#define SB_API_FAULT_H

#include "base/buffer.h"

enum { SB_PARAM_SIZE = 160 };

typedef struct {
    int status; /* as in HTTP; 0 while all is well */
    const char *code;
    char param[SB_PARAM_SIZE];
    char message[768];
} sb_fault;

/* `code` and `param` may be NULL. */
void sb_fault_set(sb_fault *fault, int status, const char *code, const char *param,
                  const char *format, ...) SB_PRINTF(5);

/* A failure from a lower layer: 400 if the request is to blame, and otherwise 500. */
void sb_fault_from_error(sb_fault *fault, const char *param, const sb_error *error);

void sb_fault_out_of_memory(sb_fault *fault);

/* {"error": {...}} */
void sb_fault_write(sb_buffer *out, const sb_fault *fault);

#endif
