/* For programs that make, measure or look into models. Running one needs only bitfleet.h. */
#ifndef BITFLEET_TOOLS_H
#define BITFLEET_TOOLS_H

#include "bitfleet.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Writing files ---- */

#define BF_ENVELOPE_BYTES 16
#define BF_MODEL_MAGIC 0x444D4642 /* "BFMD" */
#define BF_STATE_MAGIC 0x54534642 /* "BFST" */
#define BF_REPORT_MAGIC 0x50524642 /* "BFRP" */
#define BF_REPORT_VERSION 2
#define BF_MODEL_VERSION 3
#define BF_STATE_VERSION 2

/* Where each tensor of a model file starts, in bytes, in the file's order. */
typedef struct bf_layout {
    uint32_t stem_weights, gamma, beta, mean, slopes, head_weights, head_bias, adapter_up, adapter_down;
    uint32_t class_mean, recogniser;
    uint32_t variance, class_square, spread; /* never negative */
    uint32_t body, lessons, text;            /* a binary body's data is its blocks' weights */
} bf_layout;

bf_status bf_model_layout(const bf_shape *shape, bf_layout *layout);
/* Checks an int8 body's layers against the shape, and fills in `shape->int8`. It reads none of their data. */
bf_status bf_measure_int8_body(const void *body, bf_shape *shape);
/* Writes all that lies between a model's envelope and its first tensor. */
void bf_write_header(void *file, const bf_shape *shape, uint32_t fingerprint);
/* zlib's CRC-32. Start from 0, or from the checksum of the bytes before. */
uint32_t bf_checksum(uint32_t previous, const void *bytes, size_t count);
/* Writes the envelope of a file whose other bytes are in place. */
void bf_seal(void *file, size_t file_bytes, uint32_t magic, uint32_t version);

/* ---- Saved states ---- */

/* Lessons suit every model with the same hash, which leaves out the head. */
uint32_t bf_body_hash(const bf_runtime *runtime);

#define BF_PART_NAME_BYTES 32 /* with the NUL */

/* Floats that are finite, or also not negative; 32-bit counters; anything. */
typedef enum bf_state_kind { BF_FINITE, BF_NOT_NEGATIVE, BF_INTEGERS, BF_BYTES } bf_state_kind;

/* One part of a saved state. `data` points into that state, at any alignment. */
typedef struct bf_saved_part {
    const char *name;
    const uint8_t *data;
    uint32_t bytes;
    uint16_t version, kind;
} bf_saved_part;

/* Steps through a state that bf_save_state wrote. Start with a zeroed `part`; 0 means that none is left. */
int bf_next_state_part(const void *state, size_t state_bytes, bf_saved_part *part);

/* ---- Calibration of a binary model ---- */

/* Per-channel arrays hold every norm's channels, one norm after another. */
uint32_t bf_norm_channels(const bf_runtime *runtime);
size_t bf_calibration_bytes_per_image(const bf_runtime *runtime);

typedef struct bf_calibration {
    const uint8_t *images;
    uint32_t count;
    void *workspace;                    /* count * bf_calibration_bytes_per_image */
    float *frame_means, *frame_squares; /* out, [count][norm channels]: each image's moments */
    float *mean, *variance;             /* out, [norm channels]; NULL keeps the present statistics */
    uint32_t keeps_odd_norms;           /* 1: only the norms that prior-norm adapts take the batch's */
} bf_calibration;

/* Takes a batch through one layer at a time, so that each norm is measured behind measured ones. */
bf_status bf_calibrate(bf_runtime *runtime, const bf_calibration *calibration);

/* ---- Looking inside a binary model ---- */

/* The parameters in force. `head_weights` has the adapter added in, where the method uses one. */
void bf_read_adapted(const bf_runtime *runtime, float *gamma, float *beta, float *mean, float *variance,
                     float *head_weights);
/* One block's integer sums [row][column][channel], from its float input. */
bf_status bf_block_sums(bf_runtime *runtime, uint32_t block, const float *input, int16_t *sums);

/* ---- Timing ---- */

typedef uint64_t (*bf_clock)(void *context);

/* A step that adds its time to `ticks`: the stem, each block, the head, and all else (adapting).
 * All of another body's time goes to the stem. */
bf_status bf_timed_step(bf_runtime *runtime, const uint8_t *image, float *logits, bf_clock clock,
                        void *context, uint64_t *ticks);
/* Runs an int8 body alone. `ticks` has a place for each layer, and a step's time is added at its first. */
bf_status bf_time_int8_layers(bf_runtime *runtime, const uint8_t *image, bf_clock clock, void *context,
                              uint64_t *ticks);
/* Repeats the bare convolution of the stem (layer 0) or of block `layer` - 1, on one thread. */
bf_status bf_repeat_kernel(bf_runtime *runtime, uint32_t layer, uint32_t repeats);

#ifdef __cplusplus
}
#endif

#endif
