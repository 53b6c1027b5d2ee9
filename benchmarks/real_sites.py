"""What do adapting and lessons bring at real sites, and what do poor lessons cost?

Usage: python benchmarks/real_sites.py MODEL SITE... [--source DATA] [--draws 10]

A site is a folder of labelled photos. Lessons come from the first half of each class's files, and are taught
before the device has seen any frame. The second half is played in a shuffled order and scored. Where the site
has classes that the model lacks, it also reports how well those are told from known ones, and then learned.
`--source` is the training data, whose test images count as one more site that lessons must not harm.

No method sees the lessons, so each stream is played once, and every draw of lessons is applied to the
features that it gave. `bitfleet evaluate --teach` teaches the runtime itself, with one draw.
"""

import argparse
from collections import defaultdict
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
from scipy.special import softmax

from bitfleet import Runtime
from bitfleet.data import Split, align_labels, corrupt, load_dataset
from bitfleet.data.sites import lessons_and_rest, load_site
from bitfleet.method_reference.lessons import Lesson, taught_head
from bitfleet.model_files import load_model
from bitfleet.runtime.heads import feature_space_of, head_of, with_lessons
from bitfleet.teaching.devices import believed, pooled

LESSONS, ALL = 5, 10**9
CONFIDENCE_BINS = 5


def dark(images):
    noise = np.random.default_rng(0).normal(0, 2, images.shape)
    return (images * 0.15 + noise).clip(0, 255).astype(np.uint8)


NIGHTS = {"noise": lambda images: corrupt(images, "gaussian_noise", 3), "darkness": dark}


def played(runtime, images):
    """The features from which each frame is answered as the runtime adapts, and whether it is recognised."""
    features, recognised = [], []
    for image in images:
        features.append(runtime.features(image[None])[0])
        runtime.step(image)
        recognised.append(runtime.recognised)
    return np.array(features), np.array(recognised)


class Site:
    def __init__(self, model, path):
        self.name, self.model = Path(path).name, model
        self.head, self.space = head_of(model), feature_space_of(model)
        photos = load_site(path, model.architecture.input_shape, model.fit)
        self.names = np.array(photos.names)[photos.labels]
        self.photos, self.is_known = photos, np.isin(self.names, model.labels)
        self.first, rest = lessons_and_rest(photos.labels, ALL)
        self.rest = np.random.default_rng(0).permutation(rest)
        self.unadapted = Runtime(model, "source").features(photos.images)
        self.stream, self.recognised = played(Runtime(model), photos.images[self.rest])

    def draw(self, count, seed, among=None):
        """The rows of `count` lessons of each class, by default of each known one."""
        rows = np.random.default_rng(seed).permutation(self.first)
        rows = rows[(self.is_known if among is None else among)[rows]]
        return np.concatenate([rows[self.names[rows] == name][:count] for name in np.unique(self.names)])

    def lessons(self, rows, names=None, features=None):
        names = self.names[rows] if names is None else names
        return list(map(Lesson, names.tolist(), (self.unadapted if features is None else features)[rows]))

    def right(self, lessons=(), stream=None):
        head = taught_head(self.head, self.space, lessons)
        answers = head.logits(self.stream if stream is None else stream).argmax(1)
        return np.array(head.labels)[answers] == self.names[self.rest]

    def accuracy(self, lessons=(), stream=None, among=None):
        return self.right(lessons, stream)[(self.is_known if among is None else among)[self.rest]].mean()

    def calibration_error(self, lessons):
        known = self.is_known[self.rest]
        confidence = softmax(taught_head(self.head, self.space, lessons).logits(self.stream), 1).max(1)[known]
        excess = (confidence - self.right(lessons)[known])[confidence.argsort()]
        return np.mean([abs(part.mean()) for part in np.array_split(excess, CONFIDENCE_BINS)])


def gains(site, seed):
    adapting, one, five = (site.accuracy(site.lessons(site.draw(k, seed))) for k in (0, 1, LESSONS))
    return {
        "Not adapting": site.accuracy(stream=site.unadapted[site.rest]),
        "Adapting": adapting,
        "1 lesson a class": one,
        "5 lessons a class": five,
        "5 a class, not adapting": site.accuracy(
            site.lessons(site.draw(LESSONS, seed)), site.unadapted[site.rest]
        ),
        "The whole first half": site.accuracy(site.lessons(site.draw(ALL, seed))),
        "Errors removed by 1": (one - adapting) / max(1 - adapting, 1e-9),
        "Errors removed by 5": (five - adapting) / max(1 - adapting, 1e-9),
        "Calibration error, untaught": site.calibration_error([]),
        "Calibration error, 5 lessons": site.calibration_error(site.lessons(site.draw(LESSONS, seed))),
    }


def poor_lessons(site, seed):
    """Each as a change in accuracy."""
    rng, rows, classes = np.random.default_rng(seed), site.draw(LESSONS, seed), site.model.labels

    def on_other_classes(taught):
        others = site.is_known & ~np.isin(site.names, site.names[taught])
        return site.accuracy(site.lessons(taught), among=others) - site.accuracy(among=others)

    names = site.names[rows].astype(object)
    for at in rng.permutation(len(rows))[: round(len(rows) / 10)]:
        names[at] = rng.choice([name for name in classes if name != names[at]]).item()
    is_wrong = site.is_known & (np.array(classes)[site.head.logits(site.unadapted).argmax(1)] != site.names)
    mistakes = site.draw(LESSONS, seed, is_wrong)
    alone = {name: on_other_classes(rows[site.names[rows] == name]) for name in np.unique(site.names[rows])}
    return {
        "One class alone, on the others": np.mean(list(alone.values())),
        "The same for the worst class": min(alone.values()),
        "Three mistakes, on the other classes": on_other_classes(rng.permutation(mistakes)[:3]),
        "Only mistakes, up to 5 a class": site.accuracy(site.lessons(mistakes)) - site.accuracy(),
        "One wrong lesson in ten": site.accuracy(site.lessons(rows, names))
        - site.accuracy(site.lessons(rows)),
    }


def after_watching(site, seeds):
    """For a device that has adapted to the first half, without its labels, before it is taught."""
    runtime, features = Runtime(site.model), np.zeros_like(site.unadapted)
    runtime.run(site.photos.images[np.random.default_rng(0).permutation(site.first)])
    features[site.first] = runtime.features(site.photos.images[site.first])
    stream = played(runtime, site.photos.images[site.rest])[0]
    rows = {"After watching: adapting": (adapting := site.accuracy((), stream))}
    for count in 1, LESSONS:
        draws = [site.lessons(site.draw(count, seed), features=features) for seed in seeds]
        rows[f"After watching: {count} a class"] = taught = np.mean(
            [site.accuracy(own, stream) for own in draws]
        )
        rows[f"After watching: errors removed by {count}"] = (taught - adapting) / max(1 - adapting, 1e-9)
    return rows


def day_and_night(site, seeds):
    """The gain of five lessons a class. At night, the device has adapted before it is taught."""
    rows = {}
    for night, change in NIGHTS.items():
        runtime, images = Runtime(site.model), change(np.array(site.photos.images))
        runtime.run(images[np.random.default_rng(0).permutation(site.first)])
        at_night = np.zeros_like(site.unadapted)
        at_night[site.first] = runtime.features(images[site.first])
        streams = [played(runtime, frames[site.rest])[0] for frames in (images, site.photos.images)]
        for name, features, stream in [
            (f"Taught by day, in {night}", site.unadapted, streams[0]),
            (f"Taught in {night}, in {night}", at_night, streams[0]),
            (f"Taught in {night}, by day", at_night, streams[1]),
        ]:
            draws = [site.lessons(site.draw(LESSONS, seed), features=features) for seed in seeds]
            rows[name] = np.mean([site.accuracy(each, stream) for each in draws]) - site.accuracy((), stream)
    return rows


def shared_gain(site, seeds):
    """What an untaught device gains from a model with one device's lessons. It adapts by its new answers."""
    images, known = site.photos.images[site.rest], site.is_known[site.rest]
    runtimes = (Runtime(with_lessons(site.model, site.lessons(site.draw(LESSONS, seed)))) for seed in seeds)
    right = [np.array(each.labels)[each.run(images).argmax(1)] == site.names[site.rest] for each in runtimes]
    taught = np.mean([site.accuracy(site.lessons(site.draw(LESSONS, seed))) for seed in seeds])
    return {
        "Gain of the taught device": taught - site.accuracy(),
        "Gain of an untaught one, after teach --states": np.mean(right, 0)[known].mean() - site.accuracy(),
    }


def new_classes(site, seed):
    known, lessons = site.is_known[site.rest], site.lessons(site.draw(LESSONS, seed, ~site.is_known))
    logits = site.head.logits(site.stream)
    leads = logits.max(1) - logits.mean(1)
    recalls = [
        site.accuracy(lessons, among=site.names == name) for name in np.unique(site.names[~site.is_known])
    ]
    return {
        "Known objects recognised": site.recognised[known].mean(),
        "Unknown objects not recognised": 1 - site.recognised[~known].mean(),
        "AUROC of the top logit's lead": np.mean(leads[known, None] > leads[~known]),
        "Recall of the new classes": np.mean(recalls),
        "Their cost to the known ones": site.accuracy(lessons) - site.accuracy(),
    }


def fleet(site, sites, source, seed):
    """What one device's lessons do elsewhere; and two right devices at this site beside a wrong one."""
    lessons, rows = site.lessons(site.draw(LESSONS, seed)), {}
    changes = [other.accuracy(lessons) - other.accuracy() for other in sites if other is not site]
    if changes:
        rows["Its lessons at the worst other site"] = min(changes)
    if source:
        before, after = (
            taught_head(site.head, site.space, each).logits(source.images) for each in ([], lessons)
        )
        rows["Its lessons on the source's test images"] = np.mean(after.argmax(1) == source.labels) - np.mean(
            before.argmax(1) == source.labels
        )
    parts = np.array_split(np.random.default_rng(seed).permutation(site.draw(3 * LESSONS, seed)), 3)
    following = dict(zip(site.model.labels, np.roll(site.model.labels, 1 + seed % 3).tolist(), strict=True))
    right = {"first": site.lessons(parts[0]), "second": site.lessons(parts[1])}
    wrong = [Lesson(following[each.label], each.features) for each in site.lessons(parts[2])]
    merged = pooled(believed(right | {"wrong": wrong}, site.head, site.space, []), ALL)
    rows["A third device with wrong labels"] = site.accuracy(merged) - site.accuracy(pooled(right, ALL))
    return rows


def lesson_times(site):
    """The time of a lesson, and of a frame once there are that many, in frames of an untaught runtime."""
    plain, runtime, times = Runtime(site.model), Runtime(site.model), []
    for row in np.resize(np.random.default_rng(0).permutation(site.first), runtime.memory.lesson_capacity):
        image = np.array(site.photos.images[row])
        calls = (
            partial(plain.step, image),
            partial(runtime.teach, image, str(site.names[row])),
            partial(runtime.step, image),
        )
        times.append([timeit(call, number=1) for call in calls])
    for count in 64, len(times):
        frame, lesson, later = np.median(times[count - 30 : count], 0)
        print(
            f"With {count} lessons, one takes {lesson / frame:.2f} frames, and a frame {later / frame:.2f}."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("sites", nargs="+")
    parser.add_argument("--source")
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    model, seeds, source = load_model(options.model), range(options.draws), None
    sites = [Site(model, path) for path in options.sites]
    if options.source:
        dataset = load_dataset(options.source, model.architecture.input_shape, fit=model.fit)
        test = align_labels(dataset, model.labels).test
        source = Split(Runtime(model, "source").features(test.images), test.labels)

    table = defaultdict(dict)
    for site in sites:
        draws = [
            gains(site, seed) | poor_lessons(site, seed) | fleet(site, sites, source, seed) for seed in seeds
        ]
        if not site.is_known.all():
            draws = [draw | new_classes(site, seed) for seed, draw in zip(seeds, draws, strict=True)]
        means = {name: np.mean([draw[name] for draw in draws]) for name in draws[0]}
        means |= after_watching(site, seeds) | shared_gain(site, seeds[:3]) | day_and_night(site, seeds)
        for name, value in means.items():
            table[name][site.name] = f"{100 * value:.1f}"
    print(f"{model.architecture}, in % or points, as means of {options.draws} draws\n")
    print(f"| | {' | '.join(site.name for site in sites)} |\n|---|{'--:|' * len(sites)}")
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(cells.get(site.name, '') for site in sites)} |")
    print()
    lesson_times(sites[0])


if __name__ == "__main__":
    main()
