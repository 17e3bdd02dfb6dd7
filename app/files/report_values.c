#include "files/report_values.h"

#include "base/utf8.h"
#include "json/decimal.h"

#include <math.h>

json_t *report_number(double value) {
    return isfinite((float)value) ? json_real(sb_decimal_widen((float)value)) : json_null();
}

json_t *report_string(const char *bytes, size_t length) {
    sb_buffer text = {0};
    sb_utf8_append_repaired(&text, bytes, length, false);
    return report_take_string(&text);
}

json_t *report_take_string(sb_buffer *text) {
    json_t *value = text->failed ? NULL : json_stringn(sb_buffer_text(text), text->length);
    sb_buffer_free(text);
    return value;
}

json_t *report_merge(json_t *report, json_t *members) {
    if (json_object_update_new(report, members) == 0)
        return report;
    json_decref(report);
    return NULL;
}

json_t *report_add_counts(json_t *report, const report_count *counts) {
    for (; counts->name; counts++)
        report = report_merge(report, json_pack("{s:I}", counts->name, (json_int_t)counts->value));
    return report;
}

json_t *report_append(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

double report_get(const json_t *report, const char *name) {
    const json_t *value = json_object_get(report, name);
    return json_is_number(value) ? json_number_value(value) : (double)NAN;
}

double report_item(const json_t *list, size_t index) {
    const json_t *value = json_array_get(list, index);
    return json_is_number(value) ? json_number_value(value) : (double)NAN;
}

const char *report_text(const json_t *report, const char *name) {
    return json_string_value(json_object_get(report, name));
}
