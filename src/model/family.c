#include "model/family.h"

static const sb_family *const families[SB_ARCH_COUNT] = {
#define SB_FAMILY(constant, name) &sb_##name##_family,
#include "model/families/list.h"
#undef SB_FAMILY
};

const sb_family *sb_family_of(sb_arch arch) {
    return families[arch];
}

bool sb_family_has(const sb_family *family, sb_part part) {
    const sb_origin *origin = family->hf;
    while (origin->name && origin->part != part)
        origin++;
    return origin->name != NULL;
}

const char *sb_arch_name(sb_arch arch) {
    return families[arch]->name;
}

uint32_t sb_rope_pairs(sb_site at, uint32_t canonical) {
    uint32_t within = canonical % at.layer->head_size, half = at.layer->head_size / 2;
    return within < 2 * half ? canonical - within + 2 * (within % half) + within / half : canonical;
}
