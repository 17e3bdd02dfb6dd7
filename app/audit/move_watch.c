#include "audit/move_watch.h"

#ifdef __linux__

#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

int move_watch_open(int file) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch < 0 || inotify_add_watch(watch, path, IN_MOVE_SELF | IN_OPEN | IN_MODIFY) >= 0)
        return watch;
    close(watch);
    return -1;
}

bool move_watch_write_came_first(int watch) {
    bool moved = false, opened = false, in_doubt = false;
    struct inotify_event event; /* A file's events have no name after them. */
    while (watch >= 0 && read(watch, &event, sizeof event) == sizeof event) {
        moved |= (event.mask & IN_MOVE_SELF) != 0;
        opened |= moved && (event.mask & IN_OPEN);
        in_doubt |= (opened && (event.mask & IN_MODIFY)) || (event.mask & IN_Q_OVERFLOW);
    }
    return moved && !in_doubt;
}

#else

int move_watch_open(int file) {
    (void)file;
    return -1;
}

bool move_watch_write_came_first(int watch) {
    (void)watch;
    return false;
}

#endif

void move_watch_clear(int watch) {
    move_watch_write_came_first(watch);
}
