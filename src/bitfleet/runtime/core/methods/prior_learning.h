/* After the prediction: whether a frame is distinct, and what its condition learns from it. */
#ifndef BITFLEET_PRIOR_LEARNING_H
#define BITFLEET_PRIOR_LEARNING_H

#include "methods/prior_norm.h"

void bf_learn_frame(bf_runtime *runtime, const float *logits);

#endif
