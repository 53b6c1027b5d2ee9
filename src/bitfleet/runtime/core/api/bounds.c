/* Finite weights can still overflow. This follows the largest value that any image could cause to the logits.
 */
#include "engine/runtime.h"
#include "model/files.h"

#include <math.h>

#define LARGEST_INPUT 1e3f   /* of a pixel, once its levels are stretched */
#define LARGEST_FEATURE 1e6f /* of a body that is not binary */
#define LARGEST_LOGIT 1e37f  /* so that the difference of two is finite too */

static const float *floats_at(const uint8_t *file, uint32_t offset) { return (const float *)(file + offset); }

static float largest(const float *values, size_t count) {
    float most = 0;
    for (size_t i = 0; i < count; i++)
        if (fabsf(values[i]) > most) most = fabsf(values[i]);
    return most;
}

static float after_norm(const uint8_t *file, const bf_geometry *geometry, int norm, float bound) {
    const bf_layout *at = &geometry->layout;
    float most = 0;
    for (int c = geometry->norm_start[norm]; c < geometry->norm_start[norm + 1]; c++) {
        float deviation = sqrtf(floats_at(file, at->variance)[c] + BF_NORM_EPSILON);
        float scale = fabsf(floats_at(file, at->gamma)[c]) / deviation;
        float value =
            (bound + fabsf(floats_at(file, at->mean)[c])) * scale + fabsf(floats_at(file, at->beta)[c]);
        if (!(value < LARGEST_LOGIT)) return INFINITY;
        if (value > most) most = value;
    }
    return most;
}

static float largest_binary_feature(const uint8_t *file, const bf_shape *shape, const bf_geometry *geometry) {
    uint32_t taps = shape->stem_kernel * shape->stem_kernel * shape->channels;
    float weight = largest(floats_at(file, geometry->layout.stem_weights), taps * shape->stem_width);
    float bound = after_norm(file, geometry, 0, LARGEST_INPUT * weight * (float)taps);
    for (int index = 0; index < geometry->block_count; index++) {
        bf_block block = bf_block_at(shape, geometry, index);
        const float *slopes = floats_at(file, geometry->layout.slopes) + block.first_slope;
        float slope = largest(slopes, (size_t)block.out.channels);
        bound += after_norm(file, geometry, 2 + 2 * index, (float)(bf_filter_words(&block) * BF_WORD_BITS));
        if (slope > 1) bound *= slope;
    }
    return after_norm(file, geometry, geometry->norm_count - 1, bound);
}

int bf_logits_stay_finite(const uint8_t *file, const bf_shape *shape, const bf_geometry *geometry) {
    const bf_layout *at = &geometry->layout;
    size_t classes = shape->classes, width = (size_t)geometry->features, rank = shape->adapter_rank;
    float feature =
        shape->body == BF_BODY_BINARY ? largest_binary_feature(file, shape, geometry) : LARGEST_FEATURE;
    float sum = feature * (float)width,
          hidden = sum * largest(floats_at(file, at->adapter_down), rank * width);
    return sum * largest(floats_at(file, at->head_weights), classes * width) +
               hidden * (float)rank * largest(floats_at(file, at->adapter_up), classes * rank) +
               largest(floats_at(file, at->head_bias), classes) <
           LARGEST_LOGIT;
}
