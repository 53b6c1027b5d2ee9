/* prior-norm keeps a few conditions, each a shift and a stretch of every adapted channel against the source.
 *
 * prior_routing.c picks one for a frame and undoes it, prior_learning.c updates it, and prior_norm.c holds the
 * state. docs/methods.md explains the rule, and bitfleet/method_reference/prior_norm.py is its plain reference. */
#ifndef BITFLEET_PRIOR_NORM_H
#define BITFLEET_PRIOR_NORM_H

#include "engine/method.h"
#include "engine/recognition.h"

/* K conditions, a signature of D, C adapted channels, of which the last tap has L. */
typedef struct bf_prior {
    float *centre, *drift;                /* [K][D]: the mean signature, and how the latest ones differ */
    float *recent, *use, *worth;          /* [K]: the share of a few frames; of many; its fading peak */
    float *frames, *size;                 /* [K]: the sum of the frames' weights; how large the shift is */
    float *shares;                        /* [K][classes]: of the predictions */
    float *change;                        /* [K][2]: from frame to frame, in the logits and in the last tap */
    float *last_logits, *last_means;      /* [classes], [L] */
    int16_t *shift, *stretch;             /* [K][C], in fixed point */
    int16_t *scene, *backdrop;            /* [C]: the means of the last new scene, and of the last still one */
    /* These are not state. */
    float *class_distances;               /* [classes]: the size of shift that a run of each would pass for */
    float *stem_moments, *signature;      /* [2 * stem width], [D]: of the frame in hand */
} bf_prior;

_Static_assert(sizeof(bf_prior) <= sizeof(((bf_runtime *)0)->statistics_data), "bf_prior outgrew its place");

static inline bf_prior *bf_prior_of(const bf_runtime *runtime) { return (bf_prior *)&runtime->statistics_data; }

BF_ALWAYS_INLINE float bf_from_fixed(int16_t value) { return (float)value * (1 / BF_RULE_FIXED_ONE); }
BF_ALWAYS_INLINE int16_t bf_to_fixed(float value) {
    /* A cast rounds towards zero, so the number is made positive first. */
    return (int16_t)((int32_t)(bf_clamp(value, -BF_RULE_LIMIT, BF_RULE_LIMIT) * BF_RULE_FIXED_ONE + 32768.5f) - 32768);
}

/* 0 up to `none`, 1 from `full`, and straight between. */
BF_ALWAYS_INLINE float bf_ramp(float value, float none, float full) {
    return bf_clamp((value - none) / (full - none), 0, 1);
}
BF_ALWAYS_INLINE float bf_larger(float a, float b) { return a > b ? a : b; }

/* One channel's part in the size of a shift. */
BF_ALWAYS_INLINE float bf_shift_size(float shift, float stretch, float channel_weight) {
    float growth = (stretch - 1) / (stretch + 1);
    return shift * shift * channel_weight + BF_RULE_STRETCH_WEIGHT * growth * growth;
}

/* Sets `signature` from the first tap's moments. */
void bf_find_signature(bf_runtime *runtime);
/* The mean square of a signature's difference from a condition's centre. */
float bf_signature_distance(const bf_prior *self, int condition);
int bf_nearest_condition(const bf_prior *self);
/* 0 if a condition's frames differ from each other as those of one class, or of none, do; 1 for mixed classes. */
float bf_variety(const bf_runtime *runtime, int condition);
void bf_route_frame(bf_runtime *runtime);
void bf_learn_frame(bf_runtime *runtime, const float *logits);

#endif
