/* Parts: a GGUF file with its config, tensors and tokenizer, and any later files of a split one.
 * A model that loads must run, and its tokenizer must pass the checks of fuzz_tokenizer.c. */
#include "support/fuzz.h"

#include <stdio.h>

enum { MOST_FILES = 4 };

static const char *write_file(unsigned number, unsigned count, sb_string content) {
    char name[64];
    snprintf(name, sizeof name, "model-%05u-of-%05u.gguf", number + 1, count);
    return fuzz_write(name, content);
}

bool fuzz_input(sb_string input) {
    static const char sample[] = "<s>ab a  b's 12\r\ne\xCC\x81<tool>";
    sb_string files[MOST_FILES];
    unsigned count = 0;
    do
        files[count++] = fuzz_next_part(&input);
    while (input.length && count < MOST_FILES);
    for (unsigned number = 1; number < count; number++)
        write_file(number, count, files[number]);
    const char *path = write_file(0, count, files[0]);
    bool has_tokenizer = fuzz_use_tokenizer(path, (sb_string){sample, strlen(sample)});
    return fuzz_use_model(path) && has_tokenizer;
}
