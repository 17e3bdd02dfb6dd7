/* fuzz_NAME FILE...: runs a target once on each file, and says whether it was accepted. */
#include "fuzz.h"

#include "../../support/whole_file.h"
#include "base/alloc.h"

#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        size_t length;
        char *exact = read_whole_file(argv[i], &length);
        require(exact, argv[i]);
        printf("%s: ", argv[i]);
        fflush(stdout);
        puts(fuzz_input((sb_string){exact, length}) ? "accepted" : "refused");
        sb_free(exact);
    }
    return 0;
}
