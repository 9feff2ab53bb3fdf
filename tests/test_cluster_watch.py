"""What the driver makes of Slurm's answers, which are made up here. tests/workflow/test_slurm.py has real ones."""

from subprocess import CompletedProcess
from types import SimpleNamespace

import pytest

from faceaudit.driver import slurm


@pytest.fixture
def controller(monkeypatch):
    state = SimpleNamespace(queue="", refusal="", requeued=[])

    def ask(*command):
        if command[0] == "squeue":
            return CompletedProcess(command, int(state.queue is None), state.queue or "", "")
        state.requeued.append(command[-1])
        return CompletedProcess(command, int(bool(state.refusal)), "", state.refusal)

    monkeypatch.setattr(slurm, "ask", ask)
    monkeypatch.delenv(slurm.PATIENCE, raising=False)
    return state


@pytest.mark.parametrize(
    ("resources", "count"),
    [({}, 0), ({"gpu": 4}, 4), ({"gres": "scratch:4", "gpu": 2}, 2), ({"gres": "gpumem:4"}, 0)]
    + [({"gres": text}, 1) for text in ("gpu", "gpu:h100", "gpu:2080ti", "gpu:a100_1g.5gb:1")]
    + [({"gres": text}, 4) for text in ("gpu:4", "gpu:h100:4", "gpu:2080:4")],
)
def test_gpus_are_counted_in_either_spelling(resources, count):
    assert slurm.count_gpus(resources) == count


def test_interruptions_are_counted_for_each_job_and_outlast_slurms_memory(controller):
    seen, own = slurm.Interruptions(), "rule_embed_wildcards_net_lfw"
    controller.queue = f"1|TIMEOUT|None|{own}\n2|TIMEOUT|None|rule_embed_wildcards_net_rfw\n"
    assert seen.count("run", "embed", ["net", "lfw"]) == 1
    controller.queue = f"3|OUT_OF_MEMORY|None|{own}\n4|CANCELLED|None|{own}\n5|FAILED|None|{own}\n"
    assert seen.count("run", "embed", ["net", "lfw"]) == 2


@pytest.mark.parametrize(
    ("queue", "awaited", "stuck"),
    [
        ("", {"a"}, True),
        ("1|COMPLETED|None|\n2|CANCELLED|None|", {"a"}, True),
        ("1|COMPLETED|None|\n2|PENDING|None|", {"a", "b"}, False),
        ("1|SUSPENDED|None|", {"a"}, False),
        ("", set(), False),
        (None, {"a"}, False),
    ],
)
def test_a_run_is_stuck_once_it_has_long_waited_for_nothing(controller, queue, awaited, stuck):
    controller.queue, watch = queue, slurm.Watch("run", lambda: awaited)
    assert [watch.is_stuck(now) for now in (0, 599, 600)] == [False, False, stuck]


def test_a_run_that_moves_on_is_not_stuck(controller):
    watch = slurm.Watch("run", iter([{"a"}, {"b"}, {"b"}]).__next__)
    assert [watch.is_stuck(now) for now in (0, 600, 1200)] == [False, False, True]


def test_an_outage_is_reported_while_it_lasts(controller, capsys):
    watch = slurm.Watch("run", set)
    for now, controller.queue in ((0, None), (30, None), (600, None), (630, ""), (660, "")):
        watch.is_stuck(now)
    assert ["again" in line for line in capsys.readouterr().err.splitlines()] == [False, False, True]


def test_a_preempted_job_that_cannot_be_requeued_ends_the_wait(controller, capsys):
    controller.queue, controller.refusal = "7|PREEMPTED|None|", "Requested operation is presently disabled"
    watch = slurm.Watch("run", lambda: {"a"})
    assert (watch.is_stuck(0), controller.requeued) == (False, [])  # Slurm may yet requeue it by itself.
    assert [watch.is_stuck(now) for now in (30, 600)] == [False, True]
    assert controller.requeued == ["7"]
    assert "presently disabled" in capsys.readouterr().err


def test_a_job_that_may_never_start_is_named_once(controller, capsys):
    controller.queue = "1|PENDING|Priority|rule_embed\n2|PENDING|PartitionTimeLimit|rule_train_verifier"
    watch = slurm.Watch("run", lambda: {"a", "b"})
    assert not any(watch.is_stuck(now) for now in (0, 600))
    [line] = capsys.readouterr().err.splitlines()
    assert "2 (rule_train_verifier) waits because of PartitionTimeLimit" in line
