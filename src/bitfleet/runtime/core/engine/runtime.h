/* The runtime from inside: its control block, and the pieces that adaptation methods build on. */
#ifndef BITFLEET_RUNTIME_H
#define BITFLEET_RUNTIME_H

#include "binary/workspace.h"

#define BF_NORM_EPSILON 1e-5f
#define BF_CONTROL_BYTES 3840 /* reserved for bf_control, whatever the size of a pointer */
#define BF_MAX_STATE_PARTS 32

/* The model's tensors, where they lie. Per-channel arrays hold all norms: see `norm_start`. */
typedef struct bf_tensors {
    const float *stem_weights; /* [row][column][in][out] */
    const uint32_t *body;
    const uint8_t *lessons;
    const float *slopes;
    const float *gamma, *beta, *mean, *variance;
    const float *class_mean, *class_square, *spread; /* see taps.c */
    const float *recogniser;
    const float *head_weights, *head_bias, *adapter_up, *adapter_down;
    const char *text;
    size_t text_bytes;
} bf_tensors;

/* What a method puts in place of the model's own values. Its `plan` sets these once. */
typedef struct bf_overrides {
    float *mean, *variance; /* of the observed norms, at bf_observed_start; may be NULL */
    float *odd_mean, *odd_variance; /* of the skipped odd norms, at their taps' places; may be NULL */
    float *gamma, *beta; /* of the last `trained_channels` channels */
    int trained_channels;
    float *adapter_up, *adapter_down; /* NULL: the head has no adapter term */
    /* May be NULL. Every forward pass calls it once the stem's moments are known, before any norm. */
    void (*route)(bf_runtime *runtime);
} bf_overrides;

/* See taps.h. Each array is [channels], and whitened. */
typedef struct bf_taps {
    int count, channels;
    float *mean, *variance; /* of the frame, in the last pass that observed them */
    /* For a method that corrects the taps. */
    float *weight; /* with these, two images of one class have means at a mean square distance of 2 */
    float *class_mean, *class_variance;
    float *shift, *growth;
} bf_taps;

typedef struct bf_state_part {
    const char *name;
    uint32_t offset, bytes; /* in the arena */
    uint32_t limit;
    uint16_t version, kind;
} bf_state_part;

/* Counts for reports. A distinct frame is neither empty nor a repeat. */
enum { BF_FRAMES, BF_DISTINCT, BF_DISTINCT_RECOGNISED, BF_DISTINCT_SURE, BF_COUNTS, BF_SINCE_DISTINCT = BF_COUNTS };

typedef struct bf_recognition {
    bf_thresholds thresholds;
    const float *signature_offset, *signature_axes, *presence_weights, *class_shares;
    float *stand_in;      /* where those lie for a version-1 model */
    uint32_t *totals;     /* [BF_COUNTS], then the frames since a distinct one */
    uint32_t *predicted;  /* [classes]: among the recognised frames */
    uint32_t *conditions; /* [BF_RULE_CONDITIONS][BF_COUNTS]; NULL unless the method keeps conditions */
} bf_recognition;

/* On the last step's frame. */
typedef struct bf_verdict {
    uint32_t top;
    int recognised, sure, condition;
    float mean_logit;
    float presence; /* the log odds that it shows something */
    float weight;   /* 0 to 1: how much it counts */
} bf_verdict;

/* See lessons/lessons.h. Without room for lessons, there are no arrays. */
typedef struct bf_lessons {
    uint32_t count, classes; /* new classes follow the model's */
    uint32_t body_hash;
    int awaits_frame; /* the next pass is that of a step's own frame */
    /* From the model. `centre` may be NULL. */
    const float *centre, *shrinkage;
    const int8_t *axes;
    uint32_t axis_count;
    float lead, least_similarity;

    uint8_t *list;
    uint32_t *class_lessons, *first_lessons; /* each class's count; each new class's first */
    float *factor;                           /* L, row by row, with D on its diagonal */
    float *solutions, *common;               /* [classes][capacity], and [capacity] for a target of ones */
    float *inverse_diagonal, *own_similarities;
    float *new_leads, *rival_leads; /* by new class: what it asks; the sum of the head's leads on its lessons */
    /* Of the last frame or lesson */
    float *offset, *weighed; /* its features less the centre; and with the axes weighed down */
    float *similarities, own_similarity, *targets, *solved;
} bf_lessons;

/* A frame beside the backdrop that was taught as nothing. */
typedef enum bf_scene { BF_OTHER_SCENE, BF_EMPTY_SCENE, BF_OCCUPIED_SCENE } bf_scene;

/* See lessons/pictures.h. */
typedef struct bf_backdrop {
    const uint8_t *given; /* the model's pictures */
    uint32_t given_count;
    bf_scene scene; /* of the last step */
    uint8_t *taught, *frame;
    int16_t *followed;
} bf_backdrop;

typedef struct bf_visits {
    uint32_t least_frames, gap, next_frame;
    uint32_t frames, classes; /* of the present visit, and so of its `totals` of probability */
    float *totals;
    bf_visit visit;
    int has_ended;
} bf_visits;

typedef struct bf_timer {
    bf_clock clock;
    void *context;
    uint64_t *ticks, last;
} bf_timer;

typedef struct bf_int8_body {
    const struct bf_int8_kernels *kernels;
    uint8_t *work, *prepared; /* the second is NULL under the scalar kernels */
} bf_int8_body;

typedef struct bf_method bf_method;
typedef struct bf_health bf_health;

/* bf_plan_memory holds one on the stack, so long tables lie outside it. */
struct bf_runtime {
    const bf_shape *shape;
    bf_geometry geometry;
    bf_config config;
    bf_memory memory; /* `trained_blocks` is set before the method plans */
    bf_tensors model;
    uint32_t fingerprint;
    const bf_method *method;
    const bf_kernel_set *kernel_set;
    const bf_kernels *kernels;

    uint8_t *arena; /* NULL while only measuring */
    float *features; /* the head's input, in the last pass */
    bf_taps taps;
    bf_status body_status; /* of the last pass */

    bf_int8_body int8;

    /* Of a binary body */
    bf_workspace workspace;
    float *scale, *shift; /* every norm, folded */
    float *pooled;        /* the last pass's channel means, before the last norm */
    int observed_norms;   /* how many leading norms have their moments measured; a method may ask for more */
    int skips_odd_norms;  /* 1: of those, only the even ones, which follow a convolution */
    float *frame_mean, *frame_square; /* raw, for a method that asked */

    bf_overrides overrides;
    bf_recognition recognition;
    bf_verdict verdict;
    bf_health *health;
    bf_lessons *lessons; /* NULL in bf_plan_memory */
    bf_backdrop backdrop;
    bf_visits visits;

    bf_state_part *state_parts; /* NULL in bf_plan_memory */
    int state_part_count;
    bf_work work;
    bf_timer *timer;
    /* Each is cast to a struct of pointers and sizes: one by the statistics, one by what trains on top. */
    struct { void *pointers[28]; } statistics_data;
    struct { void *pointers[44]; } training_data;
};

/* The start of an arena. */
typedef struct bf_control {
    bf_runtime runtime;
    bf_shape shape;
    bf_lessons lessons;
    bf_state_part state_parts[BF_MAX_STATE_PARTS];
} bf_control;

static inline int bf_is_binary(const bf_runtime *runtime) { return runtime->shape->body == BF_BODY_BINARY; }
static inline int bf_has_helpers(const bf_runtime *runtime) {
    return runtime->workspace.workers > 1 && runtime->config.parallel_for;
}
static inline int bf_norm_start(const bf_runtime *runtime, int norm) {
    return runtime->geometry.norm_start[norm];
}
/* A norm's place among the observed ones. Norm 2i + 1 is as wide as norm 2i, so skipping halves it. */
static inline int bf_observed_start(const bf_runtime *runtime, int norm) {
    return bf_norm_start(runtime, norm) >> runtime->skips_odd_norms;
}
static inline int bf_channel_count(const bf_runtime *runtime) {
    return bf_norm_start(runtime, runtime->geometry.norm_count);
}
static inline bf_affine bf_folded(const bf_runtime *runtime, int norm) {
    int start = bf_norm_start(runtime, norm);
    return (bf_affine){runtime->scale + start, runtime->shift + start};
}
/* A block's weights as the file has them, whatever the kernels. */
static inline const uint32_t *bf_block_weights(const bf_runtime *runtime, int block) {
    return runtime->model.body + runtime->geometry.blocks[block].first_word;
}

/* ---- plan.c and arena.c. A plan runs once to measure, when these return NULL, and once to place. ---- */

/* Fills in all that follows from the shape, geometry, configuration and method, and measures the arena.
 * The kernels' tables, and lessons unless their number is given, shrink until they fit both the budget and
 * `arena_bytes`. */
bf_status bf_choose_plan(bf_runtime *runtime, uint64_t arena_bytes);
void bf_place_plan(bf_runtime *runtime, uint8_t *arena);
void *bf_reserve(bf_runtime *runtime, bf_memory_item item, uint64_t bytes);
static inline float *bf_reserve_floats(bf_runtime *runtime, bf_memory_item item, uint64_t count) {
    return bf_reserve(runtime, item, count * sizeof(float));
}
/* A part of the state: it is zeroed at a reset, saved under `name`, and checked on loading, when integers
 * must not exceed `limit`. Raise `version` when its meaning or size changes. If a setting switches a part
 * off, reserve it with a count of 0, so that a state saved with the other choice is refused. */
float *bf_reserve_state(bf_runtime *runtime, const char *name, int version, bf_memory_item item,
                        uint64_t count, bf_state_kind kind);
uint32_t *bf_reserve_state_integers(bf_runtime *runtime, const char *name, int version, bf_memory_item item,
                                    uint64_t count, uint32_t limit);
uint8_t *bf_reserve_state_bytes(bf_runtime *runtime, const char *name, int version, bf_memory_item item,
                                uint64_t count);

/* ---- int8/ ---- */

void bf_plan_int8_body(bf_runtime *runtime);
void bf_prepare_int8_body(bf_runtime *runtime);
/* Leaves `features`, and observes the taps. */
void bf_run_int8_body(bf_runtime *runtime, const uint8_t *image);

/* ---- binary/ ---- */

void bf_plan_binary_body(bf_runtime *runtime);
void bf_prepare_binary_body(bf_runtime *runtime);

typedef struct bf_norm {
    const float *gamma, *beta, *mean, *variance;
    int channels;
} bf_norm;

/* A norm's parameters in force: the method's where it overrides them, else the model's. */
bf_norm bf_current_norm(const bf_runtime *runtime, int norm);
void bf_fold_norm(bf_runtime *runtime, int norm, bf_norm parameters);
/* Renews `scale` and `shift` of norms `first` to `end` - 1, after their parameters have changed. */
void bf_fold_norms(bf_runtime *runtime, int first, int end);

/* Where a forward pass leaves what a backward pass needs. NULL entries are skipped. */
typedef struct bf_trace {
    float *stem;                      /* before norm 0 */
    float *inputs[BF_MAX_BLOCKS + 1]; /* each block's input, then the last one's output */
    int16_t *sums[BF_MAX_BLOCKS];
} bf_trace;

/* Leaves `pooled`, `features` and the moments of the first `observed_norms` norms. */
void bf_run_binary_body(bf_runtime *runtime, const uint8_t *image, int observed_norms, const bf_trace *trace);

/* ---- visits.c ---- */

void bf_plan_visits(bf_runtime *runtime);
void bf_restart_visits(bf_runtime *runtime);
/* Once the verdict is final. */
void bf_follow_visit(bf_runtime *runtime, const float *logits);

/* ---- predict.c ---- */

/* out = matrix [rows][columns] times vector. */
void bf_multiply(const bf_runtime *runtime, const float *matrix, int rows, int columns, const float *vector,
                 float *out);
/* Changes no state. Leaves `features`, `body_status`, and unless `observed_norms` is 0 the taps' moments. */
void bf_forward(bf_runtime *runtime, const uint8_t *image, int observed_norms, const bf_trace *trace,
                float *logits);
/* Adds the time since the last lap to a stage, if the step is being timed. */
static inline void bf_lap(bf_runtime *runtime, int stage) {
    bf_timer *timer = runtime->timer;
    if (!timer) return;
    uint64_t now = timer->clock(timer->context);
    timer->ticks[stage] += now - timer->last;
    timer->last = now;
}

#endif
