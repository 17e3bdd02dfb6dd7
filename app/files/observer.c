#include "files/observer.h"

#include "base/clock.h"

#include <stdarg.h>
#include <stdio.h>

enum { NOTE_SIZE = 2048 };

void observer_note(const observer *to, const char *format, ...) {
    if (!to)
        return;
    char line[NOTE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    to->note(line);
}

sb_status observer_add_failure(const observer *to, sb_status status, sb_error *error,
                               const sb_error *later) {
    if (status == SB_OK)
        return SB_FAIL(error, later->status, "%s", later->message);
    observer_note(to, "%s", later->message);
    return status;
}

progress_bar progress_start(const observer *to, const char *label, const char *unit, uint64_t done,
                            uint64_t total) {
    return (progress_bar){to, label, unit, total, done, sb_clock_seconds()};
}

void progress_update(const progress_bar *bar, uint64_t done) {
    if (bar->observer)
        bar->observer->show_progress(bar, done);
}

void progress_clear(const progress_bar *bar) {
    if (bar->observer)
        bar->observer->hide_progress();
}
