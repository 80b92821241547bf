"""Ulna inside a long-lived process: limits, signals, forks, and what it leaves behind."""

import os
import pickle
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tflite_writer as tflite
import tiny_models as tiny
import ulna
from onnx_expressions import op, parse, trace

DIGITS = tiny.DEMO / "digits.onnx"
LOOP = parse("""loop (int64 passes) => (float y) <float zero = {0}, bool on = {1}> {
    y = Loop(passes, on, zero) <body = body (int64 i, bool go, float x) => (bool more, float z) {
        one = Constant<value_float = 1.0>()
        more = Identity(go)
        z = Add(x, one)
    }>
}""")
FILL = parse("""fill (int64[1] length) => (float[1] y) {
    ones = ConstantOfShape<value = float[1] {1}>(length)
    y = ReduceSum(ones)
}""")
ENDLESS = np.int64(2**62)


def in_own_process(folder, script):
    """Runs a script beside `model.onnx`, and requires it to pass without printing anything."""
    preamble = "import os, resource, signal, time\nimport numpy as np\nimport ulna\n"
    command = [sys.executable, "-c", preamble + textwrap.dedent(script)]
    environment = os.environ | {"PYTHONPATH": str(Path(ulna.__file__).absolute().parents[1])}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr.decode()) == (0, b"", "")


def test_memory_limit_refuses_a_run_and_the_session_goes_on():
    session = ulna.load(FILL, memory_limit=2**20)
    with pytest.raises(ulna.OutOfMemoryError, match="memory_limit is 1048576"):
        session([2**20])
    assert session([5]) == 5
    assert pickle.loads(pickle.dumps(session)).memory_limit == 2**20


def test_the_copy_that_fetch_makes_must_fit_the_memory_limit():
    model = parse("size (float[N] x) => (int64[1] y) { y = Shape(x) }")
    session = ulna.load(model, memory_limit=2**20)
    x = np.zeros(2**20, np.float32)
    session.watch([x], lambda *_: None, "x")
    with pytest.raises(ulna.OutOfMemoryError, match="memory_limit"):
        session.fetch([x], "x")


def test_the_default_limit_refuses_what_the_machine_cant_hold():
    with pytest.raises(ulna.OutOfMemoryError, match="memory_limit"):
        ulna.load(FILL)([2**38])


def test_the_command_takes_a_limit_with_a_unit(cli):
    assert "memory_limit is 2048" in cli("bench", DIGITS, "--memory-limit", "2K", status=1).stderr
    cli("bench", DIGITS, "--runs", 1, "--memory-limit", "8mb")
    cli("bench", DIGITS, "--memory-limit", "plenty", status=2)
    cli("bench", DIGITS, "--memory-limit=-5", status=2)


def test_a_full_address_space_is_an_error(tmp_path):
    tiny.saved(tmp_path, FILL)
    in_own_process(
        tmp_path,
        """
        session = ulna.load("model.onnx")
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)
        try:
            session([2**26])
            raise SystemExit("it ran")
        except ulna.OutOfMemoryError:
            assert session([5]) == 5
        """,
    )


def test_another_thread_cancels_a_run():
    session = ulna.load(LOOP)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(session, ENDLESS)
        while not run.done():
            session.cancel()
            time.sleep(0.01)
    assert isinstance(run.exception(), ulna.CancelledError)
    assert session(np.int64(3)) == 3


@pytest.mark.parametrize(
    ("body", "backend"),
    [
        ("y, i = TopK(x, k)", "cpu"),
        ("y, i = TopK(x, k)", "reference"),
        ("y = Unique(x)", "reference"),
    ],
)
def test_sorting_can_be_stopped(tmp_path, body, backend):
    """Handlers run only when the engine asks, so it must keep asking within the one step."""
    count = 30_000_000
    graph = f"g (float[{count}] x) => (float[N] y) <int64[1] k = {{{count}}}> {{ {body} }}"
    tiny.saved(tmp_path, parse(graph))
    in_own_process(
        tmp_path,
        f"""
        session = ulna.load("model.onnx", backends="{backend}", threads=1)
        x, patience = np.random.default_rng(0).random({count}, np.float32), iter(range(8, -99, -1))
        signal.signal(signal.SIGALRM, lambda *_: 1 / next(patience))
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.15, 0.15)
            session(x)
            raise SystemExit("it ran to its end")
        except ZeroDivisionError:
            signal.setitimer(signal.ITIMER_REAL, 0)
        """,
    )


@pytest.mark.parametrize(
    "work",
    [
        "session(np.ones(4, np.float32))",
        "session([1.0] * (next(lengths) % 300 + 1))",
        "session.watch([[1.0]], lambda *_: time.sleep(0.001))",
        "custom([1.0])",
        "ulna.load('model.onnx')",
    ],
)
def test_python_exits_while_daemon_threads_work(tmp_path, work):
    tiny.saved(tmp_path, tiny.chain(["Neg", "Exp"], [None]))
    tiny.saved(tmp_path, parse("g (float[1] x) => (float[1] y) { y = test.Slow(x) }"), "slow.onnx")
    script = f"""
        import itertools, threading
        session, lengths = ulna.load("model.onnx"), itertools.count()
        slow = ulna.CustomOperator(lambda inputs, _: time.sleep(0.001) or inputs[0])
        custom = ulna.load("slow.onnx", custom_operators={{"test:Slow": slow}})
        def serve():
            while True:
                {work}
        for _ in range(4):
            threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.05)
        """
    for _ in range(3):
        in_own_process(tmp_path, script)


def test_kept_plans_give_way_to_the_memory_limit(tmp_path):
    steps = "\n".join(f"x{i + 1} = CumSum(x{i}, axis)" for i in range(2000))
    graph = f"g (float[N] x0) => (float[N] x2000) <int64 axis = {{0}}> {{ {steps} }}"
    model = parse(graph)
    with pytest.raises(ulna.OutOfMemoryError, match="memory_limit"):
        ulna.load(model, memory_limit=4_600_000)(np.zeros(3, np.float32))
    for limit in (7 * 2**20, 32 * 2**20):
        session = ulna.load(model, memory_limit=limit)
        for length in [*range(2, 12), 2]:
            assert not session(np.zeros(length, np.float32)).any()


def test_a_large_arena_is_given_back_though_each_request_has_a_thread():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    session = ulna.load(parse("g (float[N] x) => (y) { e = Exp(x)  y = ReduceSum(e) }"))
    session(np.zeros(2**24, np.float32))
    held = resident()
    for _ in range(70):
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(session, np.zeros(4, np.float32)).result() == 4
    assert resident() < held - 2**25


def test_a_callback_that_uses_its_own_stateful_session_is_refused():
    x, state, y = (tflite.Tensor("float32", variable=kept) for kept in (False, True, False))
    session = ulna.load(tflite.write(tflite.Graph([x], [y], [tflite.Node("ADD", [x, state], [y])])))
    with pytest.raises(ulna.InvalidArgumentError, match="use a clone"):
        session.watch([1.0], lambda *_: session.reset())
    assert session(1.0) == 1


def test_the_tosa_back_end_adds_nothing_to_a_cache(tmp_path):
    x = np.ones((1, 64, 8, 8), np.float32)
    model = trace(lambda x: op.Conv(x, np.ones((64, 64, 3, 3), np.float32)), {"x": x})
    sizes = []
    for _ in range(2):
        ulna.load(model, backends="tosa", cache_dir=tmp_path)(x)
        sizes.append(len(list(tmp_path.rglob("*"))))
    assert sizes[0] == sizes[1]


def test_ctrl_c_stops_an_endless_loop(tmp_path):
    tiny.saved(tmp_path, LOOP)
    in_own_process(
        tmp_path,
        """
        import threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = ulna.load("model.onnx")
        try:
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            session(np.int64(2**62))
        except KeyboardInterrupt:
            assert session(np.int64(3)) == 3
        """,
    )


def test_starting_a_gpu_driver_leaves_signals_alone(tmp_path):
    in_own_process(
        tmp_path,
        f"""
        caught = []
        signal.signal(signal.SIGUSR1, lambda *_: caught.append(True))
        ulna.load({str(DIGITS)!r}, backends="opencl")(np.zeros((1, 1, 8, 8), np.float32))
        signal.raise_signal(signal.SIGUSR1)
        assert caught
        """,
    )


def test_a_forked_child_runs_and_destroys_its_parents_session(tmp_path):
    in_own_process(
        tmp_path,
        f"""
        session = ulna.load({str(DIGITS)!r}, threads=2)
        images = np.random.default_rng(0).random((256, 1, 8, 8), np.float32)
        expected = session(images)
        if os.fork() == 0:
            signal.alarm(60)
            assert (session(images) == expected).all()
            assert session(images[:100]).shape == (100, 10)
            del session
        else:
            assert os.wait()[1] == 0
        """,
    )


def test_runs_and_loads_leave_memory_and_descriptors_flat(tmp_path):
    in_own_process(
        tmp_path,
        f"""
        def usage():
            pages = int(open("/proc/self/statm").read().split()[1])
            mapped = open("/proc/self/maps").read().count("digits.onnx")
            return pages * resource.getpagesize(), len(os.listdir("/proc/self/fd")), mapped

        def stays_flat(work, times):
            before = usage()
            for _ in range(times // 10):
                work()
            warm = usage()
            for _ in range(times):
                work()
            after = usage()
            assert after[0] - warm[0] < 2**18, (warm, after)
            assert after[1:] == before[1:], (before, after)

        image = np.zeros((1, 1, 8, 8), np.float32)
        stays_flat(lambda: ulna.load({str(DIGITS)!r})(image), 1_000)
        session = ulna.load({str(DIGITS)!r})
        stays_flat(lambda: session(image), 100_000)
        """,
    )


def test_workers_sleep_while_a_session_is_idle(tmp_path):
    in_own_process(
        tmp_path,
        f"""
        others = set(os.listdir("/proc/self/task"))
        session = ulna.load({str(DIGITS)!r}, threads=3)
        session(np.zeros((1024, 1, 8, 8), np.float32))
        workers = set(os.listdir("/proc/self/task")) - others
        assert len(workers) == 2

        def activity():
            states = [open(f"/proc/self/task/{{worker}}/status").read() for worker in workers]
            return [line for state in states for line in state.splitlines() if "ctxt" in line
                    or line.startswith("State")]

        while sum("sleeping" in line for line in activity()) < len(workers):
            time.sleep(0.1)
        asleep = activity()
        time.sleep(0.5)
        assert activity() == asleep
        """,
    )
