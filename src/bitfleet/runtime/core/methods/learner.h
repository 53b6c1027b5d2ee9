/* What the gradient methods share: streaming statistics underneath, trained values and an optimiser. */
#ifndef BITFLEET_LEARNER_H
#define BITFLEET_LEARNER_H

#include "binary/backward.h"
#include "methods/methods.h"

/* Each gradient method's `training_data` begins with this. It keeps no copy of the source values:
 * the model, which is never written, has them. */
typedef struct bf_learner {
    const bf_method *statistics;
    int count;
    float *values, *gradient;
    float *first_moment, *second_moment;
    float *debias; /* Adam's 1 - beta^steps, for each moment */
} bf_learner;

static inline bf_learner *bf_learner_of(bf_runtime *runtime) { return (bf_learner *)&runtime->training_data; }

/* Plans the statistics and `count` trained values. A gradient that is summed across frames is state. */
bf_status bf_plan_learner(bf_runtime *runtime, int count, int gradient_is_state);
/* The same for the norms that the backward pass reaches: all their gammas, then all their betas. */
bf_status bf_plan_norm_learner(bf_runtime *runtime, bf_backward *backward, int gradient_is_state);

void bf_reset_statistics(bf_runtime *runtime);
void bf_reset_norm_learner(bf_runtime *runtime);
void bf_migrate_statistics(bf_runtime *runtime, const bf_saved *saved);
void bf_restore_statistics(bf_runtime *runtime);
/* Judges the observed frame. 0: it is an empty scene, from which nothing may be trained. */
int bf_frame_teaches(bf_runtime *runtime, const float *logits);
void bf_update_statistics(bf_runtime *runtime, const float *logits);

void bf_clear_gradient(bf_runtime *runtime);
/* False also where its square would overflow the optimiser. */
int bf_gradient_is_finite(bf_runtime *runtime);

/* One tensor among the trained values. */
typedef struct bf_trained {
    int start, count;
    const float *source;
} bf_trained;

/* Tensor 2n is the gamma of the n-th trained norm, and the next is its beta. */
int bf_norm_tensor_count(const bf_runtime *runtime, const bf_backward *backward);
bf_trained bf_norm_tensor(const bf_runtime *runtime, const bf_backward *backward, int index);

/* An optimiser step is one call of the first, then one of the second for each tensor. That keeps
 * `smoothing` of the old values, and returns |new - old| / (|new| + |old|). */
void bf_begin_step(bf_runtime *runtime);
float bf_step_tensor(bf_runtime *runtime, bf_trained tensor, float smoothing);

#endif
