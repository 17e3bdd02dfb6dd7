#include "json/saved_lines.h"

#include "base/error.h"
#include "base/file.h"
#include "base/util.h"
#include "json/view.h"

#include <string.h>
#include <unistd.h>

enum { START_SIZE = 256 };

sb_status sb_saved_lines_refuse(const char *name, sb_error *error) {
    return SB_FAIL(
        error, SB_ERR_FORMAT,
        "no line can be added to %s: it must be UTF-8, with one JSON object on each line", name);
}

sb_status sb_saved_lines_check_start(int descriptor, const char *name, sb_error *error) {
    char bytes[START_SIZE] = "";
    ssize_t length = pread(descriptor, bytes, sizeof bytes - 1, 0);
    if (length < 0)
        return SB_FAIL_ERRNO(error, "read", name);
    while (length && !bytes[length - 1]) /* which a power cut may leave */
        length--;
    sb_string start = sb_view_of(bytes, (size_t)length);
    bool opens_object = memcmp(start.bytes, "{\"", SB_MIN(start.length, 2)) == 0;
    return opens_object ? SB_OK : sb_saved_lines_refuse(name, error);
}

void sb_line_shape_step(sb_line_shape *shape, char c) {
    if (!shape->has_begun)
        *shape = (sb_line_shape){.first = c, .has_begun = true};
    shape->is_several |= shape->has_ended && c && !sb_is_json_space(c); /* zeros: a power cut */
    sb_nesting_step(&shape->nesting, c);
    shape->has_ended |= c == '\r' || (shape->first == '{' && !shape->nesting.depth);
}
