/* lora: Elastic Edge's low-rank adapter on the head (Eq. 5-12). No gradient enters the binary layers. */
#include "methods/lora_losses.h"

#include "model/files.h"

#include <string.h>

static int down_size(const bf_runtime *runtime) {
    return (int)runtime->shape->adapter_rank * runtime->geometry.features;
}
static int up_size(const bf_runtime *runtime) {
    return (int)runtime->shape->adapter_rank * runtime->geometry.classes;
}
static int keeps_images(const bf_settings *settings) { return settings->rem > 0 || settings->palm > 0; }

static bf_status plan(bf_runtime *runtime) {
    const bf_settings *settings = &runtime->config.settings;
    const bf_geometry *geometry = &runtime->geometry;
    bf_lora_data *self = bf_lora_of(runtime);
    int count = down_size(runtime) + up_size(runtime);
    bf_status status = bf_plan_learner(runtime, count, 0);
    runtime->overrides.adapter_down = self->learner.values;
    runtime->overrides.adapter_up = self->learner.values ? self->learner.values + down_size(runtime) : NULL;

    uint64_t batch = (uint64_t)settings->batch, classes = runtime->shape->classes;
    self->count = bf_reserve_state_integers(runtime, "lora.count", 1, BF_BUFFERS, 1, (uint32_t)batch - 1);
    self->features = bf_reserve_state(runtime, "lora.features", 1, BF_BUFFERS,
                                      batch * (uint64_t)geometry->features, BF_FINITE);
    self->logs = bf_reserve_floats(runtime, BF_GRADIENTS, BF_REM_VIEWS * classes);
    self->logit_gradient = bf_reserve_floats(runtime, BF_GRADIENTS, classes);
    if (settings->sar > 0) self->sharpest = bf_reserve_floats(runtime, BF_GRADIENTS, (uint64_t)count);
    if (settings->rem > 0) {
        bf_map last = bf_block_at(runtime->shape, geometry, geometry->block_count - 1).out;
        self->last_map = bf_reserve_floats(runtime, BF_SAVED_ACTIVATIONS, bf_map_size(last));
        self->view_features =
            bf_reserve_floats(runtime, BF_SAVED_ACTIVATIONS, BF_REM_VIEWS * (uint64_t)last.channels);
    }
    uint64_t stored = keeps_images(settings) ? batch * bf_map_size(geometry->stem.in) : 0;
    self->images = bf_reserve_state_bytes(runtime, "lora.images", 1, BF_BUFFERS, stored);
    if (stored) bf_plan_augmenter(runtime, &self->augmenter);
    return status;
}

static void reset(bf_runtime *runtime) {
    memcpy(runtime->overrides.adapter_down, runtime->model.adapter_down,
           (size_t)down_size(runtime) * sizeof(float));
    memcpy(runtime->overrides.adapter_up, runtime->model.adapter_up,
           (size_t)up_size(runtime) * sizeof(float));
    bf_reset_statistics(runtime);
}

static void step(bf_runtime *runtime, const uint8_t *image, float *logits) {
    const bf_lora_data *self = bf_lora_of(runtime);
    const bf_settings *settings = &runtime->config.settings;
    size_t width = (size_t)runtime->geometry.features, image_bytes = bf_map_size(runtime->geometry.stem.in);
    bf_forward(runtime, image, runtime->observed_norms, NULL, logits);
    int teaches = bf_frame_teaches(runtime, logits);
    bf_update_statistics(runtime, logits);
    if (!teaches || !bf_all_finite(runtime->features, width)) return;
    memcpy(self->features + *self->count * width, runtime->features, width * sizeof(float));
    if (keeps_images(settings)) memcpy(self->images + *self->count * image_bytes, image, image_bytes);
    if (++*self->count < (uint32_t)settings->batch) return;

    *self->count = 0;
    bf_find_lora_gradient(runtime);
    if (!bf_gradient_is_finite(runtime)) return;
    bf_begin_step(runtime);
    bf_step_tensor(runtime, (bf_trained){0, down_size(runtime), runtime->model.adapter_down},
                   settings->smoothing);
    bf_step_tensor(runtime, (bf_trained){down_size(runtime), up_size(runtime), runtime->model.adapter_up},
                   settings->smoothing);
}

const bf_method bf_lora = {.name = "lora",
                           .plan = plan,
                           .reset = reset,
                           .migrate = bf_migrate_statistics,
                           .restore = bf_restore_statistics,
                           .step = step};
