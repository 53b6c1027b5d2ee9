/* prior-norm as a method: its memory, and its start. */
#include "methods/prior_learning.h"
#include "methods/prior_routing.h"
#include "methods/prior_version_1.h"

enum { K = BF_RULE_CONDITIONS, D = BF_RULE_SIGNATURE };

static float *reserve(bf_runtime *runtime, const char *name, uint64_t count, bf_state_kind kind) {
    return bf_reserve_state(runtime, name, 2, BF_ADAPTATION_STATE, count, kind);
}

static int16_t *reserve_fixed(bf_runtime *runtime, const char *name, uint64_t count) {
    return (void *)bf_reserve_state_bytes(runtime, name, 2, BF_ADAPTATION_STATE, count * sizeof(int16_t));
}

static float *reserve_scratch(bf_runtime *runtime, uint64_t count) {
    return bf_reserve(runtime, BF_ADAPTATION_STATE, count * sizeof(float));
}

static bf_status plan(bf_runtime *runtime) {
    if (runtime->taps.count == 0) return BF_NOT_CALIBRATED;
    uint64_t channels = (uint64_t)runtime->taps.channels, classes = runtime->shape->classes;
    uint64_t last_width = channels - (uint64_t)bf_tap_start(runtime, runtime->taps.count - 1);
    bf_prior *self = bf_prior_of(runtime);
    self->centre = reserve(runtime, "prior.centre", K * D, BF_FINITE);
    self->drift = reserve(runtime, "prior.drift", K * D, BF_FINITE);
    self->recent = reserve(runtime, "prior.recent", K, BF_NOT_NEGATIVE);
    self->frames = reserve(runtime, "prior.frames", K, BF_NOT_NEGATIVE);
    self->size = reserve(runtime, "prior.size", K, BF_NOT_NEGATIVE);
    self->shares = reserve(runtime, "prior.shares", K * classes, BF_FINITE);
    self->change = reserve(runtime, "prior.change", K * 2, BF_NOT_NEGATIVE);
    self->last_logits = reserve(runtime, "prior.last_logits", classes, BF_FINITE);
    self->last_means = reserve(runtime, "prior.last_means", last_width, BF_FINITE);
    self->shift = reserve_fixed(runtime, "prior.shift", K * channels);
    self->stretch = reserve_fixed(runtime, "prior.stretch", K * channels);
    self->scene = reserve_fixed(runtime, "prior.scene", channels);
    self->backdrop = reserve_fixed(runtime, "prior.backdrop", channels);
    if (runtime->shape->is_version_1) {
        runtime->overrides.odd_mean = reserve(runtime, "prior.odd_mean", channels, BF_FINITE);
        runtime->overrides.odd_variance = reserve(runtime, "prior.odd_variance", channels, BF_NOT_NEGATIVE);
    }
    runtime->recognition.conditions =
        bf_reserve_state_integers(runtime, "tally.conditions", 1, BF_BUFFERS, K * BF_COUNTS, UINT32_MAX);
    self->class_distances = reserve_scratch(runtime, classes);
    self->stem_moments = reserve_scratch(runtime, 2 * (uint64_t)bf_norm_start(runtime, 1));
    self->signature = reserve_scratch(runtime, D);
    bf_plan_corrections(runtime, bf_route_frame);
    return BF_OK;
}

static void reset(bf_runtime *runtime) {
    const bf_prior *self = bf_prior_of(runtime);
    size_t classes = runtime->shape->classes;
    for (int i = D; i < K * D; i++) self->centre[i] = 4; /* beyond any signature */
    for (int i = 0; i < K * runtime->taps.channels; i++) self->stretch[i] = bf_to_fixed(1);
    for (size_t k = 0; k < K; k++)
        memcpy(self->shares + k * classes, runtime->recognition.class_shares, classes * sizeof(float));
    self->recent[0] = 1;
    if (runtime->shape->is_version_1) bf_relax_odd_norms(runtime, 1);
}

static float class_distance(bf_runtime *runtime, uint32_t label) {
    const bf_taps *taps = &runtime->taps;
    float total = 0;
    bf_read_class(runtime, label);
    for (int c = 0; c < taps->channels; c++) total += taps->class_mean[c] * taps->class_mean[c] * taps->weight[c];
    return total / (float)taps->channels;
}

static void restore(bf_runtime *runtime) {
    for (uint32_t label = 0; label < runtime->shape->classes; label++)
        bf_prior_of(runtime)->class_distances[label] = class_distance(runtime, label);
    bf_clear_corrections(runtime);
}

static void update(bf_runtime *runtime, const float *logits) {
    bf_learn_frame(runtime, logits);
    if (runtime->shape->is_version_1) bf_relax_odd_norms(runtime, runtime->verdict.weight * runtime->config.settings.rate);
}

const bf_method bf_prior_norm = {
    .name = "prior-norm",
    .suits_any_body = 1,
    .plan = plan,
    .reset = reset,
    .migrate = bf_migrate_version_1,
    .restore = restore,
    .step = bf_observe_and_update,
    .update = update,
};
