/* prior-norm keeps a few conditions, each a shift and a stretch of every adapted channel against the source.
 *
 * prior_routing.c picks one for a frame and undoes it, prior_learning.c updates it, and prior_method.c makes a
 * method of them. docs/methods.md has the equations, and method_reference/prior_norm.py the plain reference. */
#ifndef BITFLEET_PRIOR_NORM_H
#define BITFLEET_PRIOR_NORM_H

#include "engine/method.h"
#include "engine/recognition.h"

/* K conditions, a signature of D, C adapted channels, of which the last tap has L. */
typedef struct bf_prior {
    float *centre, *drift;                /* [K][D]: the mean signature, and how the latest ones differ */
    float *recent, *frames;               /* [K]: the share of the last few distinct frames; all behind it */
    float *size;                          /* [K]: of the shift and the stretch together */
    float *shares;                        /* [K][classes]: of the predictions */
    float *change;                        /* [K][2]: from frame to frame, in the logits and in the last tap */
    float *last_logits, *last_means;      /* [classes], [L]: of the last distinct frame */
    int16_t *shift, *stretch;             /* [K][C], in fixed point */
    int16_t *scene, *backdrop;            /* [C]: the means of the present scene, and of the last one seen again */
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

BF_ALWAYS_INLINE float bf_larger(float a, float b) { return a > b ? a : b; }

/* One channel's part in the size of a shift. */
BF_ALWAYS_INLINE float bf_shift_size(float shift, float stretch, float channel_weight) {
    float growth = (stretch - 1) / (stretch + 1);
    return shift * shift * channel_weight + BF_RULE_STRETCH_WEIGHT * growth * growth;
}

#endif
