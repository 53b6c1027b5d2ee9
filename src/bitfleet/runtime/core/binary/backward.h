/* The straight-through backward pass, to the scales and shifts of the last norms and nothing else.
 *
 * Norm statistics are constants to it, so images can be taken one at a time and their gradients added. */
#ifndef BITFLEET_BACKWARD_H
#define BITFLEET_BACKWARD_H

#include "engine/runtime.h"

typedef struct bf_backward {
    int first_block, first_norm; /* the first that are trained */
    float *saved;                /* the stem's raw output if norm 0 is trained, then the blocks' inputs */
    float *maps[2];              /* gradients of a block's input and output, in turn */
    int16_t *sums;               /* one block's, computed again: saving them all would take more memory */
    float *channels;             /* three floats for each of the widest layer's channels */
    void *scratch;
} bf_backward;

/* Plans for the last `memory.trained_blocks` blocks and the last norm; with all blocks, the stem's too. */
void bf_plan_backward(bf_runtime *runtime, bf_backward *backward);
/* A forward pass that keeps what `bf_run_backward` needs. */
void bf_traced_forward(bf_runtime *runtime, const bf_backward *backward, const uint8_t *image,
                       int observed_norms, float *logits);
/* Adds what the gradient of the logits gives to that of the features. */
void bf_head_backward(const bf_runtime *runtime, const float *logit_gradient, float *feature_gradient);
/* Follows a traced pass. Adds to `gradient`: every trained channel's gamma, then every beta. */
void bf_run_backward(bf_runtime *runtime, const bf_backward *backward, const float *feature_gradient,
                     float *gradient);

#endif
