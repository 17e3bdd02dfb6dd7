#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { KEPT_CONTEXT = 24 };

void sb_error_set(sb_error *error, sb_status status, const char *format, ...) {
    if (!error)
        return;
    sb_error made = {.status = status}; /* the arguments may point into *error */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.message, sizeof made.message, format, arguments);
    va_end(arguments);
    *error = made;
}

void sb_error_prefix(sb_error *error, const char *format, ...) {
    if (!error)
        return;
    char context[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    /* The cause matters more than the start of a long path. */
    size_t length = strlen(context), taken = strlen(error->message) + sizeof "...: ";
    size_t room =
        taken + KEPT_CONTEXT < sizeof error->message ? sizeof error->message - taken : KEPT_CONTEXT;
    const char *kept = context + (length > room ? length - room : 0);
    while (kept > context && (*kept & 0xC0) == 0x80) /* within a character */
        kept++;
    sb_error_set(error, error->status, "%s%s: %s", kept > context ? "..." : "", kept,
                 error->message);
}
