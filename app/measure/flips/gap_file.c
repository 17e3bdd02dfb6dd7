#include "measure/flips/gap_log.h"

#include "files/atomic_file.h"
#include "files/input.h"
#include "files/jsonl.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static void append_value(sb_buffer *line, size_t index, float value) {
    if (index)
        sb_buffer_append_byte(line, ',');
    if (isnan(value))
        sb_buffer_append_text(line, "null");
    else
        sb_buffer_printf(line, "%.9g", (double)value);
}

static void append_pair(sb_buffer *text, const char *name, const run_pair *pair) {
    sb_buffer_append_text(text, "{\"group\":");
    sb_json_write_string(text, name, strlen(name), false);
    sb_buffer_append_text(text, ",\"gaps\":[");
    for (size_t i = 0; i < pair->count; i++)
        append_value(text, i, pair->samples[i].gap);
    sb_buffer_append_text(text, "],\"changes\":[");
    for (size_t i = 0; i < pair->compared; i++)
        append_value(text, i, pair->samples[i].change);
    sb_buffer_append_text(text, "],\"flips\":[");
    for (size_t i = 0, flips = 0; i < pair->compared; i++)
        if (pair->samples[i].flipped)
            sb_buffer_printf(text, "%s%zu", flips++ ? "," : "", i);
    sb_buffer_append_text(text, "]}\n");
}

sb_status gap_file_write(const char *path, const gap_log *log, sb_error *error) {
    sb_buffer text = {0};
    for (size_t i = 0; i < log->count; i++)
        for (size_t j = 0; j < log->groups[i].count; j++)
            append_pair(&text, log->groups[i].name, &log->groups[i].pairs[j]);
    sb_status status = text.failed
                           ? SB_FAIL_NOMEM(error)
                           : atomic_file_write(path, sb_buffer_text(&text), text.length, error);
    sb_buffer_free(&text);
    return status;
}

static bool read_value(const json_t *value, double least, float *out) {
    double number = json_number_value(value);
    if (json_is_null(value))
        return true;
    if (!json_is_number(value) || number < least || number > (double)FLT_MAX)
        return false;
    *out = (float)number;
    return true;
}

static sb_status read_samples(const json_t *gaps, const json_t *changes, const json_t *flips,
                              run_pair *pair, sb_error *error) {
    pair->compared = json_array_size(changes);
    if (pair->compared > pair->count)
        return SB_FAIL(error, SB_ERR_FORMAT, "there are more changes than gaps");
    for (size_t i = 0; i < pair->count; i++) {
        gap_sample *sample = &pair->samples[i];
        if (!read_value(json_array_get(gaps, i), 0, &sample->gap))
            return SB_FAIL(error, SB_ERR_FORMAT, "gaps[%zu] must be null or a number from 0 up", i);
        if (i < pair->compared &&
            !read_value(json_array_get(changes, i), -(double)FLT_MAX, &sample->change))
            return SB_FAIL(error, SB_ERR_FORMAT, "changes[%zu] must be null or a number", i);
    }
    for (size_t i = 0; i < json_array_size(flips); i++) {
        const json_t *flip = json_array_get(flips, i);
        if (!json_is_integer(flip) || (uint64_t)json_integer_value(flip) >= pair->compared)
            return SB_FAIL(error, SB_ERR_FORMAT, "flips[%zu] must be an index into changes", i);
        pair->samples[json_integer_value(flip)].flipped = true;
    }
    return SB_OK;
}

/* `indices` maps the name of each group so far to its place in the log. */
static sb_status read_pair(const json_t *record, json_t *indices, gap_log *log, sb_error *error) {
    const char *name = json_string_value(json_object_get(record, "group"));
    const json_t *gaps = json_object_get(record, "gaps"), *flips = json_object_get(record, "flips");
    const json_t *changes = json_object_get(record, "changes");
    if (!name || !json_is_array(gaps) || !json_is_array(changes) || !json_is_array(flips))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "expected the string \"group\" and the arrays \"gaps\", \"changes\" and "
                       "\"flips\", as --save writes them");
    if (!json_object_get(indices, name)) {
        if (json_object_set_new(indices, name, json_integer((json_int_t)log->count)))
            return SB_FAIL_NOMEM(error);
        SB_TRY(gap_log_add_group(log, name, error));
    }
    gap_group *group = &log->groups[json_integer_value(json_object_get(indices, name))];
    run_pair *pair = gap_group_add_pair(group, json_array_size(gaps));
    return pair ? read_samples(gaps, changes, flips, pair, error) : SB_FAIL_NOMEM(error);
}

static sb_status read_pairs(jsonl_reader *reader, const char *name, json_t *indices, gap_log *log,
                            sb_error *error) {
    jsonl_record record;
    while (jsonl_next(reader, &record))
        if (!record.value || read_pair(record.value, indices, log, &record.problem) != SB_OK)
            return SB_FAIL(error, record.problem.status, "%s, line %" PRIu64 ": %s", name,
                           record.line, record.problem.message);
    SB_TRY(jsonl_status(reader, error));
    return log->count ? SB_OK : SB_FAIL(error, SB_ERR_FORMAT, "%s is empty", name);
}

sb_status gap_file_read(const char *path, gap_log *log, sb_error *error) {
    jsonl_reader *reader;
    SB_TRY(jsonl_open(path, &reader, error));
    json_t *indices = json_object();
    sb_status status =
        indices ? read_pairs(reader, input_name(path), indices, log, error) : SB_FAIL_NOMEM(error);
    json_decref(indices);
    jsonl_close(reader);
    return status;
}
