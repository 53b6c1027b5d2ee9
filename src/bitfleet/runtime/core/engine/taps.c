/* Between a body's own units and whitened ones. */
#include "engine/taps.h"

#include "engine/widths.h"

/* Where a model keeps one tap's figures. A binary model has its norm's, and raw class tables. Any other has
 * deviations in place of variances, and whitened tables, with variances in place of mean squares. */
typedef struct stored_tap {
    int start, width, is_raw;
    const float *mean, *variance, *spread, *class_mean, *class_square;
} stored_tap;

static stored_tap find_tap(const bf_runtime *runtime, int tap, uint32_t label) {
    const bf_tensors *model = &runtime->model;
    int start = bf_tap_start(runtime, tap), is_raw = bf_is_binary(runtime);
    int doubled = (int)runtime->shape->is_version_1; /* version 1 has tables for the odd norms too */
    size_t row = (size_t)label * (size_t)(runtime->taps.channels << doubled) + (size_t)(start << doubled);
    return (stored_tap){
        .start = start,
        .width = bf_tap_start(runtime, tap + 1) - start,
        .is_raw = is_raw,
        .mean = model->mean + (start << is_raw),
        .variance = model->variance + (start << is_raw),
        .spread = model->spread + (start << doubled),
        .class_mean = model->class_mean + row,
        .class_square = model->class_square + row,
    };
}

BF_ALWAYS_INLINE float precision_of(const stored_tap *tap, ptrdiff_t c) {
    float stored = tap->variance[c];
    return 1 / (tap->is_raw ? stored + BF_NORM_EPSILON : stored * stored);
}

uint32_t bf_tap_count(const bf_runtime *runtime) { return (uint32_t)runtime->taps.count; }

uint32_t bf_tap_width(const bf_runtime *runtime, uint32_t tap) {
    return tap < bf_tap_count(runtime) ? (uint32_t)find_tap(runtime, (int)tap, 0).width : 0;
}

void bf_count_taps(bf_runtime *runtime) {
    int count = (int)runtime->shape->prior_norm_count / 2;
    runtime->taps = (bf_taps){.count = count, .channels = bf_tap_start(runtime, count)};
}

static float *reserve_row(bf_runtime *runtime, bf_memory_item item) {
    return bf_reserve_floats(runtime, item, (uint64_t)runtime->taps.channels);
}

void bf_plan_corrections(bf_runtime *runtime, void (*route)(bf_runtime *runtime)) {
    bf_taps *taps = &runtime->taps;
    runtime->overrides.route = route;
    taps->weight = reserve_row(runtime, BF_ADAPTATION_STATE);
    if (bf_is_binary(runtime)) {
        taps->shift = runtime->overrides.mean = reserve_row(runtime, BF_ADAPTATION_STATE);
        taps->growth = runtime->overrides.variance = reserve_row(runtime, BF_ADAPTATION_STATE);
        taps->class_mean = runtime->workspace.values[0];
    } else {
        taps->class_mean = bf_reserve_floats(runtime, BF_ADAPTATION_STATE, 2 * (uint64_t)taps->channels);
    }
    taps->class_variance = taps->class_mean ? taps->class_mean + taps->channels : NULL;
}

void bf_plan_taps(bf_runtime *runtime) {
    bf_taps *taps = &runtime->taps;
    taps->mean = reserve_row(runtime, BF_BUFFERS);
    taps->variance = reserve_row(runtime, BF_BUFFERS);
    if (!bf_is_binary(runtime)) {
        taps->shift = reserve_row(runtime, BF_BUFFERS);
        taps->growth = reserve_row(runtime, BF_BUFFERS);
    }
    if (runtime->observed_norms > 0) return;
    /* No method keeps raw moments, so they are whitened in place. */
    runtime->observed_norms = 2 * taps->count;
    runtime->skips_odd_norms = 1;
    runtime->frame_mean = taps->mean;
    runtime->frame_square = taps->variance;
}

void bf_open_taps(bf_runtime *runtime) {
    for (int index = 0; runtime->taps.weight && index < runtime->taps.count; index++) {
        stored_tap tap = find_tap(runtime, index, 0);
        for (int c = 0; c < tap.width; c++) {
            float spread = tap.is_raw ? tap.spread[c] * precision_of(&tap, c) : tap.spread[c];
            runtime->taps.weight[tap.start + c] = 1 / (spread + BF_RULE_VARIANCE_FLOOR);
        }
    }
    if (runtime->taps.shift) bf_clear_corrections(runtime);
}

BF_ALWAYS_INLINE void whiten(bf_runtime *runtime, const stored_tap tap, int has_squares) {
    float *restrict mean = runtime->taps.mean + tap.start, *restrict second = runtime->taps.variance + tap.start;
    for (ptrdiff_t c = 0; c < tap.width; c++) {
        float precision = precision_of(&tap, c), variance = has_squares ? second[c] - mean[c] * mean[c] : second[c];
        second[c] = bf_clamp(variance * precision, 0, BF_RULE_LIMIT * BF_RULE_LIMIT);
        mean[c] = bf_clamp((mean[c] - tap.mean[c]) * sqrtf(precision), -BF_RULE_LIMIT, BF_RULE_LIMIT);
    }
}

BF_DEFINE_FOR_EACH_WIDTH(whiten_in_place, whiten, (bf_runtime * runtime, stored_tap tap, int has_squares),
                         (runtime, tap, has_squares))

static void take_moments(bf_runtime *runtime, int index, const float *mean, const float *second, int has_squares) {
    stored_tap tap = find_tap(runtime, index, 0);
    memmove(runtime->taps.mean + tap.start, mean, (size_t)tap.width * sizeof(float));
    memmove(runtime->taps.variance + tap.start, second, (size_t)tap.width * sizeof(float));
    whiten_in_place(runtime, tap, has_squares);
}

void bf_whiten_tap(bf_runtime *runtime, int tap, const float *mean, const float *square) {
    take_moments(runtime, tap, mean, square, 1);
}

void bf_observe_tap(bf_runtime *runtime, uint32_t tap, const float *mean, const float *variance) {
    if (tap >= bf_tap_count(runtime)) return;
    take_moments(runtime, (int)tap, mean, variance, 0);
    if (tap == 0 && runtime->overrides.route) runtime->overrides.route(runtime);
}

BF_ALWAYS_INLINE void read_class(bf_runtime *runtime, uint32_t label) {
    for (int index = 0; index < runtime->taps.count; index++) {
        const stored_tap tap = find_tap(runtime, index, label);
        float *restrict mean = runtime->taps.class_mean + tap.start;
        float *restrict variance = runtime->taps.class_variance + tap.start;
        memcpy(mean, tap.class_mean, (size_t)tap.width * sizeof(float));
        memcpy(variance, tap.class_square, (size_t)tap.width * sizeof(float));
        for (ptrdiff_t c = 0; tap.is_raw && c < tap.width; c++) {
            float precision = precision_of(&tap, c);
            variance[c] = bf_clamp(variance[c] - mean[c] * mean[c], 0, FLT_MAX) * precision;
            mean[c] = (mean[c] - tap.mean[c]) * sqrtf(precision);
        }
    }
}

BF_DEFINE_FOR_EACH_WIDTH(read_at_full_width, read_class, (bf_runtime * runtime, uint32_t label), (runtime, label))

void bf_read_class(bf_runtime *runtime, uint32_t label) { read_at_full_width(runtime, label); }

/* A binary body's norms get the statistics with which they correct and normalise at once. */
BF_ALWAYS_INLINE void correct(bf_runtime *runtime) {
    for (int index = 0; index < runtime->taps.count; index++) {
        const stored_tap tap = find_tap(runtime, index, 0);
        float *restrict shift = runtime->taps.shift + tap.start, *restrict growth = runtime->taps.growth + tap.start;
        if (tap.is_raw) {
            for (ptrdiff_t c = 0; c < tap.width; c++) {
                float source = tap.variance[c] + BF_NORM_EPSILON;
                shift[c] = tap.mean[c] + shift[c] * sqrtf(source);
                growth[c] = bf_clamp(tap.variance[c] + source * growth[c] * (growth[c] + 2), 0, FLT_MAX);
            }
            bf_fold_norms(runtime, 2 * index, 2 * index + 1);
        } else {
            for (ptrdiff_t c = 0; c < tap.width; c++) {
                growth[c] = 1 / bf_clamp(1 + growth[c], 1 / BF_RULE_FIXED_ONE, FLT_MAX);
                shift[c] = tap.mean[c] - (tap.mean[c] + shift[c] * tap.variance[c]) * growth[c];
            }
        }
    }
}

BF_DEFINE_FOR_EACH_WIDTH(correct_at_full_width, correct, (bf_runtime * runtime), (runtime))

void bf_apply_corrections(bf_runtime *runtime) { correct_at_full_width(runtime); }

void bf_clear_corrections(bf_runtime *runtime) {
    memset(runtime->taps.shift, 0, (size_t)runtime->taps.channels * sizeof(float));
    memset(runtime->taps.growth, 0, (size_t)runtime->taps.channels * sizeof(float));
    bf_apply_corrections(runtime);
}

bf_correction bf_tap_correction(const bf_runtime *runtime, uint32_t tap) {
    if (bf_is_binary(runtime) || tap >= bf_tap_count(runtime)) return (bf_correction){NULL, NULL};
    int start = bf_tap_start(runtime, (int)tap);
    return (bf_correction){runtime->taps.growth + start, runtime->taps.shift + start};
}
