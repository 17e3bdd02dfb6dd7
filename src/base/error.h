#ifndef SB_BASE_ERROR_H
#define SB_BASE_ERROR_H

#include "samebits/base.h"

#define SB_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

void sb_error_set(sb_error *error, sb_status status, const char *format, ...) SB_PRINTF(3);

/* Puts "context: " before the message that is already there. */
void sb_error_prefix(sb_error *error, const char *format, ...) SB_PRINTF(2);

/* Returns `status`, with that prefix if it is a failure. */
static inline sb_status sb_error_in(const char *context, sb_status status, sb_error *error) {
    if (status != SB_OK)
        sb_error_prefix(error, "%s", context);
    return status;
}

/* `return SB_FAIL(error, SB_ERR_FORMAT, "...")`. A macro, so that analysers see the result. */
#define SB_FAIL(error, status, ...) (sb_error_set(error, status, __VA_ARGS__), (status))
#define SB_FAIL_NOMEM(error) SB_FAIL(error, SB_ERR_NOMEM, "out of memory")

/* For work where SB_ERR_IO is never the input's fault: makes it SB_ERR_SYSTEM. */
static inline sb_status sb_blame_system(sb_status status, sb_error *error) {
    if (status == SB_ERR_IO && error)
        error->status = SB_ERR_SYSTEM;
    return status == SB_ERR_IO ? SB_ERR_SYSTEM : status;
}

/* Returns from the calling function on failure. */
#define SB_TRY(call)                                                                               \
    do {                                                                                           \
        sb_status tried_status = (call);                                                           \
        if (tried_status != SB_OK)                                                                 \
            return tried_status;                                                                   \
    } while (0)

#endif
