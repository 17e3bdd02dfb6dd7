/* starved_batch N batch ARGUMENTS...: `samebits batch`, in which one allocation fails after N. */
#include "cli/commands.h"
#include "support/testing.h"

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc < 3)
        return 1;
    fail_allocation_after(strtol(argv[1], NULL, 10), false);
    arguments given;
    int status =
        options_parse(&batch_usage, argv + 3, &given) ? batch_usage.run(&given) : EXIT_BAD_INPUT;
    if (!restore_allocation())
        puts("none failed");
    return status;
}
