/* The passes, written once for any vector width. The including file defines TARGET, VECTOR_LANES,
 * SATURATING_ADD, IS_SUPPORTED and the name FIND_PASSES. */

#include <stddef.h>
#include <stdint.h>

#include "training_block.h"

#if defined(__GNUC__) && defined(__x86_64__) && !defined(_WIN32)

#include "lookup.h"

#include "forward.h"

#include "backward.h"

const training_passes *FIND_PASSES(void) {
    static const training_passes passes = {
        pack_weights, sum_input, convolve, activate, activate_backward, convolve_backward, input_backward,
    };
    return IS_SUPPORTED ? &passes : NULL;
}

#else

const training_passes *FIND_PASSES(void) { return NULL; }

#endif
