#include "model/files/configs.h"

#include <string.h>

static const char *name_in(sb_arch arch, bool gguf) {
    const sb_family *family = sb_family_of(arch);
    return gguf ? family->gguf_name : family->read_hf ? family->name : NULL;
}

static sb_arch first_called(const char *name, bool gguf) {
    sb_arch arch = 0;
    while (arch < SB_ARCH_COUNT && !(name_in(arch, gguf) && strcmp(name, name_in(arch, gguf)) == 0))
        arch++;
    return arch;
}

/* Checkpoints are published under the multimodal name, where that is this family's own. */
static const char *listed_name(sb_arch arch, bool gguf) {
    const char *name = name_in(arch, gguf), *wrapper = sb_family_of(arch)->wrapper_name;
    return !gguf && wrapper && strncmp(name, wrapper, strlen(wrapper)) == 0 ? wrapper : name;
}

sb_status sb_arch_find(const char *name, bool gguf, sb_arch *arch, sb_error *error) {
    *arch = first_called(name, gguf);
    if (*arch < SB_ARCH_COUNT)
        return SB_OK;
    sb_buffer supported = {0};
    for (sb_arch known = 0; known < SB_ARCH_COUNT; known++)
        if (name_in(known, gguf) && first_called(name_in(known, gguf), gguf) == known)
            sb_buffer_printf(&supported, "%s%s", supported.length ? ", " : "",
                             listed_name(known, gguf));
    sb_status status = supported.failed
                           ? SB_FAIL_NOMEM(error)
                           : SB_FAIL(error, SB_ERR_UNSUPPORTED,
                                     "the architecture \"%.64s\" is not supported; these are: %s",
                                     name, sb_buffer_text(&supported));
    sb_buffer_free(&supported);
    return status;
}
