#include "methods/prior_routing.h"

#include "engine/widths.h"

enum { D = BF_RULE_SIGNATURE };

static float mean_product(const float *a, const float *b) {
    float total = 0;
    for (int d = 0; d < D; d++) total += a[d] * b[d];
    return total / D;
}

BF_ALWAYS_INLINE void gather_stem(bf_runtime *runtime) {
    float *restrict out = bf_prior_of(runtime)->stem_moments;
    const float *variance = runtime->taps.variance;
    int width = bf_tap_start(runtime, 1);
    for (ptrdiff_t c = 0; c < width; c++) out[c] = bf_log_variance(variance[c]);
    memcpy(out + width, runtime->taps.mean, (size_t)width * sizeof(float));
}

BF_DEFINE_FOR_EACH_WIDTH(find_stem_moments, gather_stem, (bf_runtime * runtime), (runtime))

void bf_find_signature(bf_runtime *runtime) {
    const bf_prior *self = bf_prior_of(runtime);
    const bf_recognition *known = &runtime->recognition;
    float *signature = self->signature;
    find_stem_moments(runtime);
    bf_multiply(runtime, known->signature_axes, D, 2 * bf_tap_start(runtime, 1), self->stem_moments,
                signature);
    for (int d = 0; d < D; d++)
        signature[d] = bf_clamp(signature[d] + known->signature_offset[d], -1e9f, 1e9f);
    /* Wild images are drawn in, to a mean square below 2. */
    float gain = 1 / sqrtf((mean_product(signature, signature) + 1) / 2);
    for (int d = 0; d < D; d++) signature[d] *= gain;
}

float bf_signature_distance(const bf_prior *self, int condition) {
    const float *centre = self->centre + condition * D;
    float total = 0;
    for (int d = 0; d < D; d++) total += (self->signature[d] - centre[d]) * (self->signature[d] - centre[d]);
    return total / D;
}

int bf_nearest_condition(const bf_prior *self) {
    int nearest = 0;
    float least = FLT_MAX;
    for (int k = 0; k < BF_RULE_CONDITIONS; k++) {
        float bonus = BF_RULE_RECENT_BONUS * bf_log(self->recent[k] + 1 / BF_RULE_RECENT_FRAMES);
        float cost = bf_signature_distance(self, k) - bonus;
        if (cost < least) least = cost, nearest = k;
    }
    return nearest;
}

/* 0 if a condition's frames differ from each other as those of one class, or of none, do; 1 for mixed
 * classes. */
static float variety(const bf_runtime *runtime, int k) {
    const bf_thresholds *known = &runtime->recognition.thresholds;
    const float *change = bf_prior_of(runtime)->change + 2 * k;
    float above = change[0] / (change[1] + BF_RULE_VARIANCE_FLOOR) - known->one_class_variety;
    float share = above / (known->all_classes_variety - known->one_class_variety);
    return bf_clamp((share - BF_RULE_VARIETY_MARGIN) / (1 - 2 * BF_RULE_VARIETY_MARGIN), 0, 1);
}

/* The share of a condition's shift that neither chance nor the mix of classes explains. */
static float trust(const bf_runtime *runtime, int k, float mixed) {
    const bf_prior *self = bf_prior_of(runtime);
    const float *shares = self->shares + (size_t)k * runtime->shape->classes;
    float chance = (1 + BF_RULE_RUN_FRAMES * (1 - mixed)) / (self->frames[k] + 1);
    float explained = BF_RULE_TOLERATED_SHIFT + chance;
    for (uint32_t label = 0; label < runtime->shape->classes; label++) {
        float excess = shares[label] - runtime->recognition.class_shares[label];
        explained += excess * excess * self->class_distances[label];
    }
    float ratio = bf_clamp(explained / bf_larger(self->size[k], explained), 0, 1);
    return (1 - ratio * ratio) * bf_clamp(self->frames[k] / BF_RULE_RECENT_FRAMES, 0, 1);
}

/* A tap's mean stretch, less 1. */
BF_ALWAYS_INLINE float mean_growth(const bf_runtime *runtime, const int16_t *stretches, int tap) {
    int start = bf_tap_start(runtime, tap), end = bf_tap_start(runtime, tap + 1);
    int64_t total = 0;
    for (int c = start; c < end; c++) total += stretches[c] - bf_to_fixed(1);
    return (float)total / (BF_RULE_FIXED_ONE * (float)(end - start));
}

/* The most that is undone in the first tap, and in the later ones. Noise adds contrast to the first, and haze
 * and darkness take some away. Blur does little there, but fades the last. A new scene does none of this. */
BF_ALWAYS_INLINE void find_undamped(const bf_runtime *runtime, const int16_t *stretches, float *first,
                                    float *later) {
    const bf_thresholds *known = &runtime->recognition.thresholds;
    float most = bf_larger(known->blurred_damping, bf_larger(known->noisy_damping, known->faint_damping));
    *first = *later = bf_clamp(1 - most, 0, 1);
    if (most <= BF_RULE_PLAIN_DAMPING) return;
    float growth = mean_growth(runtime, stretches, 0);
    float changed = bf_clamp(fabsf(growth) / (growth + 2) / BF_RULE_CONTRAST_CHANGE - 1, 0, 1);
    float faded =
        bf_clamp(-mean_growth(runtime, stretches, runtime->taps.count - 1) / BF_RULE_FADING - 1, 0, 1);
    float own = bf_clamp(1 - (growth > 0 ? known->noisy_damping : known->faint_damping), 0, 1);
    float blurred = (1 - changed) * faded * bf_clamp(1 - known->blurred_damping, 0, 1);
    *first = blurred + changed * (growth > 0 ? own : own * own);
    *later = blurred + changed * own;
}

BF_ALWAYS_INLINE void scale_condition(bf_runtime *runtime, int k, float shift_share, float stretch_share) {
    int channels = runtime->taps.channels;
    const int16_t *shifts = bf_prior_of(runtime)->shift + k * channels;
    const int16_t *stretches = bf_prior_of(runtime)->stretch + k * channels;
    float *restrict shift = runtime->taps.shift, *restrict growth = runtime->taps.growth;
    int width = bf_tap_start(runtime, 1);
    float first, later;
    find_undamped(runtime, stretches, &first, &later);
    for (int c = 0; c < channels; c++) {
        float undamped = c < width ? first : later;
        shift[c] = undamped * shift_share * bf_from_fixed(shifts[c]);
        growth[c] = undamped * stretch_share * (bf_from_fixed(stretches[c]) - 1);
    }
    bf_apply_corrections(runtime);
}

BF_DEFINE_FOR_EACH_WIDTH(undo_shift, scale_condition,
                         (bf_runtime * runtime, int k, float shift, float stretch),
                         (runtime, k, shift, stretch))

void bf_route_frame(bf_runtime *runtime) {
    const bf_prior *self = bf_prior_of(runtime);
    bf_find_signature(runtime);
    int k = bf_nearest_condition(self);
    const float *centre = self->centre + k * D;
    float strength = mean_product(centre, centre), mixed = variety(runtime, k);
    /* Without mixed classes, only a strong change in the signature shows that the camera is the cause. */
    float evidence = bf_clamp(mixed + strength / BF_RULE_STRONG_CONDITION, 0, 1);
    /* The source's centre is 0, so a frame that lies nearer to that keeps the source's statistics. */
    float fit =
        bf_clamp(1 + BF_RULE_FIT_SLOPE * (mean_product(self->signature, centre) - strength / 2), 0, 1);
    float share = trust(runtime, k, mixed) * evidence * fit;
    undo_shift(runtime, k, share * (1 - BF_RULE_CAUTION * (1 - mixed)), share);
}
