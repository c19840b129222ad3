"""Seeded interleavings of batch runs, interruptions, edits, deletions and changed sources lose no user's byte."""

import os
import random
import shutil
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

import pytest
from fakes import draw_scene
from media.files import draw_scenes, write_video
from PIL import Image

from figureground.batch.journal import BatchJournal
from figureground.batch.run import run_batch
from figureground.segment.options import Options

pytestmark = pytest.mark.usefixtures("in_process_worker")

CARDS = ("cardA", "cardB")
OUTPUT_NAMES = ("a.png", "notes.txt", "b.gif", *(f"b/{index:05d}.png" for index in range(5)))
OPTION_CHOICES = ({}, {}, {"render": "mask"}, {"start": 0.04}, {"end": 0.08}, {"format": "gif"})


def read_files(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    names = {path.relative_to(directory).as_posix(): path for path in paths}
    return {name: path.read_bytes() for name, path in names.items() if not name.startswith(".") and "/." not in name}


def get_identity(path):
    return path.stat().st_ino, path.stat().st_mtime_ns


class BatchStateMachine:
    """Performs random actions, and tracks who wrote each output: "user", or the card of a batch."""

    def __init__(self, seed, monkeypatch):
        self.rng, self.monkeypatch = random.Random(seed), monkeypatch
        self.authors, self.revisions = {}, count(1)
        self.disowned_names = set()  # The record forgets one card's files when another card overwrites their output.
        Path("out").mkdir()
        for card in CARDS:
            Path(card).mkdir()
            self.write_source(Path(card, "a.png"))
            self.write_source(Path(card, "b.mp4"))

    def write_source(self, path):
        revision = next(self.revisions)
        width = 32 + 2 * revision  # No two sources, and no two outputs of different sources, are equal.
        if path.suffix == ".png":
            Image.fromarray(draw_scene(0, width, 24)).save(path)
        else:
            write_video(path, draw_scenes(self.rng.randint(2, 4), width, 24))
        os.utime(path, (revision, revision))

    def change_source(self):
        self.write_source(Path(self.rng.choice(CARDS), self.rng.choice(["a.png", "b.mp4"])))

    def delete_source(self):
        Path(self.rng.choice(CARDS), "a.png").unlink(missing_ok=True)

    def edit_output(self):
        path = Path("out", name := self.rng.choice(OUTPUT_NAMES))
        path.parent.mkdir(exist_ok=True)
        status = path.stat() if path.exists() else None
        path.write_bytes(self.rng.randbytes(status.st_size if status else 64))
        mtime_ns = self.rng.choice([None, 10**9, status and status.st_mtime_ns])
        if mtime_ns:
            os.utime(path, ns=(mtime_ns, mtime_ns))
        self.authors[name] = "user"

    def delete_output(self):
        Path("out", name := self.rng.choice(OUTPUT_NAMES)).unlink(missing_ok=True)
        self.authors.pop(name, None)

    def run_interrupted_batch(self):
        self.run_batch(self.interrupt_at_random_step)

    @contextmanager
    def interrupt_at_random_step(self):
        """Interrupt a run before or after one of the steps that change the storage."""

        def wrap_step(function):
            def run_step(*arguments, **keywords):
                if next(step_indices) == interruption_index:
                    raise KeyboardInterrupt
                result = function(*arguments, **keywords)
                if next(step_indices) == interruption_index:
                    raise KeyboardInterrupt
                return result

            return run_step

        step_indices, interruption_index = count(), self.rng.randrange(36)
        with self.monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(os, "replace", wrap_step(os.replace))
            patch.setattr(BatchJournal, "append_entry", wrap_step(BatchJournal.append_entry))
            yield

    def run_batch(self, open_context=nullcontext):
        card = self.rng.choices(CARDS, [3, 1])[0]
        options = Options(overwrite=self.rng.random() < 0.2, **self.rng.choice(OPTION_CHOICES))
        sources, before, summary = [read_files(name) for name in CARDS], read_files("out"), None
        identities = {name: get_identity(Path("out", name)) for name in before}
        with open_context():
            summary = run_batch(card, "out", options)
        after = read_files("out")
        assert [read_files(name) for name in CARDS] == sources
        assert not list(Path("out").rglob("*.partial")) or summary is None

        foreign_names = {name for name in before if self.authors[name] != card}
        assert foreign_names <= after.keys()
        if replaced_files := {name: after[name] for name in foreign_names if after[name] != before[name]}:
            assert options.overwrite
            assert replaced_files.items() <= self.render_expected_files(card, options).items()
        if options.overwrite:
            self.disowned_names |= foreign_names
        if summary and not foreign_names and not self.disowned_names & before.keys():
            assert not summary.failed
            assert self.render_expected_files(card, options).items() <= after.items()
        for name in after:
            if identities.get(name) != get_identity(Path("out", name)):
                self.authors[name] = card
                self.disowned_names.discard(name)

    def render_expected_files(self, card, options):
        shutil.rmtree("expected", ignore_errors=True)
        run_batch(card, "expected", options)
        return read_files("expected")

    def clear_foreign_outputs(self):
        for name in [
            name for name, author in self.authors.items() if author != CARDS[0] or name in self.disowned_names
        ]:
            Path("out", name).unlink(missing_ok=True)
            del self.authors[name]


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(4, 60))])
def test_interleaved_actions_lose_no_user_data(seed, monkeypatch):
    machine = BatchStateMachine(seed, monkeypatch)
    weights = {
        machine.run_batch: 6,
        machine.run_interrupted_batch: 5,
        machine.edit_output: 3,
        machine.delete_output: 2,
        machine.change_source: 2,
        machine.delete_source: 0.5,
        machine.clear_foreign_outputs: 2,
    }
    for action in machine.rng.choices(list(weights), list(weights.values()), k=50):
        action()
