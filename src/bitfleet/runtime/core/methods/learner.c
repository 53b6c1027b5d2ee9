#include "methods/learner.h"

#include "engine/recognition.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define FIRST_RATE 0.1f /* 1 - Adam's beta 1, and 1 - SGD's momentum */
#define SECOND_RATE 0.001f
#define ADAM_EPSILON 1e-8f

static const bf_method *const STATISTICS[] = {
    [BF_SOURCE] = &bf_source, [BF_EMA_NORM] = &bf_ema_norm, [BF_PRIOR_NORM] = &bf_prior_norm};

bf_status bf_plan_learner(bf_runtime *runtime, int count, int gradient_is_state) {
    const bf_settings *settings = &runtime->config.settings;
    bf_learner *learner = bf_learner_of(runtime);
    uint64_t size = (uint64_t)count;
    int is_adam = settings->optimiser == BF_ADAM;
    learner->statistics = STATISTICS[settings->statistics];
    learner->count = count;
    learner->values = bf_reserve_state(runtime, "learner.values", 1, BF_ADAPTATION_STATE, size, BF_FINITE);
    learner->gradient = gradient_is_state
                            ? bf_reserve_state(runtime, "learner.gradient", 1, BF_GRADIENTS, size, BF_FINITE)
                            : bf_reserve_floats(runtime, BF_GRADIENTS, size);
    learner->first_moment =
        bf_reserve_state(runtime, "learner.first_moment", 1, BF_OPTIMISER, size, BF_FINITE);
    learner->second_moment = bf_reserve_state(runtime, "learner.second_moment", 1, BF_OPTIMISER,
                                              is_adam ? size : 0, BF_NOT_NEGATIVE);
    learner->debias = bf_reserve_state(runtime, "learner.debias", 1, BF_OPTIMISER, 2, BF_NOT_NEGATIVE);
    return learner->statistics->plan ? learner->statistics->plan(runtime) : BF_OK;
}

bf_status bf_plan_norm_learner(bf_runtime *runtime, bf_backward *backward, int gradient_is_state) {
    bf_plan_backward(runtime, backward);
    int channels = bf_channel_count(runtime) - bf_norm_start(runtime, backward->first_norm);
    bf_status status = bf_plan_learner(runtime, 2 * channels, gradient_is_state);
    float *values = bf_learner_of(runtime)->values;
    runtime->overrides.trained_channels = channels;
    runtime->overrides.gamma = values;
    runtime->overrides.beta = values ? values + channels : NULL;
    return status;
}

void bf_reset_statistics(bf_runtime *runtime) {
    const bf_method *statistics = bf_learner_of(runtime)->statistics;
    if (statistics->reset) statistics->reset(runtime);
}

void bf_reset_norm_learner(bf_runtime *runtime) {
    const bf_overrides *trained = &runtime->overrides;
    int start = bf_channel_count(runtime) - trained->trained_channels;
    memcpy(trained->gamma, runtime->model.gamma + start, (size_t)trained->trained_channels * sizeof(float));
    memcpy(trained->beta, runtime->model.beta + start, (size_t)trained->trained_channels * sizeof(float));
    bf_reset_statistics(runtime);
}

void bf_migrate_statistics(bf_runtime *runtime, const bf_saved *saved) {
    const bf_method *statistics = bf_learner_of(runtime)->statistics;
    if (statistics->migrate) statistics->migrate(runtime, saved);
}

void bf_restore_statistics(bf_runtime *runtime) {
    const bf_method *statistics = bf_learner_of(runtime)->statistics;
    if (statistics->restore) statistics->restore(runtime);
}

/* Over other statistics, the gradient methods keep their published form. */
int bf_frame_teaches(bf_runtime *runtime, const float *logits) {
    bf_judge_frame(runtime, logits);
    return runtime->verdict.presence > 0 || bf_learner_of(runtime)->statistics != &bf_prior_norm;
}

void bf_update_statistics(bf_runtime *runtime, const float *logits) {
    const bf_method *statistics = bf_learner_of(runtime)->statistics;
    if (statistics->update) statistics->update(runtime, logits);
}

void bf_clear_gradient(bf_runtime *runtime) {
    const bf_learner *learner = bf_learner_of(runtime);
    memset(learner->gradient, 0, (size_t)learner->count * sizeof(float));
}

int bf_gradient_is_finite(bf_runtime *runtime) {
    const bf_learner *learner = bf_learner_of(runtime);
    int all = 1;
    for (int i = 0; i < learner->count; i++) all &= learner->gradient[i] * learner->gradient[i] <= FLT_MAX;
    return all;
}

int bf_norm_tensor_count(const bf_runtime *runtime, const bf_backward *backward) {
    return 2 * (runtime->geometry.norm_count - backward->first_norm);
}

bf_trained bf_norm_tensor(const bf_runtime *runtime, const bf_backward *backward, int index) {
    int norm = backward->first_norm + index / 2, is_beta = index % 2, start = bf_norm_start(runtime, norm);
    return (bf_trained){
        .start = start - bf_norm_start(runtime, backward->first_norm) +
                 is_beta * runtime->overrides.trained_channels,
        .count = bf_norm_start(runtime, norm + 1) - start,
        .source = (is_beta ? runtime->model.beta : runtime->model.gamma) + start,
    };
}

void bf_begin_step(bf_runtime *runtime) {
    float *debias = bf_learner_of(runtime)->debias;
    debias[0] += FIRST_RATE * (1 - debias[0]);
    debias[1] += SECOND_RATE * (1 - debias[1]);
    runtime->work.optimiser_steps++;
}

/* Moves the moments, and leaves the direction of the step in place of the gradient. */
static void find_direction(const bf_learner *learner, int is_adam, bf_trained tensor) {
    float *restrict gradient = learner->gradient + tensor.start;
    float *restrict first = learner->first_moment + tensor.start;
    if (!is_adam) {
        for (int i = 0; i < tensor.count; i++)
            gradient[i] = first[i] = (1 - FIRST_RATE) * first[i] + gradient[i];
        return;
    }
    float *restrict second = learner->second_moment + tensor.start;
    float first_gain = 1 / learner->debias[0], second_gain = 1 / learner->debias[1];
    for (int i = 0; i < tensor.count; i++) {
        first[i] += FIRST_RATE * (gradient[i] - first[i]);
        second[i] += SECOND_RATE * (gradient[i] * gradient[i] - second[i]);
        gradient[i] = first[i] * first_gain / (sqrtf(second[i] * second_gain) + ADAM_EPSILON);
    }
}

float bf_step_tensor(bf_runtime *runtime, bf_trained tensor, float smoothing) {
    const bf_settings *settings = &runtime->config.settings;
    const bf_learner *learner = bf_learner_of(runtime);
    find_direction(learner, settings->optimiser == BF_ADAM, tensor);
    float *values = learner->values + tensor.start, moved = 0, old_size = 0, new_size = 0;
    for (int i = 0; i < tensor.count; i++) {
        float old = values[i], value = old - settings->learning_rate * learner->gradient[tensor.start + i];
        value += settings->anchor * (tensor.source[i] - value);
        value += smoothing * (old - value);
        values[i] = value;
        moved += (value - old) * (value - old);
        old_size += old * old;
        new_size += value * value;
    }
    float change = sqrtf(moved) / (sqrtf(old_size) + sqrtf(new_size));
    return change <= FLT_MAX ? change : 0;
}
