/* What an adaptation method supplies. The engine calls methods through this table alone. */
#ifndef BITFLEET_METHOD_H
#define BITFLEET_METHOD_H

#include "engine/runtime.h"

/* A saved state's parts. Every one has been checked against its kind. */
typedef struct bf_saved {
    bf_saved_part parts[BF_MAX_STATE_PARTS];
    int count;
} bf_saved;

/* Any function but `step` may be NULL. */
struct bf_method {
    const char *name;
    int trains; /* it is planned with fewer and fewer `memory.trained_blocks`, down to 0, until it fits */
    int suits_any_body; /* it knows the network by its taps alone */
    /* Reserves memory, and sets `observed_norms` and `overrides`. It must not touch the model or arena. */
    bf_status (*plan)(bf_runtime *runtime);
    /* Sets the state, which has been zeroed, to its start. */
    void (*reset)(bf_runtime *runtime);
    /* Takes in parts that an earlier release saved, with bf_take_saved. By now the state has been reset,
     * and every part that kept its name and version has been copied. */
    void (*migrate)(bf_runtime *runtime, const bf_saved *saved);
    /* Renews whatever follows from the state, after a reset or a load. The norms are folded afterwards. */
    void (*restore)(bf_runtime *runtime);
    /* Predicts, calls bf_judge_frame, then adapts. */
    void (*step)(bf_runtime *runtime, const uint8_t *image, float *logits);
    /* Of a statistics method: learns from the moments of the last observed pass, which it may overwrite. */
    void (*update)(bf_runtime *runtime, const float *logits);
};

/* bf_recognise, except that a frame of the taught backdrop shows nothing, and so teaches nothing. */
void bf_judge_frame(bf_runtime *runtime, const float *logits);
/* The step of a statistics method: one observed pass, then its `update`. */
void bf_observe_and_update(bf_runtime *runtime, const uint8_t *image, float *logits);

/* Sets the state to its start. */
void bf_restart_state(bf_runtime *runtime);
/* Renews all that follows from the state, once that is in place. */
void bf_follow_state(bf_runtime *runtime);
/* NULL if no part has that name. */
const bf_saved_part *bf_find_saved(const bf_saved *saved, const char *name);
/* Copies a part to `to` and returns 1, if it was saved with exactly this version and size. */
int bf_take_saved(const bf_saved *saved, const char *name, int version, void *to, size_t bytes);

#endif
