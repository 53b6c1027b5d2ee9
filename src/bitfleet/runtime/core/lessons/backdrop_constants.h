/* The constants with which a fixed camera tells its backdrop. Python reads them from here.
 * A level is 80 ln(1 + pixel / 16), so a difference of levels is a ratio of light, whatever the exposure. */
#ifndef BITFLEET_BACKDROP_CONSTANTS_H
#define BITFLEET_BACKDROP_CONSTANTS_H

#define BF_BACKDROP_PICTURES 4
#define BF_BACKDROP_SIDE 16 /* cells */
#define BF_BACKDROP_LEVELS 80.0f
#define BF_BACKDROP_DARK 16.0f /* below this, a pixel is mostly noise */

/* An edge has changed if it is off by these levels, or by up to twice as many in a noisy frame, */
#define BF_BACKDROP_TOLERANCE 6.0f
#define BF_BACKDROP_NOISE_GAIN 2.5f
/* and by these shares of its own strength, for contrast, and of its neighbours', for a camera that shakes. */
#define BF_BACKDROP_OWN_SHARE 0.35f
#define BF_BACKDROP_NEIGHBOUR_SHARE 0.2f
#define BF_BACKDROP_LEAST_EDGES 6 /* that an object adds */
#define BF_BACKDROP_RATE 0.03125f /* at which slow changes are followed */

/* A picture is in view if this share of its edges remains. Stronger edges count as the strongest here, and
 * fainter ones than the faintest are taken to remain, so that a plain backdrop is in view too. */
#define BF_BACKDROP_REMAINING 0.45f
#define BF_BACKDROP_STRONGEST 24.0f
#define BF_BACKDROP_FAINTEST 2.0f

#endif
