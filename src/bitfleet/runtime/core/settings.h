/* The adaptation methods and what can be set on them. */
#ifndef BITFLEET_SETTINGS_H
#define BITFLEET_SETTINGS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum bf_method_id { BF_SOURCE, BF_EMA_NORM, BF_PRIOR_NORM, BF_METHOD_COUNT } bf_method_id;

/* State files hold this struct as it stands, so every field is four bytes wide. */
typedef struct bf_settings {
    float rate;             /* one frame's weight in the running statistics */
    int32_t trained_blocks; /* for gradient methods; -1: as many as fit the budget */
} bf_settings;

bf_settings bf_default_settings(bf_method_id method);
/* NULL, or a sentence that says which setting is wrong. */
const char *bf_check_settings(bf_method_id method, const bf_settings *settings);

#ifdef __cplusplus
}
#endif

#endif
