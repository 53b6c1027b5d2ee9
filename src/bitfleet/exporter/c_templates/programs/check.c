/* Prints the bits of every logit, in hexadecimal. Every machine should print the same,
 * but for the first line, which names the kernels and the size of their arena. */
#include "bitfleet_model.h"
#include "boards/board.h"

#include <string.h>

static uint8_t image[BF_MODEL_IMAGE_BYTES];
static float logits[BF_MODEL_CLASSES];

static void print_logits(void) {
    board_print("logits");
    for (int index = 0; index < BF_MODEL_CLASSES; index++) {
        uint32_t bits;
        memcpy(&bits, &logits[index], sizeof bits);
        board_print(" ");
        board_print_number(bits, 16);
    }
    board_print("\n");
}

int main(void) {
    bf_runtime *runtime;
    bf_status status = bf_model_open(&runtime);
    if (status != BF_OK) return board_fail(bf_status_text(status));
    board_print("arena ");
    board_print(bf_kernels_name(bf_model_config().kernels));
    board_print(" ");
    board_print_number((uint32_t)bf_get_memory(runtime)->arena_bytes, 10);
    board_print("\n");

    size_t bytes;
    while ((bytes = board_read_frame(image, sizeof image)) == sizeof image) {
        bf_step(runtime, image, logits);
        print_logits();
    }
    return bytes == 0 ? 0 : board_fail("the last frame is cut short; are the frames of the model's size?");
}
