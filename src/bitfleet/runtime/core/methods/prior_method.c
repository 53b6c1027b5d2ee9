/* prior-norm's state: its memory, its start, and what becomes of a version-1 state. */
#include "methods/prior_learning.h"
#include "methods/prior_routing.h"

enum { K = BF_RULE_CONDITIONS, D = BF_RULE_SIGNATURE };
/* Version 1 kept one running average, of about this many frames. */
#define VERSION_1_FRAMES 160.0f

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

enum { OBSERVED_MEAN, OBSERVED_SQUARE, EXPECTED_MEAN, EXPECTED_SQUARE, AVERAGES };

static float whitened_variance(float mean, float square, float precision) {
    return bf_clamp((square - mean * mean) * precision, 0, BF_RULE_LIMIT * BF_RULE_LIMIT);
}

/* Sets one tap's shift and stretch in the first condition, and returns their share of its size. */
static float migrate_tap(bf_runtime *runtime, const bf_saved_part *const parts[AVERAGES], int tap) {
    const bf_prior *self = bf_prior_of(runtime);
    const bf_taps *taps = &runtime->taps;
    int start = bf_tap_start(runtime, tap);
    float size = 0;
    for (int c = start; c < bf_tap_start(runtime, tap + 1); c++) {
        int stored = start + c; /* among all norms' channels */
        float mean = runtime->model.mean[stored], old[AVERAGES];
        float precision = 1 / (runtime->model.variance[stored] + BF_NORM_EPSILON);
        for (int i = 0; i < AVERAGES; i++)
            memcpy(old + i, parts[i]->data + (size_t)stored * sizeof(float), sizeof(float));
        float observed = whitened_variance(old[OBSERVED_MEAN], old[OBSERVED_SQUARE], precision);
        float expected = whitened_variance(old[EXPECTED_MEAN], old[EXPECTED_SQUARE], precision);
        float stretch = sqrtf((observed + BF_RULE_VARIANCE_FLOOR) / (expected + BF_RULE_VARIANCE_FLOOR));
        float shift = old[OBSERVED_MEAN] - mean - stretch * (old[EXPECTED_MEAN] - mean);
        self->shift[c] = bf_to_fixed(shift * sqrtf(precision));
        self->stretch[c] = bf_to_fixed(stretch);
        size += bf_shift_size(bf_from_fixed(self->shift[c]), bf_from_fixed(self->stretch[c]), taps->weight[c]);
        /* The average frame stands for the condition's centre. Its means vary less than all pixels do. */
        taps->mean[c] = old[OBSERVED_MEAN];
        taps->variance[c] = old[OBSERVED_SQUARE] - runtime->model.spread[stored];
    }
    bf_whiten_tap(runtime, tap, taps->mean + start, taps->variance + start);
    return size / (float)taps->channels;
}

/* Version 1's averages become the first condition. They corrected every frame, as full variety does. */
static void migrate(bf_runtime *runtime, const bf_saved *saved) {
    static const char *const NAMES[AVERAGES] = {"prior.observed_mean", "prior.observed_square",
                                                "prior.expected_mean", "prior.expected_square"};
    const bf_prior *self = bf_prior_of(runtime);
    const bf_saved_part *parts[AVERAGES];
    const bf_saved_part *shares = bf_find_saved(saved, "prior.shares");
    uint32_t classes = runtime->shape->classes;
    if (!runtime->shape->is_version_1 || !shares || shares->bytes != classes * sizeof(float)) return;
    for (int i = 0; i < AVERAGES; i++) {
        parts[i] = bf_find_saved(saved, NAMES[i]);
        if (!parts[i] || parts[i]->bytes != 2 * (size_t)runtime->taps.channels * sizeof(float)) return;
    }
    for (int tap = 0; tap < runtime->taps.count; tap++) self->size[0] += migrate_tap(runtime, parts, tap);
    bf_find_signature(runtime);
    memcpy(self->centre, self->signature, D * sizeof(float));
    self->frames[0] = VERSION_1_FRAMES;
    self->change[0] = runtime->recognition.thresholds.all_classes_variety;
    self->change[1] = 1;
    /* Its shares started at 0, and these start at the source's. */
    float rest = 1;
    memcpy(self->shares, shares->data, shares->bytes);
    for (uint32_t label = 0; label < classes; label++) rest -= self->shares[label] = bf_clamp(self->shares[label], 0, 1);
    for (uint32_t label = 0; label < classes; label++) self->shares[label] += rest / (float)classes;
}

const bf_method bf_prior_norm = {
    .name = "prior-norm",
    .suits_any_body = 1,
    .plan = plan,
    .reset = reset,
    .migrate = migrate,
    .restore = restore,
    .step = bf_observe_and_update,
    .update = bf_learn_frame,
};
