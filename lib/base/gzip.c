/* SPDX-License-Identifier: MIT */
#include "base/gzip.h"

#include <errno.h>
#include <limits.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/cleanup.h"

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define DEFAULT_MEMORY_LEVEL 8
#define CHUNK_BYTES (64 * KIB)

static void deflate_done(z_stream *stream) {
    deflateEnd(stream);
}

static void inflate_done(z_stream *stream) {
    inflateEnd(stream);
}

bool gzip_is(const void *data, size_t size) {
    const unsigned char *bytes = data;

    return size >= 2 && bytes[0] == 0x1f && bytes[1] == 0x8b;
}

/* Runs deflate() or inflate() into one more chunk of `out`. */
static int step(z_stream *stream, int (*run)(z_stream *, int), int flush, struct buffer *out) {
    char *room = buffer_reserve(out, CHUNK_BYTES);
    int status;

    if (!room)
        return Z_MEM_ERROR;
    stream->next_out = (Bytef *)room;
    stream->avail_out = CHUNK_BYTES;
    status = run(stream, flush);
    buffer_commit(out, CHUNK_BYTES - stream->avail_out);
    return status;
}

int gzip_compress(const void *data, size_t size, int level, struct buffer *out) {
    CLEANUP(deflate_done) z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    int status;

    if (size > UINT_MAX)
        return -EFBIG;

    status =
        deflateInit2(&stream, level, Z_DEFLATED, GZIP_WINDOW_BITS, DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    while (status == Z_OK)
        status = step(&stream, deflate, Z_FINISH, out);
    return status == Z_STREAM_END ? 0 : status == Z_MEM_ERROR ? -ENOMEM : -EINVAL;
}

int gzip_decompress(const void *data, size_t size, size_t max_bytes, struct buffer *out) {
    CLEANUP(inflate_done) z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    size_t start = out->size;
    int status;

    if (size > UINT_MAX)
        return -EFBIG;

    status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    while (status == Z_OK) {
        status = step(&stream, inflate, Z_NO_FLUSH, out);
        if (out->size - start > max_bytes)
            return -EFBIG;
        if (status == Z_STREAM_END && stream.avail_in > 0)
            status = inflateReset(&stream);
    }
    return status == Z_STREAM_END ? 0 : status == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
}
