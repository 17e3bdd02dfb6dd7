#include "files/saved_lines.h"

#include "base/encoding.h"
#include "base/file.h"
#include "json/nesting.h"

#include <string.h>
#include <unistd.h>

enum { START_SIZE = 256 };

sb_status saved_lines_check_appendable(int descriptor, const char *name, sb_error *error) {
    char bytes[START_SIZE] = "";
    ssize_t length = pread(descriptor, bytes, sizeof bytes - 1, 0);
    if (length < 0)
        return SB_FAIL_ERRNO(error, "read", name);
    sb_encoding encoding = sb_encoding_detect(bytes, (size_t)length).encoding;
    if (encoding != SB_ENCODING_UTF8)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s is %s, so no line can be added: save it as UTF-8",
                       name, sb_encoding_name(encoding));
    const char *start = bytes;
    if (saved_lines_trim(&start, (size_t)length) < 2)
        return SB_OK;
    bool is_array = start[0] == '[' && start[1 + strspn(start + 1, " \t\r\n")] == '{';
    if (is_array || (start[0] == '{' && (start[1] == '\r' || start[1] == '\n')))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "%s is %s, so no line can be added: save it with one compact record a line",
                       name, is_array ? "one JSON array" : "indented");
    return SB_OK;
}

sb_status saved_lines_check_torn(const char *line, size_t length, const char *name,
                                 sb_error *error) {
    length = saved_lines_trim(&line, length);
    if (memchr(line, '\r', length))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "%s has lines that end in CR alone, so no line can be added: save it with "
                       "LF or CRLF",
                       name);
    return SB_OK;
}

size_t saved_lines_trim(const char **line, size_t length) {
    const char *end = *line + length;
    *line += sb_encoding_detect(*line, length).mark_length;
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
