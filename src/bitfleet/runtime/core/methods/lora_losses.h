/* The losses of lora, and the state that they read. */
#ifndef BITFLEET_LORA_LOSSES_H
#define BITFLEET_LORA_LOSSES_H

#include "methods/augmentation.h"
#include "methods/learner.h"

enum { BF_MASK_GRID = 8, BF_REM_VIEWS = 3 };

/* An adapter, and its gradient, is `down` [rank][features] followed by `up` [classes][rank]. */
typedef struct bf_lora_data {
    bf_learner learner;
    bf_augmenter augmenter; /* planned, like `images`, only for the losses that look at the image again */
    uint32_t *count;
    uint8_t *images;
    float *features;                  /* of the batch's frames, as they passed */
    float *logs, *logit_gradient;     /* BF_REM_VIEWS rows, and one */
    float *sharpest;                  /* for sar */
    float *last_map, *view_features;  /* for rem */
} bf_lora_data;

_Static_assert(sizeof(bf_lora_data) <= sizeof(((bf_runtime *)0)->training_data), "lora outgrew its place");

static inline bf_lora_data *bf_lora_of(bf_runtime *runtime) { return (bf_lora_data *)&runtime->training_data; }

/* The gradient of Eq. 12 over the full batch, in `learner.gradient`. */
void bf_find_lora_gradient(bf_runtime *runtime);

#endif
