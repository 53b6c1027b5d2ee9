/* source: the model as it was trained. */
#include "methods/methods.h"

const bf_method bf_source = {.name = "source", .suits_any_body = 1, .step = bf_observe_and_update};
