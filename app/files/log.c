#include "files/log.h"

#include "base/utf8.h"
#include "base/util.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LINE_SIZE = 4096, MAX_WAITING_BYTES = 1 << 20, FLUSH_PATIENCE_SECONDS = 1 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_lines, progressed;
    bool has_thread;
    sb_buffer waiting;
    size_t unwritten; /* bytes that wait, or that the thread has taken */
    size_t dropped;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .has_lines = PTHREAD_COND_INITIALIZER,
           .progressed = PTHREAD_COND_INITIALIZER};

/* Not through stdio, whose lock a stalled thread would hold when the process exits. */
static void write_to_stderr(const char *bytes, size_t length) {
    for (size_t at = 0; at < length;) {
        ssize_t written = write(STDERR_FILENO, bytes + at, length - at);
        if (written >= 0)
            at += (size_t)written;
        else if (errno == EAGAIN) /* Another process that has the pipe made it non-blocking. */
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return;
    }
}

static bool enqueue(const char *line, size_t length) {
    sb_buffer_append(&queue.waiting, line, length);
    bool fits = !queue.waiting.failed;
    queue.waiting.failed = false;
    queue.unwritten += fits ? length : 0;
    pthread_cond_signal(&queue.has_lines);
    return fits;
}

static void enqueue_count_of_dropped(void) {
    char line[128];
    snprintf(line, sizeof line, "samebits: stderr was not read, so %zu lines were dropped\n",
             queue.dropped);
    if (enqueue(line, strlen(line)))
        queue.dropped = 0;
}

/* One write for each line, so that it is not mixed with what a command writes to the same pipe. */
static void write_lines(const sb_buffer *lines) {
    for (size_t at = 0, length; at < lines->length; at += length) {
        length = SB_MIN(strcspn(lines->bytes + at, "\n") + 1, lines->length - at);
        pthread_mutex_unlock(&queue.lock);
        write_to_stderr(lines->bytes + at, length);
        pthread_mutex_lock(&queue.lock);
        queue.unwritten -= length;
        if (queue.dropped && !queue.unwritten)
            enqueue_count_of_dropped();
        pthread_cond_broadcast(&queue.progressed);
    }
}

static void *write_forever(void *unused) {
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        while (!queue.waiting.length)
            pthread_cond_wait(&queue.has_lines, &queue.lock);
        sb_buffer lines = queue.waiting;
        queue.waiting = (sb_buffer){0};
        write_lines(&lines);
        sb_buffer_free(&lines);
    }
    return unused;
}

static void put_line(const char *line, size_t length) {
    pthread_mutex_lock(&queue.lock);
    if (!queue.has_thread)
        write_to_stderr(line, length);
    else if (queue.unwritten + length > MAX_WAITING_BYTES || !enqueue(line, length))
        queue.dropped++;
    pthread_mutex_unlock(&queue.lock);
}

static bool is_control(int32_t character) {
    if (character == '\n' || character == '\t')
        return false;
    return character < ' ' || (character >= 0x7F && character <= 0x9F);
}

void log_escape(sb_buffer *buffer, const char *bytes, size_t length, const char *spelling) {
    for (size_t at = 0; at < length;) {
        int32_t character;
        at += sb_utf8_decode(bytes + at, length - at, &character);
        if (character < 0)
            sb_utf8_append(buffer, SB_REPLACEMENT_CHARACTER);
        else if (is_control(character))
            sb_buffer_printf(buffer, spelling, (unsigned)character);
        else
            sb_utf8_append(buffer, (uint32_t)character);
    }
}

void log_line(const char *format, ...) {
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length++] = '\n';
    if (!isatty(STDERR_FILENO)) {
        put_line(line, length);
        return;
    }
    sb_buffer escaped = {0};
    log_escape(&escaped, line, length, LOG_BYTE_SPELLING);
    put_line(sb_buffer_text(&escaped), escaped.length);
    sb_buffer_free(&escaped);
}

sb_status log_start_thread(sb_error *error) {
    /* A file has no reader to wait for. */
    struct stat target;
    if (fstat(STDERR_FILENO, &target) == 0 && S_ISREG(target.st_mode))
        return SB_OK;
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, write_forever, NULL);
    if (failure)
        return SB_FAIL(error, SB_ERR_NOMEM, "cannot start a thread: %s", strerror(failure));
    pthread_detach(thread);
    pthread_mutex_lock(&queue.lock);
    queue.has_thread = true;
    pthread_mutex_unlock(&queue.lock);
    return SB_OK;
}

void log_flush(void) {
    pthread_mutex_lock(&queue.lock);
    for (int timed_out = 0; queue.unwritten && !timed_out;) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += FLUSH_PATIENCE_SECONDS;
        timed_out = pthread_cond_timedwait(&queue.progressed, &queue.lock, &deadline);
    }
    pthread_mutex_unlock(&queue.lock);
}
