"""The profiler's schedule, trace and tables."""

import json
import re

import pytest

import sampan as paddle
from sampan import profiler
from sampan._engine.core import dispatch


def events(path):
    return json.loads(path.read_text())["traceEvents"]


def test_a_scheduler_cycles():
    state = profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=1)
    assert [state(step).value for step in range(11)] == [0, 0, 1, 2, 3, 0, 1, 2, 3, 0, 0]
    with pytest.raises(AssertionError, match="record"):
        profiler.make_scheduler(closed=1, ready=1, record=0)


def test_only_the_scheduled_steps_are_traced(tmp_path):
    x, export = paddle.ones([2, 3]), profiler.export_chrome_tracing(tmp_path / "log", "me")
    with profiler.Profiler(scheduler=(2, 4), on_trace_ready=export, record_shapes=True) as profile:
        for step in range(6):
            with profiler.RecordEvent(f"range {step}"):
                x.tanh()
            profile.step()
    [trace] = map(events, (tmp_path / "log").glob("me_time_*.paddle_trace.json"))
    names = ["tanh", "range 2", "ProfileStep#2", "tanh", "range 3", "ProfileStep#3"]
    assert [event["name"] for event in trace] == names
    assert trace[0]["args"] == {"input_shapes": [[2, 3]]}
    assert trace[2]["ts"] <= trace[1]["ts"] <= trace[0]["ts"]
    assert not dispatch.observers


def test_names_stay_text(tmp_path, capsys):
    name = '"}]\n\x1b[2J</script>\ud800'

    @profiler.RecordEvent(name)
    def recurse(depth):
        return depth and recurse(depth - 1)

    with profiler.Profiler(on_trace_ready=lambda profile: profile.export(tmp_path / "trace")) as profile:
        recurse(2)
    assert [event["name"] for event in events(tmp_path / "trace")].count(name) == 3
    profile.summary(time_unit="us", views=profiler.SummaryView.UDFView)
    title, _, row, _ = capsys.readouterr().out.splitlines()
    assert title == "UserDefined Summary (time unit: us)"
    assert row.split()[:2] == [repr(name), "3"]


def test_the_timer_alone_records_nothing():
    with profiler.Profiler(timer_only=True, on_trace_ready=pytest.fail) as profile:
        profile.step(8)
        assert re.fullmatch(r" batch_cost: [\d.]+ s ips: [\d.]+ images/s", profile.step_info("images"))
        assert profile.step_info() == ""
        profile.step()
        assert profile.step_info().endswith("steps/s")


def test_what_cannot_be_measured_is_named():
    with pytest.warns(UserWarning, match="profile_memory, ProfilerTarget.GPU"):
        profile = profiler.Profiler(targets=list(profiler.ProfilerTarget)[:2], profile_memory=True)
    with pytest.raises(NotImplementedError, match="'pb'"):
        profile.export("trace", "pb")
    with pytest.raises(RuntimeError, match=r"start\(\)"):
        profile.step()
