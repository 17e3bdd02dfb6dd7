/* encode MODEL [DTYPE]: reads JSON lines, each a list of inputs that share a step. An input has
 * "texts", and perhaps "prompt_name", "truncate" and "dimensions". For each it writes a line with
 * its "tokens" and its "result" as the bits of floats, or with an "error". */
#include "model/encode.h"
#include "base/alloc.h"
#include "base/util.h"
#include "text/encoder_inputs.h"
#include "json/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    sb_model *model;
    sb_text *text;
    sb_forward *forward;
} loaded;

typedef struct {
    sb_text_input input;
    sb_encoding encoding;
    sb_error error;
} entry;

static sb_error error;

static void require(bool holds) {
    if (!holds) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static sb_status prepare(const loaded *with, const json_t *asked, entry *out) {
    const json_t *given = json_object_get(asked, "texts");
    sb_string texts[2] = {{0}};
    size_t count = SB_MIN(json_array_size(given), SB_COUNT(texts));
    for (size_t i = 0; i < count; i++)
        texts[i] = (sb_string){json_string_value(json_array_get(given, i)),
                               json_string_length(json_array_get(given, i))};
    sb_input_options options = {.prompt_name =
                                    json_string_value(json_object_get(asked, "prompt_name")),
                                .truncate = json_is_true(json_object_get(asked, "truncate"))};
    sb_text_input *input = &out->input;
    SB_TRY(sb_encoder_input(with->model, with->text, texts, count, &options, input, &out->error));
    uint32_t dimensions = (uint32_t)json_integer_value(json_object_get(asked, "dimensions"));
    dimensions = dimensions ? dimensions : sb_model_describe(with->model)->dimensions;
    out->encoding = (sb_encoding){input->tokens,
                                  input->types,
                                  (uint32_t)input->count,
                                  (uint32_t)input->unpooled_count,
                                  dimensions,
                                  .result = sb_alloc(dimensions, sizeof(float))};
    require(out->encoding.result);
    return sb_encoding_check(with->model, &out->encoding, &out->error);
}

static void print_words(const char *before, const void *words, size_t count) {
    printf("%s[", before);
    for (size_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, (const char *)words + i * sizeof word, sizeof word);
        printf("%s%u", i ? "," : "", word);
    }
    printf("]");
}

static void print(const entry *done) {
    if (done->error.status != SB_OK) {
        sb_buffer message = {0};
        sb_json_write_string(&message, done->error.message, strlen(done->error.message), true);
        printf("{\"error\":%s}\n", sb_buffer_text(&message));
        sb_buffer_free(&message);
        return;
    }
    print_words("{\"tokens\":", done->encoding.tokens, done->encoding.count);
    print_words(",\"result\":", done->encoding.result, done->encoding.dimensions);
    printf("}\n");
}

static void run_step(const loaded *with, const json_t *inputs) {
    size_t count = json_array_size(inputs), valid = 0;
    entry *entries = sb_alloc_zeroed(count, sizeof *entries);
    sb_encoding *step = sb_alloc(count, sizeof *step);
    require(entries && step);
    for (size_t i = 0; i < count; i++)
        if (prepare(with, json_array_get(inputs, i), &entries[i]) == SB_OK)
            step[valid++] = entries[i].encoding;
    require(sb_forward_encode(with->forward, step, valid, &error) == SB_OK);
    for (size_t i = 0; i < count; i++) {
        print(&entries[i]);
        sb_text_input_free(&entries[i].input);
        sb_free(entries[i].encoding.result);
    }
    sb_free(entries);
    sb_free(step);
}

int main(int argc, char **argv) {
    require(argc >= 2);
    loaded with;
    sb_device *device;
    sb_model_options options = {.threads = 1};
    options.dtype = argc > 2 && strcmp(argv[2], "q8_0") == 0 ? SB_DTYPE_Q8_0 : SB_DTYPE_AUTO;
    require(sb_model_load(argv[1], &options, &with.model, &error) == SB_OK &&
            sb_text_load(argv[1], NULL, &with.text, &error) == SB_OK &&
            sb_device_create(&(sb_compute_options){.threads = 1}, &device, &error) == SB_OK &&
            sb_forward_create(with.model, device, &with.forward, &error) == SB_OK);
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        json_t *inputs;
        require(sb_json_parse(line, (size_t)length, &inputs, &error) == SB_OK);
        run_step(&with, inputs);
        json_decref(inputs);
    }
    free(line);
    sb_forward_free(with.forward);
    sb_device_free(device);
    sb_text_free(with.text);
    sb_model_free(with.model);
    return 0;
}
