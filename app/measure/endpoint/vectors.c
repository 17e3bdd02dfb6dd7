#include "measure/endpoint/vectors.h"

/* Servers may list the items in any order, and some give no index. */
static sb_status read_item(const json_t *data, size_t position, endpoint_answer *out,
                           sb_error *error) {
    const json_t *item = json_array_get(data, position), *given = json_object_get(item, "index");
    size_t index = json_is_integer(given) ? (size_t)json_integer_value(given) : position;
    if (index >= json_array_size(data) || out->vectors[index])
        return SB_FAIL(error, SB_ERR_SYSTEM, "the embeddings' indices are not those of the texts");
    const json_t *list = json_object_get(item, "embedding");
    if (!position)
        out->dimensions = json_array_size(list);
    if (!out->dimensions || json_array_size(list) != out->dimensions)
        return SB_FAIL(error, SB_ERR_SYSTEM, "the embeddings are not arrays of one length");
    double *vector = sb_arena_alloc(&out->memory, out->dimensions, sizeof *vector);
    if (!vector)
        return SB_FAIL_NOMEM(error);
    for (size_t i = 0; i < out->dimensions; i++) {
        if (!json_is_number(json_array_get(list, i)))
            return SB_FAIL(error, SB_ERR_SYSTEM, "an embedding holds something other than numbers");
        vector[i] = json_number_value(json_array_get(list, i));
    }
    out->vectors[index] = vector;
    return SB_OK;
}

static const char *keep_name(endpoint_answer *out, const json_t *reply, const char *key) {
    const json_t *name = json_object_get(reply, key);
    return sb_arena_strndup(&out->memory, json_string_value(name), json_string_length(name));
}

static sb_status read_reply(const json_t *reply, size_t count, endpoint_answer *out,
                            sb_error *error) {
    out->vectors = sb_arena_alloc(&out->memory, count, sizeof(const double *));
    out->fingerprint = keep_name(out, reply, "system_fingerprint");
    out->model = keep_name(out, reply, "model");
    out->provider = keep_name(out, reply, "provider");
    if (!out->vectors || !out->fingerprint || !out->model || !out->provider)
        return SB_FAIL_NOMEM(error);
    for (size_t i = 0; i < count; i++)
        SB_TRY(read_item(json_object_get(reply, "data"), i, out, error));
    return SB_OK;
}

sb_status vectors_parse(const char *body, size_t length, size_t count, endpoint_answer *out,
                        sb_error *error) {
    *out = (endpoint_answer){.finish_reason = ""};
    json_t *reply = NULL;
    if (sb_json_parse(body, length, &reply, NULL) == SB_ERR_NOMEM)
        return SB_FAIL_NOMEM(error);
    sb_status status =
        json_array_size(json_object_get(reply, "data")) == count
            ? read_reply(reply, count, out, error)
            : answer_refuse("the reply lacks an embedding for each text", body, length, error);
    json_decref(reply);
    out->answered = status == SB_OK;
    return status;
}
