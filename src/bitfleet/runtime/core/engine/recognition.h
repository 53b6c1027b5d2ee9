/* What every method makes of a frame, besides its logits: whether it shows a known object. */
#ifndef BITFLEET_RECOGNITION_H
#define BITFLEET_RECOGNITION_H

#include "engine/taps.h"

/* Reserves the counts for reports. */
void bf_plan_recognition(bf_runtime *runtime);
/* Once the model and the arena are in place. */
void bf_open_recognition(bf_runtime *runtime);
/* Writes, into zeroed memory, the recogniser that stands in for the one that a version-1 model lacks. */
void bf_write_stand_in(const bf_runtime *runtime, float *to);
/* Sets `runtime->verdict` from the last observed pass. */
void bf_recognise(bf_runtime *runtime, const float *logits);
/* Sets the verdict's top class, mean logit and sureness. Returns whether that class leads as known ones do. */
int bf_judge_logits(bf_runtime *runtime, const float *logits, uint32_t classes);
/* Adds the verdict to the counts. */
void bf_count_frame(bf_runtime *runtime);

#endif
