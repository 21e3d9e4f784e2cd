from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

from so3gpu import Grid
from validation.bench import __main__ as command
from validation.bench import layers, spheres
from validation.bench.contest import Disagreement, Side, Timing, contest, fastest, saved
from validation.bench.report import Section, ahead, versus


def timing(seconds):
    return Timing("side", "work", "", {}, {}, peak=10**6, working=0, times=[seconds])


def test_a_peer_that_agrees_is_timed_and_one_that_disagrees_is_caught():
    pytest.importorskip("ducc0")
    fields = spheres.sphere_fields(Grid.equiangular(9), spin=1, fields=3)
    with saved(**fields) as path:
        timings = contest(spheres.peer_sides(path, 1, threads=2)[:1], rounds=1)
    assert fastest(timings, "ducc0", "analysis").times
    assert len({t.route for t in timings}) == 3
    assert max(t.error for t in timings) < 1e-5

    fields["values"] = fields["values"].conj()
    with saved(**fields) as path, pytest.raises(Disagreement, match=r"ducc0.*off by"):
        contest(spheres.peer_sides(path, 1, threads=2)[:1], rounds=1)


def test_the_layer_is_checked_down_to_its_gradients():
    pytest.importorskip("torch")
    case = layers.Case(6, 2, 3, 2, 2)
    arrays = layers.reference(case)
    arrays["weight gradient"] = arrays["weight gradient"].conj()
    # The output and the input's gradient are checked first, so those agreed.
    with saved(**arrays) as path, pytest.raises(Disagreement, match="weight gradient"):
        contest([layers.yardstick_side(case, path)], rounds=1)


def test_a_missing_peer_is_skipped_and_meets_no_target():
    assert contest([Side("absent", list, ("no_such_package",))], rounds=1) == []
    row = versus(timing(1.0), None, "absent") | {"met": ahead(timing(1.0), [None], 2)}
    assert "so3gpu[bench]" in Section("title", "note", [row]).markdown()
    assert row["met"] is None


def test_a_target_counts_against_the_faster_peer():
    peers = [timing(3.0), timing(1.5)]
    assert ahead(timing(1.0), peers, 1.5)
    assert not ahead(timing(1.0), peers, 2)


def test_a_side_that_fails_is_reported_with_its_cause():
    with pytest.raises(RuntimeError, match="negative dimensions"):
        contest([Side("broken", partial(np.empty, -1), ())], rounds=1)


def test_an_unknown_group_is_refused():
    result = CliRunner().invoke(command.app, ["--only", "sphear"])
    assert result.exit_code == 2
    assert "choose from layer" in result.output
