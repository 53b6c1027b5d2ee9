/* The constants of the adapter that lessons train. Python reads them from here. */
#ifndef BITFLEET_LESSON_CONSTANTS_H
#define BITFLEET_LESSON_CONSTANTS_H

/* The ridge, as a share of a lesson's similarity to itself. Less would let one wrong lesson do more harm. */
#define BF_LESSON_NOISE 0.9f
/* At a foreign site, most of that similarity is the site's, and a ridge to match would drown the classes. So it
 * counts up to this many times the feature space's least similarity. */
#define BF_LESSON_MOST_SIMILARITY 6.0f
/* The odds of the right class that training aims at. They give the least lead, as of a head never trained. */
#define BF_LESSON_USUAL_ODDS 9.0f
/* The logit that a lesson asks for a known class, in units of the source images' lead. */
#define BF_LESSON_KNOWN_LEAD 1.5f
/* The logit that further frames of a new class should get. They get only a share of what is asked, which is
 * estimated by leaving each lesson out in turn, and held within these bounds. */
#define BF_LESSON_NEW_LEAD 1.05f
#define BF_LESSON_LEAST_SHARE 0.3f
#define BF_LESSON_MOST_SHARE 0.6f
/* What all lessons have in common is more likely the site than a class, so this share of it is not learned. */
#define BF_LESSON_KNOWN_COMMON 0.72f
#define BF_LESSON_NEW_COMMON 0.55f
/* A site also moves every frame's logits alike. This much similarity between any two frames learns that, once
 * the lessons cover the known classes evenly. From a few classes, it cannot be told from their own logits. */
#define BF_LESSON_SITE_SIMILARITY 1.2f /* times the feature space's least similarity */
/* A lesson cancels the head's own logits. One of a new class cancels only this share, because they name the
 * classes that resemble it, which would lose their own frames. */
#define BF_LESSON_NEW_CANCELS 0.5f

/* Cosines to the nearest lesson. From the first, a frame may be as faint as that lesson, and this much fainter
 * in log odds. From the second, it is recognised if that lesson shows something, whatever the logits. */
#define BF_LESSON_SIMILAR 0.3f
#define BF_LESSON_FAINTER 3.0f
#define BF_LESSON_ALIKE 0.7f

#endif
