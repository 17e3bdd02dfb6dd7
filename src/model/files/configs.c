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

static bool is_listed(sb_arch arch, bool gguf) {
    return name_in(arch, gguf) && first_called(name_in(arch, gguf), gguf) == arch;
}

/* A name that only adds "_moe" to the one before joins it, so that a message has room for all. */
static void list_names(bool gguf, sb_buffer *list) {
    const char *last = "";
    for (sb_arch arch = 0; arch < SB_ARCH_COUNT; arch++) {
        if (!is_listed(arch, gguf))
            continue;
        const char *name = listed_name(arch, gguf);
        if (strncmp(name, last, strlen(last)) == 0 && strcmp(name + strlen(last), "_moe") == 0)
            sb_buffer_append_text(list, "[_moe]");
        else
            sb_buffer_printf(list, "%s%s", list->length ? ", " : "", name);
        last = name;
    }
}

sb_status sb_arch_find(const char *name, bool gguf, sb_arch *arch, sb_error *error) {
    *arch = first_called(name, gguf);
    if (*arch < SB_ARCH_COUNT)
        return SB_OK;
    sb_buffer supported = {0};
    list_names(gguf, &supported);
    sb_status status = supported.failed
                           ? SB_FAIL_NOMEM(error)
                           : SB_FAIL(error, SB_ERR_UNSUPPORTED,
                                     "the architecture \"%.32s\" is not supported; these are: %s",
                                     name, sb_buffer_text(&supported));
    sb_buffer_free(&supported);
    return status;
}
