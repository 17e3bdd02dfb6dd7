#include "cli/progress.h"

#include "base/clock.h"
#include "base/util.h"
#include "files/terminal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, DEFAULT_COLUMNS = 80 };
static const double FIRST_DRAW_SECONDS = 0.3, REDRAW_SECONDS = 0.1;

progress_bar progress_start(const char *label, const char *unit, uint64_t done, uint64_t total) {
    const char *terminal = getenv("TERM");
    double now = sb_clock_seconds();
    return (progress_bar){
        .label = label,
        .unit = unit,
        .total = total,
        .done_at_start = done,
        .started = now,
        .next_draw = now + FIRST_DRAW_SECONDS,
        .enabled = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
    };
}

static size_t terminal_columns(void) {
    struct winsize size;
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    return known ? size.ws_col : DEFAULT_COLUMNS;
}

static void append_amount(sb_buffer *line, const progress_bar *bar, uint64_t amount) {
    if (bar->unit)
        sb_buffer_printf(line, "%" PRIu64, amount);
    else
        sb_buffer_printf(line, "%.1f", (double)amount / 1e6);
}

static void append_figures(sb_buffer *line, const progress_bar *bar, uint64_t done, double now) {
    if (bar->total) {
        double share = (double)SB_MIN(done, bar->total) / (double)bar->total;
        sb_buffer_append_text(line, " [");
        for (int i = 0; i < BAR_WIDTH; i++)
            sb_buffer_append_byte(line, i < (int)(share * BAR_WIDTH) ? '#' : '-');
        sb_buffer_append_byte(line, ']');
    }
    sb_buffer_append_byte(line, ' ');
    append_amount(line, bar, done);
    if (bar->total) {
        sb_buffer_append_byte(line, '/');
        append_amount(line, bar, bar->total);
    }
    sb_buffer_printf(line, " %s", bar->unit ? bar->unit : "MB");
    if (done <= bar->done_at_start)
        return;
    double rate = (double)(done - bar->done_at_start) / (now - bar->started);
    sb_buffer_printf(line, ", %.1f%s/s", bar->unit ? rate : rate / 1e6, bar->unit ? "" : " MB");
    if (done < bar->total) {
        double left = (double)(bar->total - done) / rate;
        sb_buffer_printf(line, left < 100 ? ", %.0f s left" : ", %.0f min left",
                         left < 100 ? left : left / 60);
    }
}

void progress_update(progress_bar *bar, uint64_t done) {
    double now = sb_clock_seconds();
    if (!bar->enabled || now < bar->next_draw)
        return;
    bar->next_draw = now + REDRAW_SECONDS;
    bar->visible = true;

    /* A line that wraps cannot be erased, so the label gives way first, then the figures. */
    sb_buffer figures = {0};
    append_figures(&figures, bar, done, now);
    size_t room = terminal_columns() - 1, shown = SB_MIN(figures.length, room);
    fputc('\r', stderr);
    terminal_write(stderr, bar->label, SB_MIN(strcspn(bar->label, "\n\t"), room - shown));
    fprintf(stderr, "%.*s\033[K", (int)shown, sb_buffer_text(&figures));
    fflush(stderr);
    sb_buffer_free(&figures);
}

void progress_clear(progress_bar *bar) {
    if (bar->visible)
        fputs("\r\033[K", stderr);
    bar->visible = false;
}
