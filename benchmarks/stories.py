"""Step accuracy with and without story context, on the split of your choice.

    uv run python -m benchmarks.stories stories.jsonl [--split val|test] [--no-embeddings]

`darwin learning replay` gives the test figures and the phases. This is quicker, adds an interval
for the gain, and defaults to the val split, which is the one to tune on.
"""

import argparse
import os
import random
import tempfile
from pathlib import Path
from statistics import fmean, quantiles

import django


def gain_interval(by_story: list[list[int]]) -> tuple[float, float]:
    """95%, by resampling whole stories, whose steps are not independent."""
    chance = random.Random(0)
    samples = (chance.choices(by_story, k=len(by_story)) for _ in range(2_000))
    cuts = quantiles((sum(map(sum, one)) / sum(map(len, one)) for one in samples), n=40)
    return cuts[0], cuts[-1]


def main(file: Path, split: str, has_embeddings: bool) -> None:
    from learning.replay import embedded_ahead
    from learning.stories import replay
    from learning.stories.reading import read_stories
    from learning.stories.store import masked
    from learning.stories.story import Split

    stories = [masked(story) for story in read_stories(file)]
    train, held = (replay.examples_in(stories, one) for one in (Split.TRAIN, Split(split)))
    texts = replay.texts_of([*train.values(), *held.values()])
    embed = embedded_ahead(texts, print) if has_embeddings else lambda text: None
    atomic: list[bool] = []
    in_story: list[bool] = []
    gains: dict[str, list[int]] = {}
    for name, steps in sorted(held.items()):
        alone, told = (
            replay.trial(train.get(name, []), steps, embed, has_context=has_context)
            for has_context in (False, True)
        )
        print(
            f"{name:24} {len(steps):4} steps  {fmean(alone):.1%} alone  {fmean(told):.1%} in story"
        )
        atomic, in_story = atomic + alone, in_story + told
        for step, before, after in zip(steps, alone, told, strict=True):
            gains.setdefault(step.story_id, []).append(after - before)
    low, high = gain_interval(list(gains.values()))
    print(
        f"{split}: {len(atomic):,} steps, {fmean(atomic):.2%} alone, {fmean(in_story):.2%} in story"
    )
    print(f"The gain is {low:.1%} to {high:.1%}, with 95% confidence.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--split", choices=["val", "test"], default="val")
    parser.add_argument("--no-embeddings", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(DARWIN_HOME=home, DJANGO_SETTINGS_MODULE="darwin_site.settings")
        django.setup()
        main(options.file, options.split, not options.no_embeddings)
