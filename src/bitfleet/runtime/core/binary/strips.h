/* The work on one strip of a layer's rows. The forward pass and calibration are made of these. */
#ifndef BITFLEET_STRIPS_H
#define BITFLEET_STRIPS_H

#include "engine/runtime.h"

/* Rows of a layer's output, and the worker whose scratch they may use. */
typedef struct bf_strip {
    int first, rows, worker;
} bf_strip;

/* Contrast normalisation of one image: byte * gain + offsets[channel]. */
typedef struct bf_levels {
    float gain, offsets[BF_MAX_IMAGE_CHANNELS];
} bf_levels;

/* Two norms are observed at a time: a convolution's output, and the next block's input. */
typedef enum bf_moment_slot { BF_RAW_MOMENTS, BF_OUTPUT_MOMENTS } bf_moment_slot;

/* Where a block's prepared weights start, in bytes. */
uint64_t bf_prepared_start(const bf_runtime *runtime, int block);
/* The most rows in a strip. */
int bf_strip_rows(const bf_kernel_set *set, bf_map map);
/* The strip from row `first`, which stops at `end` or before. */
bf_strip bf_strip_at(const bf_runtime *runtime, bf_map map, int first, int end, int worker);
#define BF_EACH_STRIP(strip, runtime, map, begin, end, worker)                                               \
    for (bf_strip strip = bf_strip_at(runtime, map, begin, end, worker); strip.rows > 0;                     \
         strip = bf_strip_at(runtime, map, strip.first + strip.rows, end, worker))

static inline size_t bf_strip_start(bf_map map, bf_strip strip) {
    return (size_t)strip.first * bf_row_size(map);
}
/* The floats that a block's input and output take together, once bf_make_room has placed the input. */
static inline size_t bf_live_floats(const bf_block *block) {
    return bf_map_size(
        (bf_map){block->out.height, block->out.width, bf_max(block->in.channels, block->out.channels)});
}
static inline size_t bf_sums_bytes(const bf_kernel_set *set, const bf_block *block) {
    return (size_t)bf_strip_rows(set, block->out) * bf_row_size(block->out) * sizeof(int16_t);
}
/* Channels come in 32s, so all these places are aligned. */
static inline void *bf_scratch_above(const bf_runtime *runtime, size_t live_floats, int worker) {
    const bf_workspace *space = &runtime->workspace;
    if (space->borrows_values) return space->values[0] + live_floats;
    return space->scratch + (size_t)worker * space->worker_bytes;
}
static inline float *bf_stem_scratch(const bf_runtime *runtime, int worker) {
    return bf_scratch_above(runtime, bf_map_size(runtime->geometry.stem.out), worker);
}
static inline size_t bf_stem_scratch_bytes(const bf_kernel_set *set, const bf_stem *stem) {
    int rows = (bf_strip_rows(set, stem->out) - 1) * stem->stride + stem->kernel;
    return (size_t)(rows * bf_stem_row_size(stem)) * sizeof(float);
}
static inline int16_t *bf_worker_sums(const bf_runtime *runtime, int block, int worker) {
    return bf_scratch_above(runtime, bf_live_floats(&runtime->geometry.blocks[block]), worker);
}
static inline void *bf_worker_scratch(const bf_runtime *runtime, int block, int worker) {
    return (uint8_t *)bf_worker_sums(runtime, block, worker) +
           bf_sums_bytes(runtime->kernel_set, &runtime->geometry.blocks[block]);
}
static inline int bf_keeps_shape(const bf_block *block) {
    return block->stride == 1 && block->in.channels == block->out.channels;
}
/* How many of a strip's rows are finished at a time. A microcontroller sets aside one row of shortcut. */
static inline int bf_finished_rows(const bf_kernel_set *set, const bf_block *block, int strip_rows) {
    return set->uses_tables && !bf_keeps_shape(block) ? 1 : strip_rows;
}

bf_levels bf_measure_levels(bf_map map, const uint8_t *image);
/* In these, `values`, `sums` and `out` are the strip's own rows; `image`, `bits` and `input` are whole. */
void bf_stem_strip(const bf_runtime *runtime, const uint8_t *image, const bf_levels *levels, bf_strip strip,
                   float *out);
void bf_pack_strip(const bf_runtime *runtime, int block, const float *values, bf_strip strip, uint32_t *bits);
void bf_convolve_strip(const bf_runtime *runtime, int block, const uint32_t *bits, bf_strip strip,
                       int16_t *sums);
void bf_finish_strip(const bf_runtime *runtime, int block, const float *input, const int16_t *sums,
                     bf_strip strip, float *out);

/* For one worker, whose output overwrites its input. Averages the input at the bottom of `values` if the
 * stride is 2, moves it up until the output can start at the bottom, and returns it. */
const float *bf_make_room(const bf_runtime *runtime, int block, float *values);

/* A band of rows is one task for a thread. Floats are totalled band by band, whatever the strips and
 * threads, so that neither changes the rounding. */
int bf_band_rows(const bf_runtime *runtime, bf_map map);
static inline int bf_band_count(const bf_runtime *runtime, bf_map map) {
    return (map.height - 1) / bf_band_rows(runtime, map) + 1;
}
void bf_observe_values(const bf_runtime *runtime, bf_moment_slot slot, bf_map map, bf_strip strip,
                       const float *values);
void bf_observe_sums(const bf_runtime *runtime, bf_map map, bf_strip strip, const int16_t *sums);
/* Once every row has been observed. `square` may be NULL. */
void bf_collect_moments(const bf_runtime *runtime, bf_moment_slot slot, bf_map map, float *mean,
                        float *square);

#endif
