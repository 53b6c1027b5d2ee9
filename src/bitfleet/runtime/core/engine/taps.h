/* Taps are the tensors that adapt. Whatever the body, methods see them as one row of whitened channels:
 * measured from the source's mean, in units of the source's deviation. */
#ifndef BITFLEET_TAPS_H
#define BITFLEET_TAPS_H

#include "engine/elementary.h"
#include "engine/runtime.h"

/* Sums are kept in lanes, so that they vectorise without changing a bit. */
enum { BF_LANES = 32 };

#define BF_EACH_LANE(lane, c, count)                                                                         \
    for (ptrdiff_t first_ = 0; first_ < (count); first_ += BF_LANES)                                         \
        for (ptrdiff_t lane = 0, c = first_, lanes_ = bf_min(BF_LANES, (int)((count) - first_));             \
             lane < lanes_; lane++, c++)

BF_ALWAYS_INLINE float bf_lane_total(const float lanes[BF_LANES]) {
    float total = 0;
    for (int lane = 0; lane < BF_LANES; lane++) total += lanes[lane];
    return total;
}

/* Not a number gives `low`. */
BF_ALWAYS_INLINE float bf_clamp(float value, float low, float high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

BF_ALWAYS_INLINE float bf_log_variance(float variance) { return bf_log_of_normal(variance + BF_RULE_LOG_FLOOR); }

/* In a binary body, tap t is the input of norm 2t. Norm 2t + 1 is as wide. */
static inline int bf_tap_start(const bf_runtime *runtime, int tap) { return bf_norm_start(runtime, 2 * tap) / 2; }

/* Before the method's plan, and after it. */
void bf_count_taps(bf_runtime *runtime);
void bf_plan_taps(bf_runtime *runtime);
/* Once the model and the arena are in place. */
void bf_open_taps(bf_runtime *runtime);

/* As bf_observe_tap without the routing, but from mean squares. */
void bf_whiten_tap(bf_runtime *runtime, int tap, const float *mean, const float *square);
/* Fills `taps.class_mean` and `taps.class_variance`, which last until the next pass through the body. */
void bf_read_class(bf_runtime *runtime, uint32_t label);

/* For the plan of a method that corrects the taps. Every pass calls `route` once tap 0 is observed. */
void bf_plan_corrections(bf_runtime *runtime, void (*route)(bf_runtime *runtime));
/* Has the body map each whitened x to (x - shift) / (1 + growth), with `taps.shift` and `taps.growth`.
 * It overwrites both. */
void bf_apply_corrections(bf_runtime *runtime);
void bf_clear_corrections(bf_runtime *runtime);

#endif
