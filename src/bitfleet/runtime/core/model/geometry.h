/* The sizes of a network's layers, worked out from its shape. */
#ifndef BITFLEET_GEOMETRY_H
#define BITFLEET_GEOMETRY_H

#include "model/portable.h"
#include "model/prior_rule.h"

#include "bitfleet_body.h"
#include "bitfleet_tools.h"

#define BF_MAX_NORMS (2 * BF_MAX_BLOCKS + 2)
#define BF_MAX_RANK 32
#define BF_MAX_IMAGE_CHANNELS 4
#define BF_WORD_BITS 32
#define BF_MAX_BYTES (UINT64_C(1) << 30) /* of a model, and of an arena */

/* An activation, stored [height][width][channels]. */
typedef struct bf_map {
    int height, width, channels;
} bf_map;

typedef struct bf_stem {
    bf_map in, out;
    int kernel, stride, padding;
} bf_stem;

typedef struct bf_block {
    bf_map in, out;
    int kernel, groups, stride;
    int first_word;  /* of its binary weights, among all blocks' */
    int first_slope; /* likewise */
} bf_block;

/* Norm 0 follows the stem, norms 1+2b and 2+2b belong to block b, and the last feeds the head.
 * Another body has no norms, and only `stem.in`; `norm_start` still places its taps as if it had. */
typedef struct bf_geometry {
    bf_stem stem;
    const bf_block *blocks; /* NULL until a runtime has been placed; a plan calls bf_block_at */
    int block_count, norm_count, classes, features;
    int norm_start[BF_MAX_NORMS + 1]; /* each norm's place in a per-channel array; then the total */
    bf_layout layout;
} bf_geometry;

/* Version 3 put these before the shape: the fingerprint, and the fields of bf_shape behind its blocks. */
enum { BF_PREFACE_BYTES = sizeof(uint32_t) + offsetof(bf_shape, int8) - offsetof(bf_shape, is_version_1) };

bf_status bf_measure_shape(const bf_shape *shape, bf_geometry *geometry);
/* Works out one block of a measured shape. Keeping them all would take too much of a small stack. */
bf_block bf_block_at(const bf_shape *shape, const bf_geometry *geometry, int index);

/* A model's recogniser is these, then the signature's offset and axes, the presence weights and the class
 * shares. The lead, the margin and the varieties are stored in units of the head's scale. */
typedef struct bf_thresholds {
    float presence_bias, least_lead, sure_margin, one_class_variety, all_classes_variety;
    float blurred_damping, noisy_damping, faint_damping; /* the share of a shift that is left alone */
} bf_thresholds;
enum { BF_THRESHOLD_FLOATS = sizeof(bf_thresholds) / sizeof(float) };

uint64_t bf_recogniser_floats(const bf_shape *shape, const bf_geometry *geometry);

static inline size_t bf_row_size(bf_map map) { return (size_t)map.width * (size_t)map.channels; }
static inline size_t bf_map_size(bf_map map) { return (size_t)map.height * bf_row_size(map); }

/* Signs are packed [group][padded row][padded column][word]. A set bit is -1, so padding is zeros. */
static inline int bf_group_words(const bf_block *block) {
    return block->in.channels / block->groups / BF_WORD_BITS;
}
static inline int bf_row_words(const bf_block *block) {
    return (block->in.width + block->kernel - 1) * bf_group_words(block);
}
static inline size_t bf_plane_words(const bf_block *block) {
    return (size_t)(block->in.height + block->kernel - 1) * (size_t)bf_row_words(block);
}
/* Weights are [output channel][row][column][word]; this many words for one output channel. */
static inline int bf_filter_words(const bf_block *block) {
    return block->kernel * block->kernel * bf_group_words(block);
}

/* The stem reads rows of this many floats, padding included. */
static inline int bf_stem_row_size(const bf_stem *stem) {
    return (stem->in.width + 2 * stem->padding) * stem->in.channels;
}

#endif
