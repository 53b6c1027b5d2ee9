/* bitfleet's runtime: predict and adapt, frame by frame, in one arena that the caller gives.
 *
 * No heap, no operating system and no global state. Calls on one runtime must not overlap;
 * different runtimes are independent and may share a model. */
#ifndef BITFLEET_H
#define BITFLEET_H

#include <stddef.h>
#include <stdint.h>

#include "bitfleet_settings.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BF_MAX_BLOCKS 32
#define BF_MAX_THREADS 8
#define BF_MAX_TASKS 16
#define BF_ARENA_ALIGNMENT 64
#define BF_USUAL_LESSONS 64 /* search and exports leave room for these */
#define BF_AMPLE_LESSONS 256
#define BF_MAX_LESSONS 4096
#define BF_MAX_NEW_CLASSES 32
#define BF_VISIT_FRAMES 3 /* recognised ones, at least, in a visit */
#define BF_VISIT_GAP 8    /* unrecognised frames in a row end it */
#define BF_LABEL_BYTES 64     /* of a new class, with the NUL */
#define BF_NOTHING 0xFFFFFFFF /* in place of a lesson's class */

typedef enum bf_status {
    BF_OK,
    BF_BAD_ARGUMENT,
    BF_MISALIGNED,
    BF_WRONG_FILE_TYPE,
    BF_WRONG_VERSION,
    BF_WRONG_LENGTH,
    BF_WRONG_CHECKSUM,
    BF_BAD_SHAPE,
    BF_BAD_VALUE,
    BF_BAD_SETTING,
    BF_NOT_CALIBRATED,
    BF_KERNELS_UNAVAILABLE,
    BF_TOO_LARGE,
    BF_OVER_BUDGET,
    BF_BUFFER_TOO_SMALL,
    BF_OTHER_MODEL,
    BF_OTHER_METHOD,
    BF_OTHER_SETTINGS,
    BF_NEEDS_BINARY_BODY,
    BF_NEEDS_ENGINE,
    BF_ENGINE_FAILED,
    BF_LESSONS_FULL,
    BF_CLASSES_FULL,
    BF_BAD_LABEL,
    BF_NO_SUCH_LESSON,
    BF_OTHER_IMAGE_SIZE,
    BF_OTHER_CLASS_COUNT
} bf_status;

const char *bf_status_text(bf_status status);

/* ---- Models ---- */

typedef struct bf_block_shape {
    uint32_t width, kernel, groups, stride;
} bf_block_shape;

/* What turns an image into the head's input. An external body is run by the caller: see bitfleet_body.h. */
typedef enum bf_body_id { BF_BODY_BINARY, BF_BODY_EXTERNAL, BF_BODY_INT8, BF_BODY_COUNT } bf_body_id;
/* How a frame of another aspect ratio becomes the image: its centre alone, or all of it, squeezed. */
typedef enum bf_fit { BF_FIT_CROP, BF_FIT_WHOLE } bf_fit;

/* The RAM that an int8 body needs. Vector kernels also keep a prepared copy of its weights. */
typedef struct bf_int8_bytes {
    uint32_t scalar_work, vector_work, prepared;
} bf_int8_bytes;

/* A model file holds these words as they stand, with `block_count` blocks. A body that is not binary has
 * only widths for its stem and blocks: those of its taps, the tensors that adapt. */
typedef struct bf_shape {
    uint32_t height, width, channels, classes;
    uint32_t stem_width, stem_kernel, stem_stride;
    uint32_t adapter_rank;
    uint32_t prior_norm_count; /* the even norms below this have class tables; 0 before calibration */
    uint32_t block_count;
    bf_block_shape blocks[BF_MAX_BLOCKS];
    uint32_t is_version_1; /* of the tensors: class tables for every norm, and no recogniser */
    uint32_t body, fit;
    uint32_t features, body_bytes; /* of a body that is not binary: the head's input, and its own data */
    uint32_t lesson_bytes, reserved;
    bf_int8_bytes int8; /* not in the file: worked out from its layers */
} bf_shape;

/* Validates a whole model file, which must lie at a multiple of 4, and reads its shape. */
bf_status bf_read_model(const void *model, size_t model_bytes, bf_shape *shape);
/* Only reads the shape, for planning. It is quick, because it leaves the checksum and values to bf_open. */
bf_status bf_read_shape(const void *model, size_t model_bytes, bf_shape *shape);
/* The size of a model file without labels and metadata; 0 if the shape is not valid. */
size_t bf_model_bytes(const bf_shape *shape);

/* ---- Planning ---- */

typedef enum bf_kernels_id {
    BF_KERNELS_BEST,
    BF_KERNELS_SCALAR,
    BF_KERNELS_NEON,
    BF_KERNELS_AVX2,
    BF_KERNELS_AVX512,
    BF_KERNELS_SIMD128,
    BF_KERNELS_COUNT
} bf_kernels_id;

const char *bf_kernels_name(bf_kernels_id kernels); /* BF_KERNELS_BEST names this processor's choice */
int bf_kernels_available(bf_kernels_id kernels);
const char *bf_method_name(bf_method_id method);

/* Calls the task once for each index below `count`, in any order, and returns when all have ended.
 * Calls that overlap must have different `worker` numbers, below the configuration's `threads`. */
typedef void (*bf_task)(void *argument, int index, int worker);
typedef void (*bf_parallel_for)(void *pool, bf_task task, void *argument, int count);

typedef struct bf_runtime bf_runtime;
/* Runs an external body. Any status but BF_OK ends the call with that status, and nothing is learned. */
typedef bf_status (*bf_forward_fn)(void *engine, bf_runtime *runtime, const uint8_t *image, float *features);

typedef struct bf_config {
    bf_method_id method;
    bf_kernels_id kernels;
    uint32_t weights_in_flash; /* 0: the model's own bytes count as RAM */
    uint32_t threads;          /* each has its own scratch; the results are the same for any number */
    uint64_t ram_budget;       /* 0: none */
    bf_settings settings;
    bf_parallel_for parallel_for; /* NULL: the caller does all the work */
    void *pool;
    bf_forward_fn forward; /* for BF_BODY_EXTERNAL alone */
    void *engine;
    /* How many to have room for. -1: as many as fit the budget and the arena, up to BF_USUAL_LESSONS with the
     * weights in flash, as on a microcontroller, and else up to BF_AMPLE_LESSONS. */
    int32_t lessons;
} bf_config;

/* The best kernels, one thread, weights in flash, no budget, the lessons that fit, and the method's default
 * settings. */
bf_config bf_default_config(bf_method_id method);

typedef enum bf_memory_item {
    BF_WEIGHTS,
    BF_ACTIVATIONS,
    BF_ADAPTATION_STATE,
    BF_SAVED_ACTIVATIONS,
    BF_GRADIENTS,
    BF_OPTIMISER,
    BF_BUFFERS,
    BF_SOURCE_COPY,
    BF_LESSONS,
    BF_ITEM_COUNT
} bf_memory_item;

/* The same on 32-bit and 64-bit targets. */
typedef struct bf_memory {
    uint64_t items[BF_ITEM_COUNT];
    uint64_t total_bytes;   /* the items' sum */
    uint64_t arena_bytes;   /* that, less the model's own bytes where they count */
    int32_t trained_blocks; /* the last blocks, whose norms a gradient method trains; else 0 */
    int32_t table_pixels;   /* of the scalar kernels' look-up tables: 32 is fastest; 16, 8 and 0 take less RAM */
    int32_t lessons;        /* that it has room for */
} bf_memory;

/* Plans for any kernels on any processor. With BF_OVER_BUDGET, `memory` is the least that would do. */
bf_status bf_plan_memory(const bf_shape *shape, const bf_config *config, bf_memory *memory);

/* ---- Running ---- */

/* What one frame cost. */
typedef struct bf_work {
    uint32_t forward_passes, backward_passes, optimiser_steps, augmentations;
} bf_work;

/* The runtime lives in `arena` and reads `model` in place: keep both. There is nothing to close. */
bf_status bf_open(const void *model, size_t model_bytes, const bf_config *config, void *arena,
                  size_t arena_bytes, bf_runtime **runtime);
/* Predicts, then adapts. `image` is [height][width][channels]; `logits` takes bf_class_count floats. */
bf_status bf_step(bf_runtime *runtime, const uint8_t *image, float *logits);
/* Predicts and changes no state. `features`, the head's input, may be NULL. */
bf_status bf_predict(bf_runtime *runtime, const uint8_t *image, float *logits, float *features);
/* Forgets all that was learned, and the lessons too. */
void bf_reset(bf_runtime *runtime);
/* 0 if the last bf_step saw an empty scene or an object of no known class, and before the first step. */
int bf_recognised(const bf_runtime *runtime);

const bf_shape *bf_get_shape(const bf_runtime *runtime);
uint32_t bf_feature_count(const bf_runtime *runtime);
/* What ties states and reports to their model. */
uint32_t bf_fingerprint(const bf_runtime *runtime);
const bf_memory *bf_get_memory(const bf_runtime *runtime);
const bf_work *bf_last_work(const bf_runtime *runtime);
/* UTF-8; NULL if the model has no such label. */
const char *bf_label(const bf_runtime *runtime, uint32_t index);
/* The first of the largest. */
uint32_t bf_top_class(const float *logits, uint32_t classes);

/* ---- Visits: one answer for each stay of an object ---- */

typedef struct bf_visit {
    uint32_t first, last; /* its recognised frames, counted from bf_open or bf_reset */
    uint32_t label;       /* the class with the highest mean probability */
    float confidence;     /* that mean */
} bf_visit;

/* 1 if the last bf_step or bf_end_visit ended a visit, which it then gives. */
int bf_finished_visit(const bf_runtime *runtime, bf_visit *visit);
/* For the end of a video: ends the present visit at once. */
void bf_end_visit(bf_runtime *runtime);
/* For a camera of another pace: replaces BF_VISIT_FRAMES and BF_VISIT_GAP. */
void bf_time_visits(bf_runtime *runtime, uint32_t least_frames, uint32_t gap);

/* ---- Lessons, which train an adapter on the head. They keep no frame. ---- */

/* The image shows the class `label` (UTF-8), or with NULL nothing. A label that no class has adds a class, and
 * a logit. A lesson that is refused, as with BF_LESSONS_FULL, changes nothing. */
bf_status bf_teach(bf_runtime *runtime, const uint8_t *image, const char *label);
/* These take back the last lesson, and all with a label. A new class goes with its last lesson, and later
 * ones move up. */
bf_status bf_undo_lesson(bf_runtime *runtime);
bf_status bf_forget(bf_runtime *runtime, const char *label);
/* The model's classes, and then at most BF_MAX_NEW_CLASSES that lessons have added. */
uint32_t bf_class_count(const bf_runtime *runtime);
uint32_t bf_lesson_count(const bf_runtime *runtime);
uint32_t bf_lesson_capacity(const bf_runtime *runtime);
/* The class of a lesson, or BF_NOTHING. The oldest has the number 0. */
uint32_t bf_lesson_class(const bf_runtime *runtime, uint32_t number);

/* ---- Saved state ---- */

/* It grows with each lesson, up to the most. */
size_t bf_state_bytes(const bf_runtime *runtime);
size_t bf_most_state_bytes(const bf_runtime *runtime);
bf_status bf_save_state(const bf_runtime *runtime, void *state, size_t state_bytes);
/* The state may be that of a model with another head. A refused one leaves the runtime as it was. */
bf_status bf_load_state(bf_runtime *runtime, const void *state, size_t state_bytes);
/* The default configuration with the method and settings that a state was saved under. */
bf_status bf_read_state_config(const void *state, size_t state_bytes, bf_config *config);

/* ---- Reports, which `bitfleet status` and `bitfleet reflux` read. They hold no image. ---- */

#define BF_DEVICE_NAME_BYTES 64

/* Room for any report of this runtime; below 32 KiB. */
size_t bf_report_bytes(const bf_runtime *runtime);
/* `device` is a UTF-8 name, or NULL. The report is the first `*written` bytes of `report`. */
bf_status bf_save_report(const bf_runtime *runtime, const char *device, void *report, size_t capacity,
                         size_t *written);
/* Puts the time, in milliseconds since 1970, into a saved report, so that it can be told from older ones. */
bf_status bf_stamp_report(void *report, size_t report_bytes, uint64_t milliseconds);
/* As bf_predict, and counts for reports whether the answer is `label`, which must be one of the classes.
 * Pick the frames at random, and not by whether their answers looked wrong. */
bf_status bf_spot_check(bf_runtime *runtime, const uint8_t *image, const char *label, float *logits);

#ifdef __cplusplus
}
#endif

#endif
