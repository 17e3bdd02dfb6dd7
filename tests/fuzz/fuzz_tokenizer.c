/* Parts: a tokenizer.json or, if it starts with a bracket, a vocab.txt, the files below, and a text
 * to encode. Its ids must be in the vocabulary, and decode to UTF-8. */
#include "support/fuzz.h"

bool fuzz_input(sb_string input) {
    static const char *const files[] = {"tokenizer_config.json", "special_tokens_map.json",
                                        "config.json"};
    sb_string vocabulary = fuzz_next_part(&input);
    bool is_list = vocabulary.length && vocabulary.bytes[0] == '[';
    fuzz_write("tokenizer.json", is_list ? (sb_string){0} : vocabulary);
    fuzz_write("vocab.txt", is_list ? vocabulary : (sb_string){0});
    for (size_t i = 0; i < SB_COUNT(files); i++)
        fuzz_write(files[i], fuzz_next_part(&input));
    return fuzz_use_tokenizer(fuzz_folder(), input);
}
