/* The gradients of lora's losses. adaptation/adapter_losses.py states the losses themselves. */
#include "engine/elementary.h"
#include "methods/lora_losses.h"
#include "methods/losses.h"

#include <math.h>
#include <string.h>

#define CONFIDENCE_MARGIN 0.4f /* as a share of ln(classes) */
#define SHARPNESS_RADIUS 0.05f
#define CONSISTENCY_WEIGHT 0.01f /* times the class count */

enum { CELLS = BF_MASK_GRID * BF_MASK_GRID };

static const float *up_of(const bf_runtime *runtime, const float *adapter) {
    return adapter + runtime->shape->adapter_rank * (uint32_t)runtime->geometry.features;
}

static const float *stored_features(bf_runtime *runtime, int n) {
    return bf_lora_of(runtime)->features + n * runtime->geometry.features;
}

static void predict(const bf_runtime *runtime, const float *adapter, const float *features, float *logs) {
    int classes = runtime->geometry.classes, width = runtime->geometry.features;
    int rank = (int)runtime->shape->adapter_rank;
    float hidden[BF_MAX_RANK];
    runtime->kernels->multiply(adapter, rank, width, features, hidden);
    runtime->kernels->multiply(runtime->model.head_weights, classes, width, features, logs);
    for (int index = 0; index < classes; index++) {
        logs[index] += runtime->model.head_bias[index];
        for (int r = 0; r < rank; r++) logs[index] += up_of(runtime, adapter)[index * rank + r] * hidden[r];
    }
    bf_log_softmax(logs, classes, logs);
}

/* Adds what `logit_gradient` gives to the adapter's gradient, and clears it for the next. */
static void pass_back(bf_runtime *runtime, const float *adapter, const float *features) {
    const bf_lora_data *self = bf_lora_of(runtime);
    int classes = runtime->geometry.classes, width = runtime->geometry.features;
    int rank = (int)runtime->shape->adapter_rank;
    float hidden[BF_MAX_RANK], *down_gradient = self->learner.gradient,
                               *up_gradient = down_gradient + rank * width;
    runtime->kernels->multiply(adapter, rank, width, features, hidden);
    for (int r = 0; r < rank; r++) {
        float slope = 0;
        for (int index = 0; index < classes; index++) {
            up_gradient[index * rank + r] += self->logit_gradient[index] * hidden[r];
            slope += self->logit_gradient[index] * up_of(runtime, adapter)[index * rank + r];
        }
        for (int c = 0; c < width; c++) down_gradient[r * width + c] += slope * features[c];
    }
    memset(self->logit_gradient, 0, (size_t)classes * sizeof(float));
}

/* Leaves the prediction in `logs`. */
static int is_confident(bf_runtime *runtime, const float *adapter, int n) {
    float *logs = bf_lora_of(runtime)->logs;
    int classes = runtime->geometry.classes;
    predict(runtime, adapter, stored_features(runtime, n), logs);
    return bf_cross_entropy(logs, logs, classes) < CONFIDENCE_MARGIN * bf_log((float)classes);
}

/* The mean entropy under `adapter` of the frames of which both it and the present adapter are sure. */
static void add_confident_entropy(bf_runtime *runtime, const float *adapter, float weight) {
    const bf_lora_data *self = bf_lora_of(runtime);
    int batch = runtime->config.settings.batch, count = 0;
    for (int n = 0; n < batch; n++)
        count += is_confident(runtime, self->learner.values, n) && is_confident(runtime, adapter, n);
    for (int n = 0; n < batch; n++) {
        if (!is_confident(runtime, self->learner.values, n) || !is_confident(runtime, adapter, n)) continue;
        bf_add_target_gradient(self->logs, self->logs, runtime->geometry.classes, weight / (float)count,
                               self->logit_gradient);
        pass_back(runtime, adapter, stored_features(runtime, n));
    }
}

/* Comes first, because it borrows the gradient to find the worst adapter nearby. */
static void set_sharpness_aware_entropy(bf_runtime *runtime, float weight) {
    const bf_lora_data *self = bf_lora_of(runtime);
    const bf_learner *learner = &self->learner;
    add_confident_entropy(runtime, learner->values, 1);
    float square = 0;
    for (int i = 0; i < learner->count; i++) square += learner->gradient[i] * learner->gradient[i];
    float reach = SHARPNESS_RADIUS / (sqrtf(square) + 1e-12f);
    for (int i = 0; i < learner->count; i++)
        self->sharpest[i] = learner->values[i] + reach * learner->gradient[i];
    bf_clear_gradient(runtime);
    add_confident_entropy(runtime, self->sharpest, weight);
}

/* PALM's cross-entropy between frame `n`, whose prediction is in `logs`, and a view of it. */
static void add_consistency(bf_runtime *runtime, int n, const uint8_t *image, float weight) {
    const bf_lora_data *self = bf_lora_of(runtime);
    int classes = runtime->geometry.classes;
    float *view_logs = self->logs + classes;
    weight *= CONSISTENCY_WEIGHT * (float)classes;
    bf_forward(runtime, bf_next_view(runtime, &self->augmenter, image), 0, NULL, view_logs);
    bf_log_softmax(view_logs, classes, view_logs);
    bf_add_target_gradient(self->logs, view_logs, classes, weight, self->logit_gradient);
    pass_back(runtime, self->learner.values, stored_features(runtime, n));
    bf_add_prediction_gradient(self->logs, view_logs, classes, weight, self->logit_gradient);
    pass_back(runtime, self->learner.values, runtime->features);
}

/* Orders the grid's cells by the strength of the last norm's output at their centres; 0 is the strongest. */
static void rank_cells(bf_runtime *runtime, uint8_t ranks[CELLS]) {
    bf_map map = runtime->geometry.blocks[runtime->geometry.block_count - 1].out;
    bf_affine norm = bf_folded(runtime, runtime->geometry.norm_count - 1);
    float strengths[CELLS] = {0};
    for (int cell = 0; cell < CELLS; cell++) {
        int row = (cell / BF_MASK_GRID * 2 + 1) * map.height / (2 * BF_MASK_GRID);
        int column = (cell % BF_MASK_GRID * 2 + 1) * map.width / (2 * BF_MASK_GRID);
        const float *values = bf_lora_of(runtime)->last_map + (row * map.width + column) * map.channels;
        for (int c = 0; c < map.channels; c++)
            strengths[cell] += fabsf(values[c] * norm.scale[c] + norm.shift[c]);
    }
    memset(ranks, 0, CELLS);
    for (int cell = 0; cell < CELLS; cell++)
        for (int later = cell + 1; later < CELLS; later++)
            ranks[strengths[later] > strengths[cell] ? cell : later]++;
}

/* Paints the strongest `cells` cells in the image's mean colour. */
static void mask(bf_map map, const uint8_t *image, const uint8_t ranks[CELLS], int cells, uint8_t *masked) {
    size_t pixels = (size_t)map.height * (size_t)map.width, channels = (size_t)map.channels;
    for (size_t c = 0; c < channels; c++) {
        uint64_t total = 0;
        for (size_t pixel = 0; pixel < pixels; pixel++) total += image[pixel * channels + c];
        uint8_t fill = (uint8_t)(total / pixels);
        for (int row = 0; row < map.height; row++) {
            const uint8_t *row_ranks = ranks + row * BF_MASK_GRID / map.height * BF_MASK_GRID;
            for (int column = 0; column < map.width; column++) {
                size_t at = (size_t)(row * map.width + column) * channels + c;
                masked[at] = row_ranks[column * BF_MASK_GRID / map.width] < cells ? fill : image[at];
            }
        }
    }
}

/* REM on one image. */
static void add_ranked_entropy(bf_runtime *runtime, const uint8_t *image, float weight) {
    static const int MASKED_CELLS[BF_REM_VIEWS] = {0, 6, 13};
    const bf_lora_data *self = bf_lora_of(runtime);
    int classes = runtime->geometry.classes, width = runtime->geometry.features;
    bf_trace trace = {0};
    trace.inputs[runtime->geometry.block_count] = self->last_map;
    uint8_t ranks[CELLS] = {0};
    float entropies[BF_REM_VIEWS];
    for (int view = 0; view < BF_REM_VIEWS; view++) {
        float *logs = self->logs + view * classes;
        mask(runtime->geometry.stem.in, image, ranks, MASKED_CELLS[view], self->augmenter.view);
        bf_forward(runtime, self->augmenter.view, 0, view == 0 ? &trace : NULL, logs);
        if (view == 0) rank_cells(runtime, ranks);
        bf_log_softmax(logs, classes, logs);
        entropies[view] = bf_cross_entropy(logs, logs, classes);
        memcpy(self->view_features + view * width, runtime->features, (size_t)width * sizeof(float));
    }
    for (int view = 0; view < BF_REM_VIEWS; view++) {
        const float *logs = self->logs + view * classes;
        for (int less = 0; less < view; less++)
            bf_add_prediction_gradient(self->logs + less * classes, logs, classes, weight,
                                       self->logit_gradient);
        for (int more = view + 1; more < BF_REM_VIEWS; more++)
            if (entropies[view] > entropies[more])
                bf_add_target_gradient(logs, logs, classes, weight, self->logit_gradient);
        pass_back(runtime, self->learner.values, self->view_features + view * width);
    }
}

void bf_find_lora_gradient(bf_runtime *runtime) {
    const bf_lora_data *self = bf_lora_of(runtime);
    const bf_settings *settings = &runtime->config.settings;
    int classes = runtime->geometry.classes;
    size_t image_bytes = bf_map_size(runtime->geometry.stem.in);
    float share = 1.0f / (float)settings->batch;
    bf_clear_gradient(runtime);
    if (settings->sar > 0) set_sharpness_aware_entropy(runtime, settings->sar);
    if (settings->palm > 0) add_confident_entropy(runtime, self->learner.values, settings->palm);
    for (int n = 0; n < settings->batch; n++) {
        predict(runtime, self->learner.values, stored_features(runtime, n), self->logs);
        for (int index = 0; index < classes; index++)
            self->logit_gradient[index] = share * bf_exp(self->logs[index]);
        self->logit_gradient[bf_top_class(self->logs, (uint32_t)classes)] -= share; /* the pseudo-label */
        bf_add_target_gradient(self->logs, self->logs, classes, share * settings->entropy,
                               self->logit_gradient);
        pass_back(runtime, self->learner.values, stored_features(runtime, n));
        if (settings->palm > 0)
            add_consistency(runtime, n, self->images + n * image_bytes, share * settings->palm);
        if (settings->rem > 0)
            add_ranked_entropy(runtime, self->images + n * image_bytes, share * settings->rem);
    }
}
