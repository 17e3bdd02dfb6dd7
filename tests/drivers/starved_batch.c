/* starved_batch N batch ARGUMENTS...: `samebits batch`, in which one allocation fails after N. */
#include "cli/commands.h"
#include "support/testing.h"

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc < 3)
        return 1;
    fail_allocation_after(strtol(argv[1], NULL, 10), false);
    int status = command_batch(argv + 2);
    if (!restore_allocation())
        puts("none failed");
    return status;
}
