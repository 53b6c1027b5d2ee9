/* Each method's default settings, and the range of every setting. The torch methods have the same. */
#include "model/portable.h"
#include "model/prior_rule.h"

#include "bitfleet.h"

bf_settings bf_default_settings(bf_method_id method) {
    return (bf_settings){
        .rate = method == BF_EMA_NORM ? 1.0f / 32 : BF_RULE_RATE,
        .trained_blocks = -1,
        .statistics = BF_PRIOR_NORM,
        .optimiser = BF_ADAM,
        .learning_rate = method == BF_EBAR ? 1e-5f : method == BF_TENT ? 1e-4f : 1e-3f,
        .anchor = method == BF_EBAR ? 0 : 0.02f,
        .augmentation = 1,
        .window = 32,
        .batch = 16,
        .smoothing = 0.9f,
        .low_capacity = 2,
        .high_capacity = 8,
        .threshold = 0.8975419f, /* 6.2 / ln 1000 */
        .temperature = 0.05f,
        .likelihood_ratio = 1,
        .symmetric_entropy = 1,
        .contrastive = 1,
        .clock = 1,
        .dynamic_reset = 1,
        .reset_period = 8000,
        .clock_gain = 100,
        .reset_strength = 0.99f,
    };
}

bf_config bf_default_config(bf_method_id method) {
    return (bf_config){.method = method,
                       .kernels = BF_KERNELS_BEST,
                       .weights_in_flash = 1,
                       .threads = 1,
                       .lessons = -1,
                       .settings = bf_default_settings(method)};
}

/* Written so that NaN fails. */
#define REQUIRE(field, least, most) \
    if (!(settings->field >= least && settings->field <= most)) return #field " must be from " #least " to " #most

const char *bf_check_settings(bf_method_id method, const bf_settings *settings) {
    (void)method;
    if (settings->trained_blocks < -1) return "trained_blocks must be a count, or -1 for as many as fit";
    if (settings->statistics < BF_SOURCE || settings->statistics > BF_PRIOR_NORM)
        return "statistics must be source, ema-norm or prior-norm";
    if (settings->optimiser != BF_ADAM && settings->optimiser != BF_SGD) return "optimiser must be adam or sgd";
    REQUIRE(rate, 0, 1);
    REQUIRE(learning_rate, 0, 1);
    REQUIRE(anchor, 0, 1);
    REQUIRE(augmentation, 0, 1);
    REQUIRE(seed, 0, 16777215);
    REQUIRE(window, 1, 1024);
    REQUIRE(batch, 1, 1024);
    REQUIRE(smoothing, 0, 1);
    REQUIRE(entropy, 0, 1000000);
    REQUIRE(sar, 0, 1000000);
    REQUIRE(rem, 0, 1000000);
    REQUIRE(palm, 0, 1000000);
    REQUIRE(low_capacity, 1, 1024);
    REQUIRE(high_capacity, 1, 1024);
    REQUIRE(threshold, 0, 1000000);
    REQUIRE(temperature, 1e-6, 1000000);
    REQUIRE(likelihood_ratio, 0, 1000000);
    REQUIRE(symmetric_entropy, 0, 1000000);
    REQUIRE(contrastive, 0, 1000000);
    REQUIRE(clock, 0, 1);
    REQUIRE(dynamic_reset, 0, 1);
    REQUIRE(reset_period, 1, 1000000000);
    REQUIRE(clock_gain, 0, 1000000);
    REQUIRE(reset_strength, 0, 1);
    return NULL;
}
