/* The hash of audit links and cassette keys, as lower-case hex with a NUL. */
#ifndef SB_FILES_SHA256_H
#define SB_FILES_SHA256_H

#include <stddef.h>

enum { SHA256_HEX_SIZE = 65 };

/* Spells the 32 bytes of a hash. */
void sha256_format(const unsigned char *hash, char hex[SHA256_HEX_SIZE]);

void sha256_hex(const char *bytes, size_t length, char hex[SHA256_HEX_SIZE]);

#endif
