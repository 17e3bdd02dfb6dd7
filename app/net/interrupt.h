/* How Ctrl-C and SIGTERM end the process: at once, or as a request to stop, for work that has
 * something to keep. A second signal always ends it. */
#ifndef SB_NET_INTERRUPT_H
#define SB_NET_INTERRUPT_H

#include <stdatomic.h>
#include <sys/types.h>

/* The system's default, which it denies to the first process of a container. */
void interrupt_end_at_once(void);

/* Set by the first of these signals after interrupt_defer(). */
const atomic_bool *interrupt_flag(void);

/* A second Ctrl-C still ends the process at once, and a second SIGTERM soon. */
void interrupt_defer(void);

/* Ends the process by the signal that was deferred, if any, so that a shell's loop stops too. */
void interrupt_deliver(void);

/* For signal handlers: the process ends by this signal, now or within three seconds. */
_Noreturn void interrupt_end_by(int number);
void interrupt_end_soon(int number);

/* A process that must not outlive such an end, or 0. */
void interrupt_set_child(pid_t running);

#endif
