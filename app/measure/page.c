#include "measure/page.h"

#include "base/util.h"
#include "files/atomic_file.h"

#include <string.h>

static const char *asset_text(const char *name) {
    for (const page_asset *asset = page_assets; asset->name; asset++)
        if (strcmp(asset->name, name) == 0)
            return (const char *)asset->text;
    return NULL;
}

/* Only a "<" can end the element that holds the data, and JSON has none outside its strings. */
static void append_data(sb_buffer *page, const json_t *report) {
    sb_buffer data = {0};
    sb_json_write(&data, report, &(sb_json_style){",", ":", .ensure_ascii = true});
    for (size_t i = 0; i < data.length; i++) {
        if (data.bytes[i] == '<')
            sb_buffer_append_text(page, "\\u003c");
        else
            sb_buffer_append_byte(page, data.bytes[i]);
    }
    page->failed |= data.failed;
    sb_buffer_free(&data);
}

/* Copies the frame up to its next "@@", and returns what follows that. */
static const char *append_to_slot(sb_buffer *page, const char *frame) {
    const char *slot = strstr(frame, "@@");
    sb_buffer_append(page, frame, (size_t)(slot - frame));
    return slot + 2;
}

sb_status page_write(const char *path, const char *name, const json_t *report, sb_error *error) {
    char script[64];
    snprintf(script, sizeof script, "%s.js", name);
    const char *const slots[] = {name, asset_text("shared.css"), asset_text("shared.js"),
                                 asset_text("chart.js"), asset_text(script)};
    if (!asset_text(script))
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "there is no page for %s", name);

    sb_buffer page = {0};
    const char *frame = asset_text("frame.html");
    for (size_t i = 0; i < SB_COUNT(slots); i++) {
        frame = append_to_slot(&page, frame);
        sb_buffer_append_text(&page, slots[i]);
    }
    frame = append_to_slot(&page, frame);
    append_data(&page, report);
    sb_buffer_append_text(&page, frame);
    sb_status status = page.failed ? SB_FAIL_NOMEM(error)
                                   : atomic_file_write(path, page.bytes, page.length, error);
    sb_buffer_free(&page);
    return status;
}
