/* ema-norm: every norm uses running averages of its input's mean and variance. */
#include "methods/methods.h"

#include <string.h>

/* Far below BF_NORM_EPSILON. Constant frames would otherwise decay a variance into slow subnormals. */
#define LEAST_VARIANCE 1e-20f

static bf_status plan(bf_runtime *runtime) {
    uint64_t channels = (uint64_t)bf_channel_count(runtime);
    runtime->observed_norms = runtime->geometry.norm_count;
    runtime->frame_mean = bf_reserve_floats(runtime, BF_BUFFERS, channels);
    runtime->frame_square = bf_reserve_floats(runtime, BF_BUFFERS, channels);
    runtime->overrides.mean =
        bf_reserve_state(runtime, "ema.mean", 1, BF_ADAPTATION_STATE, channels, BF_FINITE);
    runtime->overrides.variance =
        bf_reserve_state(runtime, "ema.variance", 1, BF_ADAPTATION_STATE, channels, BF_NOT_NEGATIVE);
    return BF_OK;
}

static void reset(bf_runtime *runtime) {
    size_t bytes = (size_t)bf_channel_count(runtime) * sizeof(float);
    memcpy(runtime->overrides.mean, runtime->model.mean, bytes);
    memcpy(runtime->overrides.variance, runtime->model.variance, bytes);
}

static void update(bf_runtime *runtime, const float *logits) {
    (void)logits;
    float *restrict mean = runtime->overrides.mean, *restrict variance = runtime->overrides.variance;
    const float *frame_mean = runtime->frame_mean, *frame_square = runtime->frame_square;
    float rate = runtime->config.settings.rate, kept = 1 - rate;
    for (int c = 0, channels = bf_channel_count(runtime); c < channels; c++) {
        float within = frame_square[c] - frame_mean[c] * frame_mean[c], change = frame_mean[c] - mean[c];
        float mixed = kept * variance[c] + rate * (within + kept * change * change);
        variance[c] = mixed > LEAST_VARIANCE ? mixed : LEAST_VARIANCE;
        mean[c] += rate * change;
    }
    bf_fold_norms(runtime, 0, runtime->observed_norms);
}

const bf_method bf_ema_norm = {
    .name = "ema-norm", .plan = plan, .reset = reset, .step = bf_observe_and_update, .update = update};
