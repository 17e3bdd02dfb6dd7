/* Notes and a one-line progress bar on stderr. The bar is drawn only on a terminal, at most ten
 * times a second, and not at all for work that ends at once. */
#include "base/clock.h"
#include "base/util.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "files/log.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, DEFAULT_COLUMNS = 80 };
static const double FIRST_DRAW_SECONDS = 0.3, REDRAW_SECONDS = 0.1;

static atomic_bool bar_is_visible;
static double next_draw;

static bool can_draw(void) {
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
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

static void show_progress(const progress_bar *bar, uint64_t done) {
    double now = sb_clock_seconds();
    if (now < bar->started + FIRST_DRAW_SECONDS || now < next_draw)
        return;
    next_draw = now + REDRAW_SECONDS;
    if (!can_draw())
        return;
    bar_is_visible = true;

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

static void hide_progress(void) {
    if (atomic_exchange(&bar_is_visible, false))
        fputs("\r\033[K", stderr);
}

static void print_note(const char *line) {
    hide_progress();
    log_line("samebits: %s", line);
}

const observer console = {print_note, show_progress, hide_progress};
