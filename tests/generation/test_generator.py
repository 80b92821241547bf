"""What a generator computes and remembers, for each layout of cache."""

import copy
import gc
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import families
import tiny_language as tiny
import ulna
from helpers import run

each_decoder = pytest.mark.parametrize("kind", tiny.DECODERS)
each_cache = pytest.mark.parametrize("kind", ["in_place", "concatenated"])


def words(count, seed=0):
    return np.random.default_rng(seed).integers(4, tiny.VOCABULARY, count).tolist()


def check_logits(generator, folder, source=None):
    logits = generator.logits
    assert logits.dtype == np.float32
    assert_allclose(logits, tiny.expected_logits(folder, generator.tokens, source)[-1], atol=5e-3)


def check_greedy(generator, folder, count, source=None):
    """Each of the last `count` tokens is the likeliest after those before it, or ties with it."""
    tokens = generator.tokens
    rows = tiny.expected_logits(folder, tokens[:-1], source)[-count:]
    assert_allclose(rows[range(count), tokens[-count:]], rows.max(1), atol=5e-3)


class Watched:
    """A generator that notes the tokens of each run, and can call something during one."""

    def __init__(self, tmp_path, kind="in_place"):
        self.folder = tiny.make(tmp_path / "plain", kind)
        self.runs, self.during_run = [], lambda: None
        operators = {"test:Watch": ulna.CustomOperator(self.watch)}
        watched = tiny.make(tmp_path / "watched", kind, watched=True)
        self.generator = ulna.Generator(watched, custom_operators=operators)
        self.runs.clear()

    def watch(self, inputs, attributes):
        self.runs.append(inputs[0][0].tolist())
        self.during_run()
        return inputs[0]


@each_decoder
def test_a_conversation_agrees_with_onnx_runtime(kind, tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path, kind), threads=2)
    history = []
    for prompt in (words(7), words(1), [], words(5, 1)):
        history += prompt + list(generator.generate(prompt, max_tokens=4, stop=[]))
        assert generator.tokens == history
        check_greedy(generator, tmp_path, 4)
    assert len(history) == 29
    check_logits(generator, tmp_path)


@each_decoder
def test_a_saved_folder_gives_the_same_bits(kind, tmp_path):
    original = ulna.Generator(tiny.make(tmp_path / "folder", kind))
    original.save(path := tmp_path / "m.ulna")
    shutil.rmtree(tmp_path / "folder")
    saved = ulna.Generator(path)
    for each in (original, saved):
        list(each.generate(words(7), max_tokens=4, stop=[]))
    assert (saved.tokens, saved.end_tokens) == (original.tokens, original.end_tokens)
    assert_array_equal(saved.logits, original.logits)
    saved.save(tmp_path / "again.ulna")
    assert (tmp_path / "again.ulna").read_bytes() == path.read_bytes()

    with pytest.raises(ulna.InvalidArgumentError, match="give it to a Generator"):
        ulna.load(path)
    ulna.load(path, member=ulna.bundled_models(path)[0]).save(tmp_path / "alone.ulna")
    with pytest.raises(ulna.InvalidModelError, match="whole folder"):
        ulna.Generator(tmp_path / "alone.ulna")


@pytest.mark.parametrize("kind", ["in_place", "concatenated", "recurrent"])
def test_the_caches_grow_in_a_prompt_and_between_steps(kind, tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path, kind))
    generator.append(words(3))
    generator.append(words(250))
    assert len(list(generator.generate([], 8, stop=[]))) == 8
    check_greedy(generator, tmp_path, 8)
    generator.append(words(400))
    check_logits(generator, tmp_path)


@each_decoder
def test_rewinding_and_resetting(kind, tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path, kind))
    prompt = words(9)
    first = list(generator.generate(prompt, 4, stop=[]))
    for length in (13, 12, 9, 1):
        generator.rewind(length)
        assert generator.tokens == (prompt + first)[:length]
        check_logits(generator, tmp_path)
    generator.append(words(6, 1))
    generator.rewind(4)
    generator.append(words(3, 2))
    check_logits(generator, tmp_path)
    generator.reset()
    assert generator.tokens == []
    assert list(generator.generate(prompt, 4, stop=[])) == first


@each_cache
def test_each_token_is_read_once_and_only_when_needed(kind, tmp_path):
    watched = Watched(tmp_path, kind)
    generator, prompt = watched.generator, words(300)
    reply = generator.generate(prompt, 3, stop=[])
    assert (generator.tokens, watched.runs) == (prompt, [])
    a, b, c = reply
    assert watched.runs == [prompt[:256], prompt[256:], [a], [b]]

    watched.runs.clear()
    d = next(generator.generate([7, 8], stop=[]))
    assert generator.logits.argmax() == generator.logits.argmax() == next(generator.generate())
    generator.rewind(302)
    generator.append([9])
    assert watched.runs == [[c, 7, 8], [d], [9]]


def test_a_stop_token_is_yielded_and_kept(tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path))
    assert generator.end_tokens == (tiny.END,)
    options = {"temperature": 100, "seed": 1}
    free = list(generator.generate([5], 200, stop=[], **options))
    assert len(free) == 200
    for stop in (None, [free[3], free[6]], np.array([free[5]])):
        generator.reset()
        ends = [tiny.END] if stop is None else list(stop)
        expected = free[: min(map(free.index, ends)) + 1]
        reply = generator.generate([5], stop=stop, **options)
        assert list(reply) == expected
        assert (list(reply), generator.tokens) == ([], [5, *expected])
    assert list(generator.generate([6], 0)) == []
    assert generator.tokens[-1] == 6


def test_logits_can_be_read_between_steps(tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path))
    rows = [generator.logits for _ in generator.generate(words(4), 5, stop=[])]
    assert_allclose(rows, tiny.expected_logits(tmp_path, generator.tokens)[4:], atol=1e-4)
    rows[-1][:] = 0
    check_logits(generator, tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        lambda generator: generator.reset(),
        lambda generator: generator.rewind(2),
        lambda generator: generator.append([5]),
        lambda generator: generator.generate(),
    ],
)
def test_a_stale_iterator_changes_nothing(change, tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path))
    stale = generator.generate(words(4), stop=[])
    next(stale)
    change(generator)
    before = generator.tokens
    with pytest.raises(ulna.InvalidArgumentError, match="history has changed"):
        next(stale)
    assert (list(stale), generator.tokens) == ([], before)


def test_an_iterator_outlives_its_generator(tmp_path):
    operators = {"test:Watch": ulna.CustomOperator(lambda inputs, _: inputs[0])}
    folder = tiny.make(tmp_path, watched=True)
    reply = ulna.Generator(folder, custom_operators=operators).generate([5], 3, stop=[])
    del operators
    gc.collect()
    assert len(list(reply)) == 3


@each_cache
def test_a_full_context_is_an_error_that_loses_nothing(kind, tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path, kind, context=12))
    assert generator.context_length == 12
    full = pytest.raises(ulna.InvalidArgumentError, match="context length is 12")
    generator.append(words(5))
    for refused in (lambda: generator.generate(words(7)), lambda: generator.append(words(8))):
        with full:
            refused()
    reply = []
    with full:
        for token in generator.generate(words(2), 100, stop=[]):
            reply.append(token)
    assert len(reply) == 5
    assert generator.tokens == words(5) + words(2) + reply
    check_logits(generator, tmp_path)
    with full:
        generator.generate()
    generator.rewind(7)
    assert list(generator.generate([], 5, stop=[])) == reply


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tokens": [5, tiny.VOCABULARY]}, "outside the vocabulary"),
        ({"tokens": [-1]}, "tokens"),
        ({"tokens": [2**40]}, "tokens"),
        ({"tokens": [1.5]}, "tokens"),
        ({"tokens": np.ones((2, 3), int)}, "tokens"),
        ({"tokens": {5, 4}}, "list of tokens"),
        ({"tokens": {"input_ids": [5]}}, "list of tokens"),
        ({"tokens": bytearray(b"\5")}, "tokenizer"),
        ({"tokens": 5}, "list of tokens"),
        ({"tokens": "Hello"}, "tokenizer"),
        ({"stop": [tiny.VOCABULARY]}, "stop token"),
        ({"stop": 2.0}, "stop"),
        ({"max_tokens": -1}, "max_tokens"),
        *(({"temperature": bad}, "temperature") for bad in (-1, np.nan, np.inf, "hot", 10**400)),
        *(({"top_p": bad}, "top_p") for bad in (0, 1.5, np.nan)),
        *(({"repetition_penalty": bad}, "repetition_penalty") for bad in (0, -1, np.inf)),
        ({"top_k": -1}, "top_k"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_refused_call_changes_nothing(arguments, cause, tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path))
    reply = generator.generate(np.int32([4, 5]), 2, stop=[])
    with pytest.raises(ulna.InvalidArgumentError, match=cause):
        generator.generate(**{"tokens": [6]} | arguments)
    assert generator.tokens == [4, 5]
    assert len(list(reply)) == 2


def test_tokens_come_in_any_usual_form(tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path))
    first = next(generator.generate([4, 5]))
    for prompt in ((4, 5), iter([4, 5]), np.uint8([4, 5]), np.int64([[4, 5]]), [[4, 5]]):
        generator.reset()
        assert next(generator.generate(prompt)) == first
    for stop in (first, np.int64(first), {first}, np.int32([first])):
        generator.rewind(2)
        assert list(generator.generate(stop=stop)) == [first]


def test_other_misuse(tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path))
    generator.append([])
    for work, cause in [
        (generator.generate, "history is empty"),
        (lambda: generator.logits, "history is empty"),
        (lambda: generator.rewind(1), "rewound"),
        (lambda: generator.encode([5]), "no encoder"),
    ]:
        with pytest.raises(ulna.InvalidArgumentError, match=cause):
            work()
    with pytest.raises(TypeError, match="pickled"):
        copy.copy(generator)


def test_the_sampling_arguments_reach_the_sampler(tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path))

    def reply(**options):
        generator.reset()
        return list(generator.generate(words(3), 20, stop=[], **options))

    greedy, hot = reply(), {"temperature": 5}
    for options in ({"temperature": 0, "top_k": 9}, hot | {"top_k": 1}, hot | {"top_p": 1e-9}):
        assert reply(**options) == greedy
    assert reply(seed=1, **hot) == reply(seed=1, **hot) != reply(seed=2, **hot)
    assert reply(**hot) != reply(**hot)
    assert reply(top_k=9, seed=1) == reply(top_k=9, temperature=1, seed=1) != greedy
    assert len({*words(3), *reply(repetition_penalty=1e6)[:5]}) == len(set(words(3))) + 5


def test_cancelling_between_steps(tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path))
    generator.cancel()
    reply = generator.generate(words(3), stop=[])
    first = list(islice(reply, 2))
    generator.cancel()
    with pytest.raises(ulna.CancelledError):
        next(reply)
    assert generator.tokens == words(3) + first
    next(generator.generate())
    check_greedy(generator, tmp_path, 3)


@pytest.mark.parametrize("kind", ["in_place", "concatenated", "recurrent"])
@pytest.mark.parametrize("at_run", [1, 2, 4])
def test_cancelling_within_a_run_loses_only_that_run(kind, at_run, tmp_path):
    watched = Watched(tmp_path, kind)
    generator = watched.generator
    watched.during_run = lambda: len(watched.runs) == at_run and generator.cancel()
    reply = []
    with pytest.raises(ulna.CancelledError):
        for token in generator.generate(words(300), stop=[]):
            reply.append(token)
    assert generator.tokens == words(300) + reply
    check_logits(generator, watched.folder)
    assert sum(map(len, watched.runs)) <= len(generator.tokens) + len(watched.runs[at_run - 1])


def test_a_signal_stops_a_loop_that_runs_no_python(tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path))
    reply = []
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            while True:
                generator.reset()
                reply.clear()
                reply.extend(generator.generate([5], 600, stop=[]))
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert generator.tokens[1:] in (reply, [])
    generator.append([5])
    check_logits(generator, tmp_path)


def test_threads_take_turns(tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path, "in_place"))
    reply = generator.generate(words(3), 40, stop=[])
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(list, [reply] * 4))
    assert sorted(token for share in shares for token in share) == sorted(generator.tokens[3:])
    check_greedy(generator, tmp_path, 40)


def test_a_callback_may_read_the_history_but_not_change_it(tmp_path):
    watched = Watched(tmp_path)
    watched.during_run = lambda: watched.generator.tokens
    watched.generator.append([5])
    watched.during_run = watched.generator.reset
    with pytest.raises(ulna.Error, match="callback"):
        watched.generator.append([6])


def test_a_forked_child_goes_on_while_another_thread_was_reading(tmp_path):
    watched = Watched(tmp_path)
    generator, entered, leave = watched.generator, threading.Event(), threading.Event()
    generator.append(words(4))
    expected = tiny.expected_logits(watched.folder, [*words(4), 5])[-1]
    watched.during_run = lambda: entered.set() or leave.wait()
    reader = threading.Thread(target=generator.append, args=[[5]])
    reader.start()
    entered.wait()
    watched.during_run = lambda: None
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(60)
            status = int(not np.allclose(generator.logits, expected, atol=1e-4))
        finally:
            os._exit(status)
    leave.set()
    reader.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("length", [5_000, 20_000], ids=["the run", "the caches"])
def test_it_goes_on_after_passing_the_memory_limit(length, tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path, context=2**30), memory_limit=2**21)
    generator.append(words(4))
    before = generator.logits
    with pytest.raises(ulna.OutOfMemoryError):
        generator.append(words(length))
    generator.rewind(4)
    assert_allclose(generator.logits, before, atol=1e-4)


def test_a_text_encoder_takes_the_first_prompt(tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path, "text_to_text"))
    for source in (words(4), words(9, 1), words(2, 2)):
        generator.reset()
        reply = list(generator.generate(source, 4, stop=[]))
        assert generator.tokens == [tiny.START, *reply]
        check_greedy(generator, tmp_path, 4, source)
        generator.append([7, 8, 9])
        check_logits(generator, tmp_path, source)
    generator.encode(words(5))
    check_logits(generator, tmp_path, words(5))
    assert generator.tokens == [tiny.START]


def test_features_are_encoded_apart(tmp_path):
    generator = ulna.Generator(tiny.make(tmp_path, "speech_to_text"))
    assert generator.encoder_input.shape == (-1, 16, 12)
    with pytest.raises(ulna.InvalidArgumentError, match="encode"):
        generator.generate([5])
    features = np.random.default_rng(0).random((1, 16, 12), np.float32)
    generator.encode(features)
    reply = list(generator.generate(words(254), 4, stop=[]))
    for wrong in (features[0], features.repeat(2, 0), features.astype(float)):
        with pytest.raises(ulna.InvalidArgumentError):
            generator.encode(wrong)
    assert generator.tokens == words(254) + reply
    check_greedy(generator, tmp_path, 4, features)
    generator.rewind(2)
    check_logits(generator, tmp_path, features)


def test_the_history_is_read_again_when_the_rotary_embedding_changes(tmp_path):
    """This Phi-3 takes its long tables, for every position, past 32 tokens."""
    generator = ulna.Generator(families.unpack("phi3_long/fp32", tmp_path))

    def check():
        feed = {"input_ids": np.int64([generator.tokens])}
        feed["attention_mask"] = np.ones_like(feed["input_ids"])
        oracle = tiny.oracle(tmp_path / "model.onnx")
        for spec in oracle.get_inputs():
            feed.setdefault(spec.name, np.zeros((1, 2, 0, 32), np.float32))
        assert_allclose(generator.logits, oracle.run(["logits"], feed)[0][0, -1], atol=1e-4)

    for _ in generator.generate(words(30), 5, stop=[]):
        check()
    for length in (33, 20):
        generator.rewind(length)
        check()
    generator.append(words(20))
    check()


def test_a_sliding_window_can_be_rewound(tmp_path):
    generator = ulna.Generator(families.unpack("gemma3/fp32", tmp_path))
    generator.append(words(12))
    before = generator.logits
    generator.append(words(40))
    generator.rewind(12)
    assert_allclose(generator.logits, before, atol=1e-4)


def test_results_do_not_depend_on_the_threads(tmp_path):
    folder = families.unpack("llama/int4", tmp_path)
    generators = [ulna.Generator(folder, threads=threads) for threads in (1, 3)]
    for generator in generators:
        list(generator.generate(words(40), 3, stop=[]))
    assert_array_equal(*(generator.logits for generator in generators))


@pytest.mark.parametrize("name", families.names())
def test_a_decode_step_allocates_nothing(name, build_folder, tmp_path):
    folder = families.unpack(name, tmp_path)
    assert run(build_folder / "tests/count_decode_allocations", folder).split() == ["0"] * 4
