/* Runs model.bfm on frames.bin under QEMU, and prints the time of each stage of each step.
 *
 * With -icount, the emulator's clock advances by a fixed time for each instruction. */
#include <stdio.h>
#include <stdlib.h>

#include "bitfleet_tools.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define BOARD_COUNTER REGISTER(0x40028018)

static _Alignas(BF_ARENA_ALIGNMENT) uint8_t model[2 << 20], arena[1 << 20], image[1 << 18];
static float logits[1024];

static uint64_t read_counter(void *unused) {
    (void)unused;
    return BOARD_COUNTER;
}

/* Arguments: the method's number and the RAM budget. */
int main(int count, char **arguments) {
    FILE *model_file = fopen("model.bfm", "rb"), *frames = fopen("frames.bin", "rb");
    if (count != 3 || !model_file || !frames) return 2;
    bf_config config = bf_default_config((bf_method_id)atoi(arguments[1]));
    config.ram_budget = strtoul(arguments[2], NULL, 10);
    bf_runtime *runtime;
    bf_status status =
        bf_open(model, fread(model, 1, sizeof model, model_file), &config, arena, sizeof arena, &runtime);
    if (status != BF_OK) return puts(bf_status_text(status)), 1;

    const bf_shape *shape = bf_get_shape(runtime);
    while (fread(image, shape->height * shape->width * shape->channels, 1, frames)) {
        uint64_t ticks[BF_MAX_BLOCKS + 3] = {0};
        bf_timed_step(runtime, image, logits, read_counter, NULL, ticks);
        printf("%lx", (unsigned long)bf_checksum(0, logits, shape->classes * sizeof *logits));
        for (uint32_t stage = 0; stage < shape->block_count + 3; stage++)
            printf(" %lu", (unsigned long)ticks[stage]);
        puts("");
    }
    return 0;
}

void _start(void); /* the C library's, which asks the emulator for a stack and the arguments */

static void reset(void) {
    COPROCESSOR_ACCESS |= 15u << 20;
    __asm__ volatile("dsb\n isb" ::: "memory");
    _start();
}

static void fault(void) { _Exit(3); }

__attribute__((section(".vectors"), used)) const struct {
    void *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {(void *)0x20010000, reset, fault, fault};
