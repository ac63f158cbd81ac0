/* SPDX-License-Identifier: MIT */
#include "base/signature.h"

#include <errno.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/hex.h"
#include "base/secret.h"

int signature_make(const char *secret, const void *body, size_t size, char ret[SIGNATURE_BYTES]) {
    unsigned char mac[SHA256_DIGEST_LENGTH];

    if (!HMAC(EVP_sha256(), secret, (int)strlen(secret), body, size, mac, NULL))
        return -ENOMEM;

    hex_encode(stpcpy(ret, "v1="), mac, sizeof(mac));
    return 0;
}

int signature_verify(const char *secret, const void *body, size_t size, const char *signature) {
    char expected[SIGNATURE_BYTES];
    int r = signature_make(secret, body, size, expected);

    if (r < 0)
        return r;
    return secret_slice_equals(slice_of(expected), slice_of(signature)) ? 0 : -EKEYREJECTED;
}
