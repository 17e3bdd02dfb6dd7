#include "grammar/schema/compiler.h"

#include "base/util.h"

/* The list of schemas for the first items, in either draft's spelling, or NULL. */
static const sb_place *find_prefix(sb_compiler *c, const sb_place *schema) {
    bool in_items = json_is_array(sb_schema_get(c, schema, SB_KEY_ITEMS));
    return sb_schema_child(c, schema, in_items ? SB_KEY_ITEMS : SB_KEY_PREFIX_ITEMS);
}

static const sb_value *item_value(sb_compiler *c, sb_routine *array, uint32_t index, bool needed) {
    sb_conjunction schemas = {0};
    for (size_t i = 0; i < array->schemas.count; i++) {
        const sb_place *schema = array->schemas.places[i];
        const sb_place *item = sb_place_item(c, find_prefix(c, schema), index);
        if (!item)
            item = sb_schema_child(c, schema, SB_KEY_ITEMS);
        if (item && item->parent == schema && json_is_array(item->json))
            item = sb_schema_child(c, schema, SB_KEY_ADDITIONAL_ITEMS);
        schemas = sb_conjoin(c, schemas, item);
    }
    return sb_schema_value(c, schemas, SB_JSON_ANY, (sb_position){SB_AT_VALUE, 0},
                           needed ? array : NULL);
}

/* One or more items after the prefix, as many as `counts` allows. */
static sb_node_id read_tail(sb_compiler *c, const sb_value *item, sb_range counts,
                            sb_node_id close) {
    sb_network *network = c->network;
    sb_node_id entry = sb_node_placeholder(network);
    if (counts.low > 1)
        close = sb_node_make(network, SB_NODE_AT_LEAST, counts.low, close);
    sb_node_id more = sb_node_below(network, counts.high, sb_read_separator(c, ",", entry));
    sb_node_id after = sb_node_either(network, more, close);
    if (counts.high != SB_NO_MAXIMUM || counts.low > 1)
        after = sb_node_make(network, SB_NODE_COUNT,
                             counts.high != SB_NO_MAXIMUM ? counts.high : counts.low, after);
    sb_node_fill(network, entry, sb_read_value(c, item, after));
    return entry;
}

sb_node_id sb_build_array(sb_compiler *c, sb_routine *routine) {
    sb_network *network = c->network;
    sb_range counts = sb_schema_counts(c, routine->schemas, SB_KEY_MIN_ITEMS);
    if (counts.low > counts.high)
        return SB_DEAD_END;
    uint32_t prefix = 0;
    for (size_t i = 0; i < routine->schemas.count; i++) {
        const sb_place *schema = routine->schemas.places[i], *list = find_prefix(c, schema);
        size_t length = list ? json_array_size(list->json) : 0;
        prefix = SB_MAX(prefix, (uint32_t)SB_MIN(length, counts.high));
        if (json_is_true(sb_schema_get(c, schema, SB_KEY_UNIQUE_ITEMS)) && counts.high > 1)
            sb_schema_refuse(c, schema, SB_KEY_UNIQUE_ITEMS, SB_ERR_UNSUPPORTED,
                             "it cannot be enforced");
    }

    sb_node_id bracket = sb_node_text(network, "]", SB_RETURN);
    sb_node_id close = sb_read_space(c, bracket), items = SB_DEAD_END;
    if (prefix < counts.high) {
        sb_range left = {counts.low - SB_MIN(counts.low, prefix),
                         counts.high - (counts.high == SB_NO_MAXIMUM ? 0 : prefix)};
        items = read_tail(c, item_value(c, routine, prefix, left.low > 0), left, close);
    }
    for (uint32_t count = prefix; count > 0 && sb_effort_ok(c->effort); count--) {
        sb_node_id after = sb_node_either(network, sb_read_separator(c, ",", items),
                                          count >= counts.low ? close : SB_DEAD_END);
        items = sb_read_value(c, item_value(c, routine, count - 1, count <= counts.low), after);
    }
    return sb_read_separator(c, "[",
                             sb_node_either(network, items, counts.low ? SB_DEAD_END : bracket));
}
