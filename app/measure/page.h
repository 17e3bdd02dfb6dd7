/* A report as one self-contained HTML page. pages/NAME.js draws it with what pages/shared.js
 * offers; the build embeds every file of that folder. */
#ifndef SB_MEASURE_PAGE_H
#define SB_MEASURE_PAGE_H

#include "json/json.h"

typedef struct {
    const char *name; /* of the file */
    const unsigned char *text;
} page_asset;

extern const page_asset page_assets[]; /* ends with {0} */

sb_status page_write(const char *path, const char *name, const json_t *report, sb_error *error);

#endif
