#include "engine/recognition.h"

#include "engine/widths.h"

void bf_plan_recognition(bf_runtime *runtime) {
    bf_recognition *self = &runtime->recognition;
    uint64_t bytes =
        runtime->shape->is_version_1 ? bf_recogniser_floats(runtime->shape, &runtime->geometry) * sizeof(float) : 0;
    self->stand_in = bf_reserve(runtime, BF_BUFFERS, bytes);
    self->totals =
        bf_reserve_state_integers(runtime, "tally.totals", 1, BF_BUFFERS, BF_COUNTS + 1, UINT32_MAX);
    self->predicted = bf_reserve_state_integers(runtime, "tally.predicted", 1, BF_BUFFERS,
                                                runtime->shape->classes, UINT32_MAX);
}

/* The total over the features of each one's variance across the classes' weights. */
static float head_variance(const bf_runtime *runtime) {
    size_t width = (size_t)runtime->geometry.features, size = width * runtime->shape->classes;
    float total = 0, share = 1 / (float)runtime->shape->classes;
    for (size_t first = 0; first < width; first += BF_LANES) {
        float means[BF_LANES] = {0}, squares[BF_LANES] = {0};
        for (size_t at = first; at < size; at += width)
            for (size_t lane = 0; lane < BF_LANES; lane++) {
                float weight = runtime->model.head_weights[at + lane];
                means[lane] += share * weight;
                squares[lane] += share * weight * weight;
            }
        for (int lane = 0; lane < BF_LANES; lane++) total += squares[lane] - means[lane] * means[lane];
    }
    return bf_clamp(total, 0, FLT_MAX) + BF_NORM_EPSILON;
}

void bf_open_recognition(bf_runtime *runtime) {
    bf_recognition *self = &runtime->recognition;
    if (runtime->taps.count == 0) return;
    if (runtime->shape->is_version_1) bf_write_stand_in(runtime, self->stand_in);
    const float *stored = runtime->shape->is_version_1 ? self->stand_in : runtime->model.recogniser;
    memcpy(&self->thresholds, stored, sizeof self->thresholds);
    self->signature_offset = stored + BF_THRESHOLD_FLOATS;
    self->signature_axes = self->signature_offset + BF_RULE_SIGNATURE;
    self->presence_weights = self->signature_axes + BF_RULE_SIGNATURE * 2 * bf_norm_start(runtime, 1);
    self->class_shares = self->presence_weights + runtime->taps.channels;

    float variance = bf_is_binary(runtime) && !runtime->shape->is_version_1 ? head_variance(runtime) : 1;
    self->thresholds.least_lead *= sqrtf(variance);
    self->thresholds.sure_margin *= sqrtf(variance);
    self->thresholds.one_class_variety *= variance;
    self->thresholds.all_classes_variety *= variance;
}

BF_ALWAYS_INLINE void weigh_presence(bf_runtime *runtime) {
    float lanes[BF_LANES] = {0};
    const float *weights = runtime->recognition.presence_weights, *variance = runtime->taps.variance;
    BF_EACH_LANE(lane, c, runtime->taps.channels) lanes[lane] += weights[c] * bf_log_variance(variance[c]);
    runtime->verdict.presence = bf_lane_total(lanes) + runtime->recognition.thresholds.presence_bias;
}

BF_DEFINE_FOR_EACH_WIDTH(find_presence, weigh_presence, (bf_runtime * runtime), (runtime))

int bf_judge_logits(bf_runtime *runtime, const float *logits, uint32_t classes) {
    const bf_thresholds *thresholds = &runtime->recognition.thresholds;
    bf_verdict *verdict = &runtime->verdict;
    uint32_t top = verdict->top = bf_top_class(logits, classes);
    float total = 0, second = logits[classes > 1 && top == 0];
    for (uint32_t label = 0; label < classes; label++) {
        total += logits[label];
        if (label != top && logits[label] > second) second = logits[label];
    }
    verdict->mean_logit = total / (float)classes;
    verdict->sure = logits[top] - second >= thresholds->sure_margin;
    return logits[top] - verdict->mean_logit >= thresholds->least_lead;
}

void bf_recognise(bf_runtime *runtime, const float *logits) {
    bf_verdict *verdict = &runtime->verdict;
    *verdict = (bf_verdict){.presence = 1};
    int leads = bf_judge_logits(runtime, logits, runtime->shape->classes);
    if (runtime->taps.count > 0) find_presence(runtime);
    if (!(fabsf(verdict->mean_logit) <= FLT_MAX)) verdict->presence = 0; /* an overflow teaches nothing */
    verdict->recognised = verdict->presence > 0 && leads;
    verdict->weight = verdict->presence > 0;
}

static void add_counts(uint32_t *counts, const bf_verdict *verdict) {
    uint32_t distinct = verdict->weight > 0.5f;
    counts[BF_FRAMES]++;
    counts[BF_DISTINCT] += distinct;
    counts[BF_DISTINCT_RECOGNISED] += distinct && verdict->recognised;
    counts[BF_DISTINCT_SURE] += distinct && verdict->sure;
}

static void halve(uint32_t *counts, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) counts[i] /= 2;
}

void bf_count_frame(bf_runtime *runtime) {
    const bf_recognition *self = &runtime->recognition;
    const bf_verdict *verdict = &runtime->verdict;
    if (self->totals[BF_FRAMES] >= INT32_MAX) {
        halve(self->totals, BF_COUNTS + 1);
        halve(self->predicted, runtime->shape->classes);
        if (self->conditions) halve(self->conditions, BF_RULE_CONDITIONS * BF_COUNTS);
    }
    add_counts(self->totals, verdict);
    if (self->conditions) add_counts(self->conditions + verdict->condition * BF_COUNTS, verdict);
    if (verdict->top < runtime->shape->classes) self->predicted[verdict->top] += (uint32_t)verdict->recognised;
    self->totals[BF_SINCE_DISTINCT] = verdict->weight > 0.5f ? 0 : self->totals[BF_SINCE_DISTINCT] + 1;
}
