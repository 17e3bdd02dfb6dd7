#include "files/saved_lines.h"

#include "base/file.h"
#include "base/utf8.h"
#include "base/util.h"
#include "json/nesting.h"

#include <string.h>
#include <unistd.h>

enum { START_SIZE = 256 };

static sb_status refuse(const char *name, sb_error *error) {
    return SB_FAIL(
        error, SB_ERR_FORMAT,
        "no line can be added to %s: it must be UTF-8, with one JSON object on each line", name);
}

sb_status saved_lines_check_appendable(int descriptor, const char *name, sb_error *error) {
    char bytes[START_SIZE] = "";
    ssize_t length = pread(descriptor, bytes, sizeof bytes - 1, 0);
    if (length < 0)
        return SB_FAIL_ERRNO(error, "read", name);
    while (length && !bytes[length - 1]) /* which a power cut may leave */
        length--;
    const char *start = bytes;
    size_t known = saved_lines_trim(&start, (size_t)length);
    return memcmp(start, "{\"", SB_MIN(known, 2)) == 0 ? SB_OK : refuse(name, error);
}

sb_status saved_lines_check_torn(const char *line, size_t length, const char *name,
                                 sb_error *error) {
    length = saved_lines_trim(&line, length);
    return memchr(line, '\r', length) ? refuse(name, error) : SB_OK;
}

size_t saved_lines_trim(const char **line, size_t length) {
    const char *end = *line + length;
    *line += sb_utf8_bom_length(*line, length);
    while (*line < end && sb_is_json_space(**line))
        ++*line;
    while (*line < end && sb_is_json_space(end[-1]))
        end--;
    return (size_t)(end - *line);
}

bool saved_lines_is_compact(const char *json, size_t length) {
    sb_nesting nesting = {0};
    for (size_t at = 0; at < length; at++) {
        sb_nesting_step(&nesting, json[at]);
        if (!nesting.in_string && sb_is_json_space(json[at]))
            return false;
    }
    return true;
}

void saved_lines_append_compact(sb_buffer *out, const char *json, size_t length) {
    size_t kept_from = 0;
    sb_nesting nesting = {0};
    for (size_t at = 0; at < length; at++) {
        sb_nesting_step(&nesting, json[at]);
        if (!nesting.in_string && sb_is_json_space(json[at])) {
            sb_buffer_append(out, json + kept_from, at - kept_from);
            kept_from = at + 1;
        }
    }
    sb_buffer_append(out, json + kept_from, length - kept_from);
}
