#include "model/keys/sigmoid_experts.h"

/* Keeping every group is the same as having none. */
static sb_routing routing_of(uint32_t per_token, uint32_t groups, uint32_t groups_per_token) {
    bool grouped = groups > 1 && groups != groups_per_token;
    return (sb_routing){SB_SCORE_SIGMOID, per_token, grouped ? groups : 0,
                        grouped ? groups_per_token : 0, .epsilon = 1e-20f};
}

void sb_hf_read_sigmoid_experts(sb_keys k, sb_config *config) {
    sb_experts_config *experts = &config->experts;
    experts->count = sb_key_integer(k, "num_local_experts", sb_key_size(k, "n_routed_experts"));
    experts->size = sb_key_size(k, "moe_intermediate_size");
    uint32_t per_token = sb_key_size(k, "num_experts_per_tok");
    uint32_t groups = sb_key_integer(k, "n_group", 1);
    experts->routing = routing_of(per_token, groups, sb_key_integer(k, "topk_group", 1));
    experts->routing.renormalise = sb_key_flag(k, "norm_topk_prob", false);
    experts->routing.scale = sb_key_real(k, "routed_scaling_factor", 1);
    if (experts->routing.scale == 0)
        SB_REFUSE(k, SB_ERR_FORMAT, "routed_scaling_factor must be above 0");
}

void sb_gguf_read_sigmoid_experts(sb_keys k, sb_config *config) {
    enum { SIGMOID = 2 };
    sb_experts_config *experts = &config->experts;
    experts->count = sb_key_integer(k, "expert_count", 0);
    if (!experts->count)
        return;
    if (sb_key_integer(k, "expert_gating_func", SIGMOID) != SIGMOID)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "%sexpert_gating_func may only be sigmoid (2)",
                  k.file->prefix);
    experts->size = sb_key_size(k, "expert_feed_forward_length");
    uint32_t per_token = sb_key_size(k, "expert_used_count");
    uint32_t groups = sb_key_integer(k, "expert_group_count", 1);
    experts->routing =
        routing_of(per_token, groups, sb_key_integer(k, "expert_group_used_count", 1));
    experts->routing.renormalise = sb_key_flag(k, "expert_weights_norm", false);
    experts->routing.scale = sb_key_real(k, "expert_weights_scale", 1);
}
