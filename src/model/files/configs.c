#include "model/files/configs.h"

#include <string.h>

sb_status sb_arch_find(const char *name, bool gguf, sb_arch *arch, sb_error *error) {
    sb_buffer supported = {0};
    for (*arch = 0; *arch < SB_ARCH_COUNT; ++*arch) {
        const sb_architecture *architecture = sb_architecture_of(*arch);
        const char *known = gguf ? architecture->gguf_name : architecture->name;
        if (known && strcmp(name, known) == 0)
            break;
        if (known)
            sb_buffer_printf(&supported, "%s%s", supported.length ? ", " : "", known);
    }
    sb_status status = SB_OK;
    if (supported.failed)
        status = SB_FAIL_NOMEM(error);
    else if (*arch == SB_ARCH_COUNT)
        status = SB_FAIL(error, SB_ERR_UNSUPPORTED,
                         "the architecture \"%.64s\" is not supported; these are: %s", name,
                         sb_buffer_text(&supported));
    sb_buffer_free(&supported);
    return status;
}

void sb_config_set_sliding_pattern(sb_config *config, uint32_t period) {
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        config->layer[i].sliding = period == 0 || (i + 1) % period != 0;
}
