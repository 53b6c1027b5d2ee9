/* The constants of prior-norm, which docs/methods.md explains. They stand here alone: bitfleet.method_reference reads
 * this file for torch and for graphs, so each is a plain number. */
#ifndef BITFLEET_PRIOR_RULE_H
#define BITFLEET_PRIOR_RULE_H

/* Sizes */
#define BF_RULE_CONDITIONS 5
#define BF_RULE_SIGNATURE 24 /* dimensions */

/* Moments are in source deviations. These floors and limits keep a dead or wild channel from ruling. */
#define BF_RULE_LOG_FLOOR 0.001f
#define BF_RULE_VARIANCE_FLOOR 0.01f
#define BF_RULE_FIXED_ONE 4096.0f /* the C library keeps these in 16 bits */
#define BF_RULE_LIMIT 7.5f /* of a mean, a deviation, a shift and a stretch */

/* Sorting frames into conditions. Distances between signatures are mean squares. */
#define BF_RULE_RECENT_FRAMES 16.0f /* the memory of `recent` and `drift`, and what a new condition inherits */
#define BF_RULE_RECENT_BONUS 0.13f
#define BF_RULE_FAR 1.8f
#define BF_RULE_DRIFT 0.15f

/* Learning */
#define BF_RULE_SAME_SCENE 0.2f
#define BF_RULE_SAME_PICTURE 0.002f /* in the first tap alone */
#define BF_RULE_RATE 0.0078125f /* the default of the setting `rate` */
#define BF_RULE_MOST_FRAMES 1024.0f

/* How much is undone */
#define BF_RULE_STRETCH_WEIGHT 12.0f
#define BF_RULE_TOLERATED_SHIFT 0.01f
#define BF_RULE_VARIETY_MARGIN 0.25f
#define BF_RULE_RUN_FRAMES 16.0f /* frames of one class count as one */
#define BF_RULE_STRONG_CONDITION 0.33f
#define BF_RULE_FIT_SLOPE 16.0f
#define BF_RULE_CAUTION 0.4f
/* Signs of a camera's fault. Each begins here, and counts in full from twice as much. */
#define BF_RULE_CONTRAST_CHANGE 0.125f /* |stretch - 1| / (stretch + 1), of the first tap */
#define BF_RULE_FADING 0.02f /* 1 - stretch, of the last tap */

/* For released models, in place of what their calibration did not measure */
#define BF_RULE_PLAIN_DAMPING 0.25f /* of an ordinary network */
#define BF_RULE_PLAIN_PRESENCE 0.2f /* how far the mean log variance may fall short of the class tables' */
#define BF_RULE_PLAIN_ALL_CLASSES 1.7f /* times the variety of the class tables alone */
#define BF_RULE_PLAIN_VARIETY 10000.0f /* where they give none: more than any stream shows */

#endif
