/* Names each thing that passes a camera. The first frames must show the empty scene.
 *
 * Build it with the folder that `bitfleet export --format c` wrote. On a board, a driver fills `pixels`.
 * Usage: count < frames.rgb */
#include <stdio.h>

#include "bitfleet_model.h"

enum { WIDTH = 96, HEIGHT = 96, EMPTY_FRAMES = 5 };

static uint8_t pixels[HEIGHT * WIDTH * 3], image[BF_MODEL_IMAGE_BYTES];
static float logits[BF_MODEL_MOST_CLASSES];

int main(void) {
    bf_frame frame = {
        .format = BF_RGB888, .pixels = pixels, .bytes = sizeof pixels, .width = WIDTH, .height = HEIGHT};
    bf_runtime *runtime;
    bf_visit visit;
    bf_status status = bf_model_open(&runtime);
    for (int number = 0; status == BF_OK && fread(pixels, sizeof pixels, 1, stdin); number++) {
        status = bf_convert_frame(&frame, bf_get_shape(runtime), image);
        /* A label such as "mug", in place of NULL, would teach a class. */
        if (status == BF_OK && number < EMPTY_FRAMES) status = bf_teach(runtime, image, NULL);
        if (status == BF_OK) status = bf_step(runtime, image, logits); /* predicts, then adapts */
        if (status == BF_OK && bf_finished_visit(runtime, &visit))
            printf("frames %u to %u: %s\n", (unsigned)visit.first, (unsigned)visit.last,
                   bf_label(runtime, visit.label));
    }
    if (status != BF_OK) fprintf(stderr, "%s\n", bf_status_text(status));
    return status != BF_OK;
}
