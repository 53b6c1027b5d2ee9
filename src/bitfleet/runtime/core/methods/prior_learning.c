/* A frame that is not distinct goes the same way with steps of 0, so every frame takes the same time. */
#include "methods/prior_learning.h"

#include "engine/widths.h"
#include "methods/prior_routing.h"

enum { K = BF_RULE_CONDITIONS, D = BF_RULE_SIGNATURE };

/* How far the first `count` means lie from those `seen`. In a faint picture, all differences are faint. */
BF_ALWAYS_INLINE float distance(const bf_taps *taps, int count, const int16_t *seen, const int16_t *stretches) {
    float lanes[BF_LANES] = {0};
    BF_EACH_LANE(lane, c, count) {
        float offset = taps->mean[c] - bf_from_fixed(seen[c]), stretch = bf_from_fixed(stretches[c]);
        lanes[lane] += offset * offset * taps->weight[c] / (stretch * stretch + BF_RULE_VARIANCE_FLOOR);
    }
    return bf_lane_total(lanes) / (float)count;
}

/* The scene stays put until a frame has left it, so the small steps of a slow video add up. */
BF_ALWAYS_INLINE int is_new(bf_runtime *runtime, int k) {
    const bf_prior *self = bf_prior_of(runtime);
    const bf_taps *taps = &runtime->taps;
    const int16_t *stretches = self->stretch + k * taps->channels;
    /* A new correction moves the later taps even if the picture is the same. */
    int is_same = distance(taps, bf_tap_start(runtime, 1), self->scene, stretches) <= BF_RULE_SAME_PICTURE;
    int is_scene = is_same || distance(taps, taps->channels, self->scene, stretches) <= BF_RULE_SAME_SCENE;
    int is_backdrop = distance(taps, taps->channels, self->backdrop, stretches) <= BF_RULE_SAME_SCENE;
    int16_t *restrict scene = self->scene;
    if (is_scene)
        memcpy(self->backdrop, scene, (size_t)taps->channels * sizeof(int16_t));
    else
        for (int c = 0; c < taps->channels; c++) scene[c] = bf_to_fixed(taps->mean[c]);
    return !is_scene && !is_backdrop;
}

/* A share that is never chosen would otherwise decay into slow subnormal numbers. */
static float follow_share(float share, int is_chosen, float step) {
    return share + step * ((is_chosen ? 1 : 1e-9f) - share);
}

static void copy_row(void *rows, size_t row_bytes, int to, int from) {
    memcpy((uint8_t *)rows + (size_t)to * row_bytes, (uint8_t *)rows + (size_t)from * row_bytes, row_bytes);
}

static void open_condition(bf_runtime *runtime, int spare, int k, int drifted) {
    const bf_prior *self = bf_prior_of(runtime);
    copy_row(self->shift, (size_t)runtime->taps.channels * sizeof(int16_t), spare, k);
    copy_row(self->stretch, (size_t)runtime->taps.channels * sizeof(int16_t), spare, k);
    copy_row(self->shares, runtime->shape->classes * sizeof(float), spare, k);
    copy_row(self->change, 2 * sizeof(float), spare, k);
    for (int d = 0; d < D; d++)
        self->centre[spare * D + d] = drifted ? self->centre[k * D + d] + self->drift[k * D + d] : self->signature[d];
    memset(self->drift + spare * D, 0, D * sizeof(float));
    memset(runtime->recognition.conditions + spare * BF_COUNTS, 0, BF_COUNTS * sizeof(uint32_t));
    self->frames[spare] = bf_clamp(self->frames[k], 0, BF_RULE_RECENT_FRAMES);
    self->recent[spare] = drifted ? self->recent[k] : 0;
    self->recent[k] -= self->recent[spare];
    if (drifted) memset(self->drift + k * D, 0, D * sizeof(float));
}

/* If the camera has drifted, or the frame is far, a copy of k replaces the one with the fewest frames. */
static int open_if_needed(bf_runtime *runtime, int k, float weight) {
    const bf_prior *self = bf_prior_of(runtime);
    float *drift = self->drift + k * D, total = 0;
    for (int d = 0; d < D; d++) {
        drift[d] += weight / BF_RULE_RECENT_FRAMES * (self->signature[d] - self->centre[k * D + d] - drift[d]);
        total += drift[d] * drift[d];
    }
    int spare = k == 0;
    for (int other = 0; other < K; other++)
        if (other != k && self->frames[other] < self->frames[spare]) spare = other;
    int drifted = total / D > BF_RULE_DRIFT;
    int is_far = bf_signature_distance(self, k) > BF_RULE_FAR && self->recent[spare] < 1 / BF_RULE_RECENT_FRAMES;
    if (!(weight > 0 && (drifted || is_far))) return k;
    open_condition(runtime, spare, k, drifted);
    return spare;
}

static void count(const bf_prior *self, int chosen, float weight) {
    /* The others fade only while this one grows, so a long day does not make the camera forget the night. */
    float rise = bf_clamp(BF_RULE_MOST_FRAMES - self->frames[chosen], 0, weight);
    for (int k = 0; k < K; k++) {
        self->recent[k] = follow_share(self->recent[k], k == chosen, weight / BF_RULE_RECENT_FRAMES);
        self->frames[k] += rise * (k == chosen ? 1 : -self->frames[k] / (K * BF_RULE_MOST_FRAMES));
    }
}

BF_ALWAYS_INLINE void follow_change(bf_runtime *runtime, const float *logits, float step) {
    const bf_prior *self = bf_prior_of(runtime);
    const bf_taps *taps = &runtime->taps;
    int start = bf_tap_start(runtime, taps->count - 1), width = taps->channels - start;
    float in_logits = 0, in_means[BF_LANES] = {0};
    BF_EACH_LANE(lane, c, width) {
        float offset = taps->mean[start + c] - self->last_means[c];
        in_means[lane] += offset * offset * taps->weight[start + c];
    }
    for (uint32_t label = 0; label < runtime->shape->classes; label++) {
        float logit = bf_clamp(logits[label] - runtime->verdict.mean_logit, -1e9f, 1e9f);
        in_logits += (logit - self->last_logits[label]) * (logit - self->last_logits[label]);
        if (step > 0) self->last_logits[label] = logit;
    }
    float *change = self->change + 2 * runtime->verdict.condition;
    change[0] += step * (in_logits / (float)runtime->shape->classes - change[0]);
    change[1] += step * (bf_lane_total(in_means) / (float)width - change[1]);
    if (step > 0) memcpy(self->last_means, taps->mean + start, (size_t)width * sizeof(float));
}

/* Fits observed = stretch * (source of the predicted class) + shift, channel by channel. */
BF_ALWAYS_INLINE void follow_moments(bf_runtime *runtime, float step) {
    const bf_prior *self = bf_prior_of(runtime);
    int k = runtime->verdict.condition, channels = runtime->taps.channels;
    float size[BF_LANES] = {0}, rest = 1 - step;
    bf_read_class(runtime, runtime->verdict.top);
    const bf_taps taps = runtime->taps;
    int16_t *restrict shifts = self->shift + k * channels, *restrict stretches = self->stretch + k * channels;
    BF_EACH_LANE(lane, c, channels) {
        float shift = bf_from_fixed(shifts[c]), stretch = bf_from_fixed(stretches[c]);
        float offset = taps.mean[c] - shift, class_mean = taps.class_mean[c];
        /* The stretch is a ratio of two running means. Wrong predictions would bias a running mean of ratios. */
        float seen = taps.variance[c] + rest * offset * offset + BF_RULE_VARIANCE_FLOOR;
        float usual = taps.class_variance[c] + rest * class_mean * class_mean + BF_RULE_VARIANCE_FLOOR;
        shifts[c] = bf_to_fixed(shift + step * (offset - stretch * class_mean));
        stretches[c] = bf_to_fixed(sqrtf((rest * stretch * stretch + step * seen) / (rest + step * usual)));
        size[lane] += bf_shift_size(bf_from_fixed(shifts[c]), bf_from_fixed(stretches[c]), taps.weight[c]);
    }
    self->size[k] = bf_lane_total(size) / (float)channels;
}

BF_ALWAYS_INLINE void learn(bf_runtime *runtime, const float *logits) {
    const bf_prior *self = bf_prior_of(runtime);
    int k = bf_nearest_condition(self);
    float weight = runtime->verdict.weight = is_new(runtime, k) && runtime->verdict.presence > 0;
    k = runtime->verdict.condition = open_if_needed(runtime, k, weight);
    /* Later frames weigh more, as the first ones were measured behind taps that had not adapted yet. */
    float step = weight * bf_larger(runtime->config.settings.rate, 2 / (self->frames[k] + 2));
    count(self, k, weight);
    for (int d = 0; d < D; d++) self->centre[k * D + d] += step * (self->signature[d] - self->centre[k * D + d]);
    float *shares = self->shares + (size_t)k * runtime->shape->classes;
    for (uint32_t label = 0; label < runtime->shape->classes; label++)
        shares[label] = follow_share(shares[label], label == runtime->verdict.top, step);
    follow_moments(runtime, step);
    follow_change(runtime, logits, step);
}

BF_DEFINE_FOR_EACH_WIDTH(learn_at_full_width, learn, (bf_runtime * runtime, const float *logits),
                         (runtime, logits))

void bf_learn_frame(bf_runtime *runtime, const float *logits) { learn_at_full_width(runtime, logits); }
