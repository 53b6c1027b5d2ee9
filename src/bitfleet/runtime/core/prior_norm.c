/* prior-norm: maps each early norm's input back to what the source would give for the classes seen.
 *
 * Running averages track the input's observed moments, and the moments that the model's class tables
 * expect for the predicted classes. Only their difference is taken for a change of domain. */
#include "method.h"

#include <math.h>

typedef struct averages {
    float *observed_mean, *observed_square, *expected_mean, *expected_square;
} averages;

static averages *averages_of(bf_runtime *runtime) { return (averages *)&runtime->statistics_data; }

static bf_status plan(bf_runtime *runtime) {
    if (runtime->shape.prior_norm_count == 0) return BF_NOT_CALIBRATED;
    runtime->observed_norms = (int)runtime->shape.prior_norm_count;
    uint64_t channels = (uint64_t)bf_norm_start(runtime, runtime->observed_norms);
    averages *state = averages_of(runtime);
    state->observed_mean = bf_reserve_state(runtime, BF_ADAPTATION_STATE, channels, BF_FINITE);
    state->observed_square = bf_reserve_state(runtime, BF_ADAPTATION_STATE, channels, BF_NOT_NEGATIVE);
    state->expected_mean = bf_reserve_state(runtime, BF_ADAPTATION_STATE, channels, BF_FINITE);
    state->expected_square = bf_reserve_state(runtime, BF_ADAPTATION_STATE, channels, BF_NOT_NEGATIVE);
    runtime->overrides.statistics_channels = (int)channels;
    runtime->overrides.mean = bf_reserve(runtime, BF_ADAPTATION_STATE, channels * sizeof(float));
    runtime->overrides.variance = bf_reserve(runtime, BF_ADAPTATION_STATE, channels * sizeof(float));
    return BF_OK;
}

static void reset(bf_runtime *runtime) {
    const averages *state = averages_of(runtime);
    const float *mean = runtime->model.mean, *variance = runtime->model.variance;
    for (int c = 0; c < runtime->overrides.statistics_channels; c++) {
        state->observed_mean[c] = state->expected_mean[c] = mean[c];
        state->observed_square[c] = state->expected_square[c] = variance[c] + mean[c] * mean[c];
    }
}

static inline float at_least_zero(float value) { return value > 0 ? value : 0; }

/* The statistics with which a norm does the mapping and the source's normalisation at once. */
static void map_statistics(bf_runtime *runtime) {
    const averages state = *averages_of(runtime);
    const float *source_mean = runtime->model.mean, *source_variance = runtime->model.variance;
    float *restrict mean = runtime->overrides.mean, *restrict variance = runtime->overrides.variance;
    for (int c = 0, channels = runtime->overrides.statistics_channels; c < channels; c++) {
        float observed = state.observed_mean[c], expected = state.expected_mean[c];
        float ratio = (at_least_zero(state.observed_square[c] - observed * observed) + BF_NORM_EPSILON) /
                      (at_least_zero(state.expected_square[c] - expected * expected) + BF_NORM_EPSILON);
        mean[c] = observed - (expected - source_mean[c]) * sqrtf(ratio);
        variance[c] = at_least_zero(source_variance[c] * ratio + BF_NORM_EPSILON * (ratio - 1));
    }
}

static void follow(float *restrict average, const float *target, int channels, float rate) {
    for (int c = 0; c < channels; c++) average[c] += rate * (target[c] - average[c]);
}

static void update(bf_runtime *runtime, const float *logits) {
    const averages *state = averages_of(runtime);
    int channels = runtime->overrides.statistics_channels;
    size_t row = (size_t)bf_top_class(logits, runtime->shape.classes) * (size_t)channels;
    float rate = runtime->config.settings.rate;
    follow(state->observed_mean, runtime->frame_mean, channels, rate);
    follow(state->observed_square, runtime->frame_square, channels, rate);
    follow(state->expected_mean, runtime->model.class_mean + row, channels, rate);
    follow(state->expected_square, runtime->model.class_square + row, channels, rate);
    map_statistics(runtime);
    bf_fold_norms(runtime, 0, runtime->observed_norms);
}

const bf_method bf_prior_norm = {
    .name = "prior-norm",
    .plan = plan,
    .reset = reset,
    .restore = map_statistics,
    .step = bf_observe_and_update,
    .update = update,
};
