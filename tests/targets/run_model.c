/* run_model MODEL METHOD KERNELS < frames > each frame's logits, then the saved state */
#include "bitfleet.h"

#include <stdio.h>
#include <stdlib.h>

static _Alignas(BF_ARENA_ALIGNMENT) uint8_t model[8 << 20], arena[32 << 20], buffer[8 << 20];

int main(int count, char **arguments) {
    FILE *file = count == 4 ? fopen(arguments[1], "rb") : NULL;
    if (!file) return 2;
    size_t model_bytes = fread(model, 1, sizeof model, file);
    bf_config config = bf_default_config((bf_method_id)atoi(arguments[2]));
    config.kernels = (bf_kernels_id)atoi(arguments[3]);
    bf_runtime *runtime;
    bf_status status = bf_open(model, model_bytes, &config, arena, sizeof arena, &runtime);
    if (status != BF_OK) return fputs(bf_status_text(status), stderr), 1;

    const bf_shape *shape = bf_get_shape(runtime);
    float logits[100];
    while (fread(buffer, shape->height * shape->width * shape->channels, 1, stdin) == 1) {
        bf_step(runtime, buffer, logits);
        fwrite(logits, sizeof(float), shape->classes, stdout);
    }
    bf_save_state(runtime, buffer, sizeof buffer);
    fwrite(buffer, 1, bf_state_bytes(runtime), stdout);
    return 0;
}
