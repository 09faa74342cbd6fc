"""The package in a process: signals, threads and its neighbours."""

import os
import signal
import subprocess
import sys
import threading

import pytest

import sfumato as sf


def python(source, **options):
    return subprocess.check_output([sys.executable, "-c", source], text=True, **options)


@pytest.fixture(scope="module")
def long_call():
    """A planned call that would take minutes, and the variable that it would assign."""
    calls = sf.Variable(sf.tensor(0))

    @sf.compile
    def work(x):
        calls.assign(calls + 1)
        for _ in range(1500):
            x = x @ x
        return x

    x = sf.eye(2048)
    work.plan(x)
    return lambda: work(x), calls


def test_ctrl_c_from_another_thread_stops_a_compiled_call(long_call):
    """The timer needs the GIL, so this also shows that the call has let go of it."""
    call, calls = long_call
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert calls.item() == 0
    assert sf.compile(lambda x: x + 1)(sf.tensor(1)).item() == 2


def test_a_call_goes_on_after_a_handler_that_returns(long_call):
    handled = []

    def handler(*_):
        handled.append(None)
        if len(handled) == 3:
            raise TimeoutError
        signal.setitimer(signal.ITIMER_REAL, 0.05)

    previous = signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(TimeoutError):
            long_call[0]()
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_threads_share_a_model_and_a_compiled_function():
    model = sf.nn.Sequential(sf.nn.Linear(8, 64), sf.nn.Tanh(), sf.nn.Linear(64, 8))
    compiled = sf.compile(model)
    errors = []

    def work(rows):
        for _ in range(100):
            x = sf.randn(rows, 8)
            errors.append((compiled(x) - model(x)).abs().max().item())

    threads = [threading.Thread(target=work, args=[rows]) for rows in (1, 5, 5, 40)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(errors) == 400
    assert max(errors) < 1e-5


CONVOLVE = """
x, filters = {0}.ones(1, 8, 9, 9, 9), {0}.ones(8, 8, 3, 3, 3)
print({0}.nn.functional.conv3d(x, filters).mean().item())
"""


def test_it_can_be_imported_before_torch():
    """Both hold a oneDNN. The other tests import them the other way round."""
    source = ["import sfumato, torch", CONVOLVE.format("sfumato"), CONVOLVE.format("torch")]
    assert python("\n".join(source)).split() == ["216.0", "216.0"]


def test_the_device_is_the_cpu_until_another_is_chosen():
    assert (sf.get_device(), sf.set_device("cpu")) == ("cpu", "cpu")
    with pytest.raises(sf.Error, match="auto, cpu, cuda or cuda:N"):
        sf.set_device("tpu")
