#ifndef BITFLEET_WORKSPACE_H
#define BITFLEET_WORKSPACE_H

#include "kernels/kernels.h"

/* Scratch of the forward pass. Each worker has `worker_bytes` of its own. */
typedef struct bf_workspace {
    uint8_t *prepared_weights; /* each block's in turn, if the kernels keep their own copy */
    float *values[2]; /* the second is empty unless workers share a layer */
    uint32_t *bits[2];
    float *moments; /* [two norms][band][total, total of squares][channel] */
    uint8_t *scratch;
    size_t values_bytes, worker_bytes;
    int borrows_values; /* a layer's scratch lies in values[0], above that layer's activation */
    int workers;
    int is_banded; /* the image is large enough to share between threads */
    int moment_floats; /* for each of the two norms */
} bf_workspace;

static inline uint64_t bf_aligned(uint64_t bytes) {
    return (bytes + BF_ARENA_ALIGNMENT - 1) / BF_ARENA_ALIGNMENT * BF_ARENA_ALIGNMENT;
}

#endif
