/* After the prediction: how much a frame counts, and what its condition learns from it.
 * An empty frame goes the same way with a weight of 0, so every frame takes the same time. */
#include "engine/widths.h"
#include "methods/prior_norm.h"

enum { K = BF_RULE_CONDITIONS, D = BF_RULE_SIGNATURE };

/* 0 if the frame's means are nearly these, and 1 if they are clearly others. */
BF_ALWAYS_INLINE float newness(const bf_taps *taps, const int16_t *seen) {
    float lanes[BF_LANES] = {0};
    BF_EACH_LANE(lane, c, taps->channels) {
        float offset = taps->mean[c] - bf_from_fixed(seen[c]);
        lanes[lane] += offset * offset * taps->weight[c];
    }
    return bf_ramp(bf_lane_total(lanes) / (float)taps->channels, BF_RULE_SAME_SCENE, BF_RULE_NEW_SCENE);
}

BF_ALWAYS_INLINE void follow_fixed(int16_t *restrict average, const float *target, int count, float step) {
    for (int c = 0; c < count; c++)
        average[c] = bf_to_fixed(bf_from_fixed(average[c]) + step * (target[c] - bf_from_fixed(average[c])));
}

/* 0 for the last scene or the standing backdrop, so that each counts once; 1 for anything new. */
BF_ALWAYS_INLINE float novelty(bf_runtime *runtime) {
    const bf_prior *self = bf_prior_of(runtime);
    const bf_taps *taps = &runtime->taps;
    float from_scene = newness(taps, self->scene), from_backdrop = newness(taps, self->backdrop);
    follow_fixed(self->scene, taps->mean, taps->channels, from_scene);
    follow_fixed(self->backdrop, taps->mean, taps->channels, 1 - from_scene);
    return from_scene < from_backdrop ? from_scene : from_backdrop;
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
    for (int d = 0; d < D; d++) {
        float centre = self->centre[k * D + d], *drift = self->drift + k * D + d;
        self->centre[spare * D + d] = centre + (drifted ? BF_RULE_DRIFT_STEP * *drift
                                                        : BF_RULE_FAR_STEP * (self->signature[d] - centre));
        self->drift[spare * D + d] = 0;
        if (drifted) *drift = 0;
    }
    self->size[spare] = self->size[k];
    self->frames[spare] = bf_clamp(self->frames[k], 0, BF_RULE_INHERITED_FRAMES);
    self->recent[spare] = drifted ? BF_RULE_HANDED_OVER * self->recent[k] : 0;
    self->recent[k] -= self->recent[spare];
    self->use[spare] = self->worth[spare] = 0;
    memset(runtime->recognition.conditions + spare * BF_COUNTS, 0, BF_COUNTS * sizeof(uint32_t));
}

/* A copy of condition k replaces the least worthy one if the camera has drifted, or the frame is far. */
static int open_if_needed(bf_runtime *runtime, int k, float weight) {
    const bf_prior *self = bf_prior_of(runtime);
    float *drift = self->drift + k * D, total = 0;
    for (int d = 0; d < D; d++) {
        drift[d] += weight * BF_RULE_DRIFT_RATE * (self->signature[d] - self->centre[k * D + d] - drift[d]);
        total += drift[d] * drift[d];
    }
    int spare = k == 0;
    for (int other = 0; other < K; other++)
        if (other != k && self->worth[other] < self->worth[spare]) spare = other;
    int drifted = total / D > BF_RULE_DRIFT && self->frames[k] > BF_RULE_SETTLED_FRAMES;
    int is_far = bf_signature_distance(self, k) > BF_RULE_FAR && self->recent[spare] < BF_RULE_SPARE;
    if (!(weight > 0.5f && (drifted || is_far))) return k;
    open_condition(runtime, spare, k, drifted);
    return spare;
}

static void follow_use(const bf_prior *self, int chosen, float weight) {
    float rise = 0;
    for (int k = 0; k < K; k++) {
        self->recent[k] = follow_share(self->recent[k], k == chosen, weight * BF_RULE_RECENT_RATE);
        self->use[k] = follow_share(self->use[k], k == chosen, weight * BF_RULE_USE_RATE);
        rise += bf_larger(self->use[k] - self->worth[k], 0);
    }
    /* Time alone takes no worth away, so a long day does not make the camera forget the night. */
    for (int k = 0; k < K; k++)
        self->worth[k] = bf_larger(self->use[k], self->worth[k] * (1 - BF_RULE_WORTH_DECAY * rise));
}

BF_ALWAYS_INLINE void follow_change(bf_runtime *runtime, const float *logits, float step) {
    const bf_prior *self = bf_prior_of(runtime);
    const bf_verdict verdict = runtime->verdict;
    int start = bf_tap_start(runtime, runtime->taps.count - 1), width = runtime->taps.channels - start;
    const float *means = runtime->taps.mean + start, *weights = runtime->taps.weight + start;
    float in_logits = 0, in_means[BF_LANES] = {0}, *change = self->change + 2 * verdict.condition;
    for (uint32_t label = 0; label < runtime->shape->classes; label++) {
        float logit = bf_clamp(logits[label] - verdict.mean_logit, -1e9f, 1e9f);
        in_logits += (logit - self->last_logits[label]) * (logit - self->last_logits[label]);
        if (verdict.weight > 0.5f) self->last_logits[label] = logit;
    }
    BF_EACH_LANE(lane, c, width) {
        float difference = means[c] - self->last_means[c];
        in_means[lane] += difference * difference * weights[c];
    }
    if (verdict.weight > 0.5f) memcpy(self->last_means, means, (size_t)width * sizeof(float));
    change[0] += step * (in_logits / (float)runtime->shape->classes - change[0]);
    change[1] += step * (bf_lane_total(in_means) / (float)width - change[1]);
}

/* Fits observed = stretch * (source of the predicted class) + shift, channel by channel. */
BF_ALWAYS_INLINE void follow_moments(bf_runtime *runtime, float step, float mixed) {
    const bf_prior *self = bf_prior_of(runtime);
    int k = runtime->verdict.condition, channels = runtime->taps.channels;
    /* A large shift makes the prediction a poor guide. Among mixed classes, 1 is the better guess then. */
    float faith = 1 - mixed * bf_ramp(self->size[k], 0, BF_RULE_LARGE_SHIFT), size[BF_LANES] = {0};
    bf_read_class(runtime, runtime->verdict.top);
    const bf_taps taps = runtime->taps;
    int16_t *restrict shifts = self->shift + k * channels, *restrict stretches = self->stretch + k * channels;
    BF_EACH_LANE(lane, c, channels) {
        float expected = 1 + BF_RULE_VARIANCE_FLOOR + faith * (taps.class_variance[c] - 1);
        float shift = bf_from_fixed(shifts[c]), stretch = bf_from_fixed(stretches[c]);
        float residual = taps.mean[c] - stretch * taps.class_mean[c] - shift;
        float ratio = (taps.variance[c] + (1 - step) * residual * residual + BF_RULE_VARIANCE_FLOOR) / expected;
        shifts[c] = bf_to_fixed(shift + step * residual);
        stretches[c] = bf_to_fixed(sqrtf(bf_larger(stretch * stretch + step * (ratio - stretch * stretch), 0)));
        size[lane] += bf_shift_size(bf_from_fixed(shifts[c]), bf_from_fixed(stretches[c]), taps.weight[c]);
    }
    self->size[k] = bf_lane_total(size) / (float)channels;
}

BF_ALWAYS_INLINE void learn(bf_runtime *runtime, const float *logits) {
    const bf_prior *self = bf_prior_of(runtime);
    float weight = runtime->verdict.weight *= novelty(runtime), rate = runtime->config.settings.rate;
    int k = runtime->verdict.condition = open_if_needed(runtime, bf_nearest_condition(self), weight);
    follow_use(self, k, weight);

    self->frames[k] = bf_clamp(self->frames[k] + weight, 0, BF_RULE_MOST_FRAMES);
    /* A plain mean for the centre. The moments forget faster at first, as the early ones were measured
     * behind norms that had not adapted yet. */
    float earlier = bf_larger(self->frames[k] - weight, 0),
          step = weight * bf_larger(rate, 1 / (earlier + 1));
    for (int d = 0; d < D; d++)
        self->centre[k * D + d] += step * (self->signature[d] - self->centre[k * D + d]);
    step = weight * bf_larger(rate, 2 / (earlier + 2));
    float *shares = self->shares + (size_t)k * runtime->shape->classes;
    for (uint32_t label = 0; label < runtime->shape->classes; label++)
        shares[label] = follow_share(shares[label], label == runtime->verdict.top, step);
    follow_moments(runtime, step, bf_variety(runtime, k));
    follow_change(runtime, logits, step);
}

BF_DEFINE_FOR_EACH_WIDTH(learn_at_full_width, learn, (bf_runtime * runtime, const float *logits),
                         (runtime, logits))

void bf_learn_frame(bf_runtime *runtime, const float *logits) { learn_at_full_width(runtime, logits); }
