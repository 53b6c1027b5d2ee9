/* Turns each norm's four parameters into the scale and shift that the kernels use. */
#include "engine/widths.h"

#include <math.h>

bf_norm bf_current_norm(const bf_runtime *runtime, int norm) {
    const bf_tensors *model = &runtime->model;
    const bf_overrides *overrides = &runtime->overrides;
    int start = bf_norm_start(runtime, norm);
    int trained_start = start - (bf_channel_count(runtime) - overrides->trained_channels);
    int is_adapted =
        overrides->mean && norm < runtime->observed_norms && !(norm % 2 && runtime->skips_odd_norms);
    int observed = bf_observed_start(runtime, norm);
    bf_norm current = {
        .gamma = trained_start >= 0 ? overrides->gamma + trained_start : model->gamma + start,
        .beta = trained_start >= 0 ? overrides->beta + trained_start : model->beta + start,
        .mean = is_adapted ? overrides->mean + observed : model->mean + start,
        .variance = is_adapted ? overrides->variance + observed : model->variance + start,
        .channels = bf_norm_start(runtime, norm + 1) - start,
    };
    if (overrides->odd_mean && norm % 2 && norm < runtime->observed_norms) {
        current.mean = overrides->odd_mean + bf_norm_start(runtime, norm - 1) / 2;
        current.variance = overrides->odd_variance + bf_norm_start(runtime, norm - 1) / 2;
    }
    return current;
}

BF_ALWAYS_INLINE void fold(bf_runtime *runtime, int norm, bf_norm parameters) {
    float *restrict scale = runtime->scale + bf_norm_start(runtime, norm);
    float *restrict shift = runtime->shift + bf_norm_start(runtime, norm);
    for (int c = 0; c < parameters.channels; c++) {
        float factor = parameters.gamma[c] / sqrtf(parameters.variance[c] + BF_NORM_EPSILON);
        scale[c] = factor;
        shift[c] = parameters.beta[c] - parameters.mean[c] * factor;
    }
}

BF_DEFINE_FOR_EACH_WIDTH(fold_at_full_width, fold, (bf_runtime * runtime, int norm, bf_norm parameters),
                         (runtime, norm, parameters))

void bf_fold_norm(bf_runtime *runtime, int norm, bf_norm parameters) {
    fold_at_full_width(runtime, norm, parameters);
}

void bf_fold_norms(bf_runtime *runtime, int first, int end) {
    for (int norm = first; norm < end; norm++) bf_fold_norm(runtime, norm, bf_current_norm(runtime, norm));
}
