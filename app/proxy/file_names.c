#include "proxy/file_names.h"

#include "base/alloc.h"
#include "base/file.h"
#include "files/sha256.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool file_name_is_json(const char *name) {
    const char *dot = strrchr(name, '.');
    return *name != '.' && dot && strcmp(dot, ".json") == 0;
}

bool file_name_starts_with_key(const char *name) {
    return strspn(name, "0123456789abcdef") == SHA256_HEX_SIZE - 1 &&
           name[SHA256_HEX_SIZE - 1] == '.';
}

unsigned long file_name_repeat(const char *name) {
    if (!file_name_is_json(name))
        return 0;
    const char *end = name + strlen(name) - strlen(".json"), *digits = end;
    while (digits > name && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    bool is_numbered = digits > name && digits < end && end - digits < 10 && digits[-1] == '.';
    return is_numbered ? strtoul(digits, NULL, 10) : 1;
}

int file_name_compare(const struct dirent **a, const struct dirent **b) {
    unsigned long left = file_name_repeat((*a)->d_name), right = file_name_repeat((*b)->d_name);
    return left != right ? (left > right) - (left < right) : strcmp((*a)->d_name, (*b)->d_name);
}

char *file_name_find_free(const char *folder, const char *key, unsigned long *number) {
    for (;; ++*number) {
        char name[SHA256_HEX_SIZE + 32];
        snprintf(name, sizeof name, *number > 1 ? "%s.%lu.json" : "%s.json", key, *number);
        char *path = sb_path_join(folder, name);
        if (!path || !sb_path_exists(path))
            return path;
        sb_free(path);
    }
}
