/* Puts an engine of your own behind the runtime, such as an NPU's or ONNX Runtime.
 *
 * The engine runs the network's body, from the image to the head's input. The library does all else: the
 * rule, the head, recognition, counts, states and reports. The model's `body` must be BF_BODY_EXTERNAL, and
 * the configuration's `forward` the engine's function. That calls, for each tap (a tensor that adapts) in
 * the network's order, bf_observe_tap, and then corrects the tensor as bf_tap_correction says. */
#ifndef BITFLEET_BODY_H
#define BITFLEET_BODY_H

#include "bitfleet.h"

#ifdef __cplusplus
extern "C" {
#endif

uint32_t bf_tap_count(const bf_runtime *runtime);
uint32_t bf_tap_width(const bf_runtime *runtime, uint32_t tap);

/* Each channel's mean and variance over the pixels, before the correction. A regular sample of the
 * pixels will do. Tap 0 decides this frame's corrections; the others may be observed after the pass. */
void bf_observe_tap(bf_runtime *runtime, uint32_t tap, const float *mean, const float *variance);

/* Channel c becomes x * scale[c] + shift[c]. A later tap's values follow those of the one before. */
typedef struct bf_correction {
    const float *scale, *shift;
} bf_correction;

/* For any tap, once tap 0 has been observed. Under BF_SOURCE it changes nothing. */
bf_correction bf_tap_correction(const bf_runtime *runtime, uint32_t tap);

#ifdef __cplusplus
}
#endif

#endif
