/* What an adaptation method supplies. methods.c lists them. */
#ifndef BITFLEET_METHOD_H
#define BITFLEET_METHOD_H

#include "runtime.h"

/* Any function but `step` may be NULL. */
struct bf_method {
    const char *name;
    int trains; /* it is planned with fewer and fewer `memory.trained_blocks`, down to 0, until it fits */
    /* Reserves memory, and sets `observed_norms` and `overrides`. It must not touch the model or arena. */
    bf_status (*plan)(bf_runtime *runtime);
    /* Sets the state, which has been zeroed, to its start. */
    void (*reset)(bf_runtime *runtime);
    /* Renews whatever follows from the state, after a reset or a load. The norms are folded afterwards. */
    void (*restore)(bf_runtime *runtime);
    /* Predicts, then adapts. */
    void (*step)(bf_runtime *runtime, const uint8_t *image, float *logits);
    /* Of a statistics method: learns from the moments of the last observed pass, and folds its norms. */
    void (*update)(bf_runtime *runtime, const float *logits);
};

/* NULL if there is no such method. */
const bf_method *bf_find_method(bf_method_id id);
/* The step of a statistics method: one observed pass, then its `update`. */
void bf_observe_and_update(bf_runtime *runtime, const uint8_t *image, float *logits);

extern const bf_method bf_source, bf_ema_norm, bf_prior_norm, bf_tent, bf_lora, bf_ebar;

#endif
