/* A version-1 model has no recogniser, so a cautious one is made from its class tables.
 * Those cover every norm, so a channel has the same place in them as in the norms' own arrays. */
#include "engine/recognition.h"

enum { FEW_CLASSES = 32 }; /* version 1 gave no more than this tables for every norm */

/* The logarithm of a source image's usual whitened variance in one channel. */
static float usual_log_variance(const bf_runtime *runtime, int c) {
    const bf_tensors *model = &runtime->model;
    size_t row = 2 * (size_t)runtime->taps.channels;
    float total = 0;
    for (size_t at = (size_t)c; at < row * runtime->shape->classes; at += row)
        total += bf_clamp(model->class_square[at] - model->class_mean[at] * model->class_mean[at], 0, FLT_MAX);
    float within = total / (float)runtime->shape->classes - model->spread[c];
    return bf_log_variance(bf_clamp(within / (model->variance[c] + BF_NORM_EPSILON), 0, FLT_MAX));
}

/* The variance of the classes' mean logits, over that of the last adapted norm's means. It needs tables
 * for every norm. */
static float variety_of_tables(const bf_runtime *runtime) {
    const bf_tensors *model = &runtime->model;
    int classes = runtime->geometry.classes, width = runtime->geometry.features,
        row = bf_channel_count(runtime);
    float in_logits = 0, in_means = 0;
    for (int label = 0; label < classes; label++) {
        const float *class_mean = model->class_mean + (size_t)label * (size_t)row,
                    *weights = model->head_weights;
        float total = 0, squares = 0;
        for (int output = 0; output < classes; output++) {
            float logit = 0;
            for (int c = row - width; c < row; c++)
                logit += *weights++ * model->gamma[c] * (class_mean[c] - model->mean[c]) /
                         sqrtf(model->variance[c] + BF_NORM_EPSILON);
            total += logit;
            squares += logit * logit;
        }
        in_logits += (squares - total * total / (float)classes) / (float)classes;
        for (int c = row - 2 * width; c < row - width; c++) {
            float offset = class_mean[c] - model->mean[c];
            in_means += (offset * offset + model->spread[c]) / (float)width /
                        (model->spread[c] + BF_RULE_VARIANCE_FLOOR * (model->variance[c] + BF_NORM_EPSILON));
        }
    }
    return in_logits / (in_means + BF_NORM_EPSILON) + BF_NORM_EPSILON;
}

void bf_write_stand_in(const bf_runtime *runtime, float *to) {
    int width = bf_norm_start(runtime, 1), channels = runtime->taps.channels;
    int first = runtime->taps.count > 1;
    bf_thresholds thresholds = {.presence_bias = BF_RULE_PLAIN_PRESENCE,
                                .one_class_variety = BF_RULE_PLAIN_VARIETY};
    if (runtime->taps.count == runtime->geometry.block_count + 1 &&
        runtime->geometry.classes <= FEW_CLASSES)
        thresholds.one_class_variety = variety_of_tables(runtime);
    thresholds.all_classes_variety = BF_RULE_PLAIN_ALL_CLASSES * thresholds.one_class_variety;
    float *offset = to + BF_THRESHOLD_FLOATS, *axes = offset + BF_RULE_SIGNATURE;
    float *weights = axes + BF_RULE_SIGNATURE * 2 * width, *shares = weights + channels;
    for (int d = 0; d < BF_RULE_SIGNATURE; d++) {
        axes[d * 2 * width + d] = 1;
        offset[d] = -usual_log_variance(runtime, d);
    }
    for (int index = first; index < runtime->taps.count; index++) {
        int start = bf_tap_start(runtime, index), end = bf_tap_start(runtime, index + 1);
        float weight = 1 / (float)(channels - first * width);
        for (int c = start; c < end; c++) {
            weights[c] = weight;
            thresholds.presence_bias -= weight * usual_log_variance(runtime, start + c);
        }
    }
    for (uint32_t label = 0; label < runtime->shape->classes; label++)
        shares[label] = 1 / (float)runtime->shape->classes;
    memcpy(to, &thresholds, sizeof thresholds);
}
