#include "net/interrupt.h"

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>

enum { GRACE_SECONDS = 3, EXIT_SIGNAL_BASE = 128 };

static atomic_bool interrupted;
static atomic_int deferred_signal, final_signal, child;

void interrupt_end_by(int number) {
    pid_t running = child;
    if (running)
        kill(running, SIGKILL);
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &own, NULL);
    raise(number);
    _exit(EXIT_SIGNAL_BASE + number); /* A container's first process outlives that. */
}

static void end_after_grace(int number) {
    (void)number;
    interrupt_end_by(final_signal);
}

void interrupt_end_soon(int number) {
    if (atomic_exchange(&final_signal, number))
        return;
    signal(SIGALRM, end_after_grace);
    alarm(GRACE_SECONDS);
}

void interrupt_set_child(pid_t running) {
    child = running;
}

/* timeout(1) sends its SIGTERM twice, so a second one must leave time to keep the work. */
static void note_signal(int number) {
    if (deferred_signal && number == SIGINT)
        interrupt_end_by(number);
    if (atomic_exchange(&deferred_signal, number))
        interrupt_end_soon(number);
    interrupted = true;
}

/* A shell starts a background job with Ctrl-C ignored, and so it stays. */
static void handle(int number, void (*handler)(int)) {
    struct sigaction inherited, action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    if (sigaction(number, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

void interrupt_end_at_once(void) {
    handle(SIGINT, interrupt_end_by);
    handle(SIGTERM, interrupt_end_by);
}

const atomic_bool *interrupt_flag(void) {
    return &interrupted;
}

void interrupt_defer(void) {
    handle(SIGINT, note_signal);
    handle(SIGTERM, note_signal);
}

void interrupt_deliver(void) {
    if (interrupted)
        interrupt_end_by(deferred_signal);
}
