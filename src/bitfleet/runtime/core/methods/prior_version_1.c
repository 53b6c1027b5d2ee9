#include "methods/prior_version_1.h"

#include "methods/prior_routing.h"

enum { OBSERVED_MEAN, OBSERVED_SQUARE, EXPECTED_MEAN, EXPECTED_SQUARE, AVERAGES };
/* That release's own constants. It judged the network's last two norms apart, and more strictly. */
#define AVERAGED_FRAMES 160.0f
#define STRETCH_WEIGHT 40.0f
#define EARLY_IMBALANCE_WEIGHT 0.5f
#define LATE_IMBALANCE_WEIGHT 2.0f

typedef struct channel {
    float observed, observed_square, expected, stretch;
} channel;

/* `stored` counts through all norms' channels. */
static channel read_channel(const bf_saved_part *const parts[AVERAGES], int stored) {
    float old[AVERAGES];
    for (int i = 0; i < AVERAGES; i++) memcpy(old + i, parts[i]->data + (size_t)stored * sizeof(float), sizeof(float));
    float observed = bf_clamp(old[OBSERVED_SQUARE] - old[OBSERVED_MEAN] * old[OBSERVED_MEAN], 0, FLT_MAX);
    float expected = bf_clamp(old[EXPECTED_SQUARE] - old[EXPECTED_MEAN] * old[EXPECTED_MEAN], 0, FLT_MAX);
    float stretch = bf_clamp(sqrtf((observed + BF_NORM_EPSILON) / (expected + BF_NORM_EPSILON)), 0, BF_RULE_LIMIT);
    return (channel){old[OBSERVED_MEAN], old[OBSERVED_SQUARE], old[EXPECTED_MEAN], stretch};
}

/* The share of the shift that was undone in the norms from `first` up to `end`. */
static float undone_share(const bf_runtime *runtime, const bf_saved_part *const parts[AVERAGES], int first, int end,
                          float imbalance_weight) {
    const bf_tensors *model = &runtime->model;
    float size = 0, explained = 0;
    for (int c = bf_norm_start(runtime, first); c < bf_norm_start(runtime, end); c++) {
        channel old = read_channel(parts, c);
        float weight = 1 / (model->spread[c] + BF_RULE_VARIANCE_FLOOR * model->variance[c] + BF_NORM_EPSILON);
        float shift = old.observed - old.expected, imbalance = old.expected - model->mean[c];
        float growth = (old.stretch - 1) / (old.stretch + 1);
        size += shift * shift * weight + STRETCH_WEIGHT * growth * growth;
        explained += 1 / AVERAGED_FRAMES + BF_RULE_TOLERATED_SHIFT + imbalance_weight * imbalance * imbalance * weight;
    }
    return bf_clamp(2 * (1 - explained / (size + BF_NORM_EPSILON)), 0, 1);
}

static void migrate_norm(bf_runtime *runtime, const bf_saved_part *const parts[AVERAGES], int norm, float share) {
    const bf_prior *self = bf_prior_of(runtime);
    const bf_taps *taps = &runtime->taps;
    int start = bf_tap_start(runtime, norm / 2), stored = bf_norm_start(runtime, norm);
    for (int c = start; stored < bf_norm_start(runtime, norm + 1); c++, stored++) {
        channel old = read_channel(parts, stored);
        float mean = runtime->model.mean[stored], deviation = sqrtf(runtime->model.variance[stored] + BF_NORM_EPSILON);
        float shift = share * (old.observed - mean - old.stretch * (old.expected - mean)) / deviation;
        float stretch = 1 + share * (old.stretch - 1);
        shift = bf_clamp(shift, -BF_RULE_LIMIT, BF_RULE_LIMIT);
        if (norm % 2) {
            runtime->overrides.odd_mean[c] = mean + shift * deviation;
            runtime->overrides.odd_variance[c] =
                bf_clamp(deviation * deviation * stretch * stretch - BF_NORM_EPSILON, 0, FLT_MAX);
            continue;
        }
        self->shift[c] = bf_to_fixed(shift);
        self->stretch[c] = bf_to_fixed(stretch);
        /* The average frame stands for the condition's centre. Its means vary less than all pixels do. */
        taps->mean[c] = old.observed;
        taps->variance[c] = old.observed_square - runtime->model.spread[stored];
    }
}

void bf_migrate_version_1(bf_runtime *runtime, const bf_saved *saved) {
    static const char *const NAMES[AVERAGES] = {"prior.observed_mean", "prior.observed_square",
                                                "prior.expected_mean", "prior.expected_square"};
    const bf_prior *self = bf_prior_of(runtime);
    const bf_saved_part *parts[AVERAGES];
    if (!runtime->shape->is_version_1) return;
    for (int i = 0; i < AVERAGES; i++) {
        parts[i] = bf_find_saved(saved, NAMES[i]);
        if (!parts[i] || parts[i]->bytes != 2 * (size_t)runtime->taps.channels * sizeof(float)) return;
    }
    int norms = 2 * runtime->taps.count, late = norms == runtime->geometry.norm_count ? norms - 2 : norms;
    float early_share = undone_share(runtime, parts, 0, late, EARLY_IMBALANCE_WEIGHT);
    float late_share = undone_share(runtime, parts, late, norms, LATE_IMBALANCE_WEIGHT);
    for (int norm = 0; norm < norms; norm++) migrate_norm(runtime, parts, norm, norm < late ? early_share : late_share);
    bf_whiten_tap(runtime, 0, runtime->taps.mean, runtime->taps.variance);
    bf_find_signature(runtime);
    memcpy(self->centre, self->signature, BF_RULE_SIGNATURE * sizeof(float));
    self->frames[0] = AVERAGED_FRAMES;
    /* That was applied to every frame in full, as a large shift with full variety is. */
    self->size[0] = BF_RULE_LIMIT;
    self->change[0] = runtime->recognition.thresholds.all_classes_variety;
    self->change[1] = 1;
}

void bf_relax_odd_norms(bf_runtime *runtime, float share) {
    float *mean = runtime->overrides.odd_mean, *variance = runtime->overrides.odd_variance;
    for (int tap = 0; tap < runtime->taps.count; tap++) {
        int end = bf_tap_start(runtime, tap + 1);
        for (int c = bf_tap_start(runtime, tap); c < end; c++) {
            mean[c] += share * (runtime->model.mean[end + c] - mean[c]);
            variance[c] += share * (runtime->model.variance[end + c] - variance[c]);
        }
        bf_fold_norms(runtime, 2 * tap + 1, 2 * tap + 2);
    }
}
