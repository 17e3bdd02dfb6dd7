#include "files/sha256.h"

#include <openssl/sha.h>
#include <stdio.h>

void sha256_format(const unsigned char *hash, char hex[SHA256_HEX_SIZE]) {
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
        snprintf(hex + 2 * i, 3, "%02x", hash[i]);
}

void sha256_hex(const char *bytes, size_t length, char hex[SHA256_HEX_SIZE]) {
    unsigned char hash[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)bytes, length, hash);
    sha256_format(hash, hex);
}
