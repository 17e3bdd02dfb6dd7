/* The names of cassettes: KEY.json, then KEY.2.json and so on for repeats. */
#ifndef SB_PROXY_FILE_NAMES_H
#define SB_PROXY_FILE_NAMES_H

#include <dirent.h>
#include <stdbool.h>

/* And not hidden. */
bool file_name_is_json(const char *name);
bool file_name_starts_with_key(const char *name);

/* 1 for a name without a number. */
unsigned long file_name_repeat(const char *name);

/* For scandir(): by repeat, then by name. */
int file_name_compare(const struct dirent **a, const struct dirent **b);

/* The first path from *number on that is free, since a name may be taken by an edited cassette or
 * by another proxy's. NULL without memory. Release it with sb_free(). */
char *file_name_find_free(const char *folder, const char *key, unsigned long *number);

#endif
