/* The backward pass of a binary convolution: from the gradient of its sums to that of its input signs. */
#ifndef BITFLEET_TRANSPOSED_H
#define BITFLEET_TRANSPOSED_H

#include "kernels/kernels.h"

/* Every version adds in the same order, and so gives the same bits: by chunks of output channels, by
 * tiles of output pixels, then by taps; within a chunk, four output channels at a time. */
enum { BF_CHUNK_CHANNELS = 64, BF_TILE_PIXELS = 16, BF_QUAD = 4 };

struct bf_transposed {
    const bf_block *block;
    const uint32_t *weights;   /* as the file has them */
    const float *out_gradient; /* times `scale`, by channel, it is the gradient of the sums */
    const float *scale;
    float *in_gradient; /* added to */
    void *scratch;
};

bf_transposed_fn bf_transposed_scalar, bf_transposed_avx2;

/* Each quad's 16 signed sums over a tile, then a chunk's weights with the output channel as the bit. */
#define BF_TABLE_FLOATS (BF_CHUNK_CHANNELS / BF_QUAD * 16 * BF_TILE_PIXELS)
static inline size_t bf_transposed_avx2_scratch_bytes(const bf_block *block) {
    return (BF_TABLE_FLOATS + (size_t)bf_filter_words(block) * BF_CHUNK_CHANNELS) * sizeof(float);
}

/* The input channels that one tap of an output pixel and channel reads; NULL in the padding. */
static inline float *bf_tap_gradient(const bf_transposed *job, int pixel, int tap, int out_channel) {
    const bf_block *block = job->block;
    int row = pixel / block->out.width * block->stride + tap / block->kernel - block->kernel / 2;
    int column = pixel % block->out.width * block->stride + tap % block->kernel - block->kernel / 2;
    if (row < 0 || row >= block->in.height || column < 0 || column >= block->in.width) return NULL;
    int group = out_channel / (block->out.channels / block->groups);
    return job->in_gradient + (size_t)(row * block->in.width + column) * (size_t)block->in.channels +
           group * (block->in.channels / block->groups);
}

#endif
