/* The table of methods, and their settings. */
#include "method.h"

const bf_method bf_source = {.name = "source", .step = bf_observe_and_update};

static const bf_method *const METHODS[BF_METHOD_COUNT] = {
    [BF_SOURCE] = &bf_source,
    [BF_EMA_NORM] = &bf_ema_norm,
    [BF_PRIOR_NORM] = &bf_prior_norm,
};

const bf_method *bf_find_method(bf_method_id id) {
    return (unsigned)id < BF_METHOD_COUNT ? METHODS[id] : NULL;
}

const char *bf_method_name(bf_method_id method) {
    return bf_find_method(method) ? METHODS[method]->name : NULL;
}

void bf_observe_and_update(bf_runtime *runtime, const uint8_t *image, float *logits) {
    bf_forward(runtime, image, runtime->observed_norms, NULL, logits);
    if (runtime->method->update) runtime->method->update(runtime, logits);
}

bf_settings bf_default_settings(bf_method_id method) {
    return (bf_settings){.rate = method == BF_EMA_NORM ? 1.0f / 32 : 1.0f / 128, .trained_blocks = -1};
}

const char *bf_check_settings(bf_method_id method, const bf_settings *settings) {
    (void)method;
    if (!(settings->rate >= 0 && settings->rate <= 1)) return "rate must be from 0 to 1";
    if (settings->trained_blocks < -1) return "trained_blocks must be a count, or -1 for as many as fit";
    return NULL;
}
