"""The training loop, driven from Python."""

import json
import signal

import pytest

import sfumato as sf
from sfumato import nn


def batch(number):
    x = sf.randn(16 - 4 * (number % 2), 3)
    return {"x": x, "y": x[:, :1] * x[:, 1:2].sign()}


def loss(model, batch):
    return nn.functional.mse_loss(model(batch["x"]), batch["y"])


def make(folder, steps, batch=batch, lr=0.02, **options):
    sf.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(3, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 1)
    )
    optimizer = sf.optim.AdamW(model.parameters(), lr)
    options.setdefault("examples", [batch(1)])
    return model, sf.Trainer(model, loss, batch, optimizer, folder=folder, steps=steps, **options)


def values(state):
    return sf.tree_map(sf.Tensor.tolist, state)


@pytest.mark.parametrize("eager", [False, True])
def test_callbacks_see_the_learning_rate_and_the_loss_falls(tmp_path, eager):
    schedule = sf.optim.Schedule(0.02, warmup_steps=4, decay="cosine", decay_end=80)
    model, trainer = make(tmp_path, 80, schedule=schedule, eager=eager)
    reports, saves = [], []
    trainer.run(
        on_step=reports.append,
        on_save=saves.append,
        hooks=[sf.Hook(lambda step: {"size": model[0].weight.norm()}, every=40)],
    )
    assert [each.lr for each in reports[:4]] == pytest.approx([0.005, 0.01, 0.015, 0.02])
    assert [each.lr for each in reports] == [schedule(step) for step in range(80)]
    assert sum(each.loss for each in reports[-20:]) < 0.7 * sum(each.loss for each in reports[:20])
    assert (saves, model[1].num_batches_tracked.item()) == ([80], 80)
    log = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [line["step"] for line in log if "size" in line] == [40, 80]


@pytest.mark.parametrize("cause", [KeyboardInterrupt, ZeroDivisionError])
def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, cause):
    _, unbroken = make(tmp_path / "unbroken", 9, ema_decay=0.9)
    unbroken.run()

    def stop(progress):
        if progress.step == 4:
            raise cause

    with pytest.raises(cause):
        make(tmp_path / "broken", 9, ema_decay=0.9)[1].run(on_step=stop)
    model, resumed = make(tmp_path / "broken", 9, ema_decay=0.9)
    assert resumed.step == 4
    notes = []
    resumed.run(on_note=notes.append)
    assert notes == ["Resuming after step 4."]
    assert (
        values(resumed.state_dict()) == values(unbroken.state_dict()) != values(model.state_dict())
    )
    with pytest.raises(sf.Error, match="seed was 0 and is now 1"):
        make(tmp_path / "broken", 9, ema_decay=0.9, seed=1)


def test_a_signal_stops_a_run_that_has_no_callbacks_and_its_step_is_saved(tmp_path):
    def alarming(number):
        if number == 5:
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        return batch(number)

    trainer = make(tmp_path, 10**7, alarming)[1]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            trainer.run(on_note=None)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert make(tmp_path, 10**7)[1].step == trainer.step >= 4


def test_a_compiled_function_draws_anew_for_each_batch(tmp_path):
    noise, drawn = sf.compile(lambda: sf.randn(16, 3)), {}

    def noisy(number):
        x = drawn[number] = noise()
        return {"x": x, "y": x[:, :1]}

    make(tmp_path, 3, noisy)[1].run()
    assert len({x.sum().item() for x in drawn.values()}) == 3


def test_what_goes_wrong_reaches_the_caller(tmp_path):
    def missing(number):
        if number == 3:
            raise FileNotFoundError("3.png")
        return batch(number)

    with pytest.raises(FileNotFoundError, match=r"3\.png"):
        make(tmp_path / "missing", 9, missing)[1].run()
    with pytest.raises(sf.Error, match=r"f32\[12, 3\]"):
        make(tmp_path / "shapes", 9, examples=[])[1].run()
    with pytest.raises(ValueError, match="batch 1 differs from the first"):
        make(tmp_path / "static", 9, lambda number: batch(number) | {"n": number})[1].run()
    with pytest.raises(sf.Diverged, match="learning rate below 1000"):
        make(tmp_path / "diverging", 50, lr=1000)[1].run()
    with pytest.raises(sf.Error, match=r"needs .* of memory"):
        make(tmp_path / "budget", 9, memory_budget=100)[1].run()


@pytest.mark.parametrize("name", ["log.jsonl", "loss.png"])
def test_a_file_that_no_run_wrote_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(sf.Error, match=f"{name} is in the way"):
        make(tmp_path, 1)[1].run()
    assert (tmp_path / name).read_text() == "mine"
