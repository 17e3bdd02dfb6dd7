#include "net/failures.h"

#include <strings.h>

bool failure_in_status(int status) {
    return status < 200 || (status >= 401 && status <= 403) || status == 408 || status == 409 ||
           status == 429 || status >= 500;
}

static bool member_is_among(const json_t *object, const char *name, const char *const *words) {
    const char *text = json_string_value(json_object_get(object, name));
    while (text && *words && strcasecmp(text, *words) != 0)
        words++;
    return text && *words;
}

static bool says_something(const json_t *value) {
    const char *name;
    json_t *member;
    json_object_foreach ((json_t *)value, name, member) {
        if (says_something(member))
            return true;
    }
    return json_is_true(value) || json_string_length(value) || json_integer_value(value) ||
           json_array_size(value);
}

const json_t *failure_error_member(const json_t *object) {
    const json_t *error = json_object_get(object, "error");
    return says_something(error) ? error : NULL;
}

static bool has_error(const json_t *value) {
    static const char *const error[] = {"error", NULL};
    return failure_error_member(value) || member_is_among(value, "type", error) ||
           member_is_among(value, "object", error);
}

static bool has_failed(const json_t *value) {
    static const char *const statuses[] = {"failed", "error", NULL};
    static const char *const reasons[] = {"error", "abort", "network_error",
                                          "insufficient_system_resource", NULL};
    return has_error(value) || member_is_among(value, "status", statuses) ||
           member_is_among(value, "finish_reason", reasons) ||
           member_is_among(value, "stop_reason", reasons);
}

bool failure_in_json(const json_t *value) {
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(value, "choices"), i, item) {
        if (has_failed(item))
            return true;
    }
    /* An array is a stream's chunks, or else a list of things that may have failed long ago. */
    const json_t *last = json_array_get(value, json_array_size(value) - 1);
    return has_failed(value) || has_failed(json_object_get(value, "response")) ||
           has_failed(json_object_get(value, "delta")) ||
           (json_object_size(last) == 1 && has_error(last));
}
