/* Parts: the files below, and a text to encode. Its ids must be in the vocabulary, and decode to
 * UTF-8. */
#include "support/fuzz.h"

bool fuzz_input(sb_string input) {
    static const char *const files[] = {"tokenizer.json", "tokenizer_config.json",
                                        "special_tokens_map.json", "config.json"};
    for (size_t i = 0; i < SB_COUNT(files); i++)
        fuzz_write(files[i], fuzz_next_part(&input));
    return fuzz_use_tokenizer(fuzz_folder(), input);
}
