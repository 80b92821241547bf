"""The C interface's generator, called as another language would call it."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_float, c_int32, c_size_t, c_void_p

import pytest
from numpy.testing import assert_array_equal

import tiny_language as tiny
import ulna

OK, INVALID_ARGUMENT, IO, CANCELLED = 0, 1, 2, 8


@pytest.fixture
def c(build_folder):
    library = ctypes.CDLL(build_folder / "lib/libulna.so")
    library.ulna_last_error.restype = c_char_p
    library.ulna_context_length.restype = library.ulna_vocabulary_size.restype = c_size_t
    return library


@pytest.fixture
def generator(c, tmp_path):
    handle = c_void_p()
    folder = bytes(tiny.make(tmp_path))
    assert c.ulna_load_generator(folder, options("threads=1"), byref(handle)) == OK
    yield handle
    c.ulna_free_generator(handle)


def options(*settings):
    return (c_char_p * (len(settings) + 1))(*(setting.encode() for setting in settings))


def array(tokens):
    return (c_int32 * len(tokens))(*tokens), c_size_t(len(tokens))


def tokens_from(function, generator):
    count = c_size_t()
    assert function(generator, None, c_size_t(0), byref(count)) == OK
    tokens, capacity = array([0] * count.value)
    assert function(generator, tokens, capacity, byref(count)) == OK
    return list(tokens)


def generate(c, generator, prompt, *settings):
    generation, token, tokens = c_void_p(), c_int32(), []
    assert c.ulna_generate(generator, *array(prompt), options(*settings), byref(generation)) == OK
    while c.ulna_next_token(generation, byref(token)) == OK and token.value != -1:
        tokens.append(token.value)
    c.ulna_free_generation(generation)
    return tokens


def test_it_agrees_with_python(c, generator, tmp_path):
    peer = ulna.Generator(tmp_path)
    assert c.ulna_context_length(generator) == tiny.CONTEXT
    assert c.ulna_vocabulary_size(generator) == tiny.VOCABULARY
    assert tokens_from(c.ulna_end_tokens, generator) == [tiny.END]

    sampling = {"temperature": 3.5, "top_k": 30, "top_p": 0.9, "repetition_penalty": 1.2, "seed": 7}
    settings = [f"{name}={value}" for name, value in sampling.items()]
    expected = list(peer.generate([4, 5], 9, stop=[], **sampling))
    assert generate(c, generator, [4, 5], "max_tokens=9", "stop=", *settings) == expected
    assert c.ulna_rewind(generator, c_size_t(2)) == OK
    assert generate(c, generator, [], f"stop=49,{expected[0]}", *settings) == expected[:1]

    assert c.ulna_append(generator, *array([8])) == OK
    assert tokens_from(c.ulna_history, generator) == [4, 5, expected[0], 8]
    peer.rewind(2)
    next(peer.generate([], **sampling))
    peer.append([8])
    logits = (c_float * tiny.VOCABULARY)()
    assert c.ulna_logits(generator, logits, c_size_t(len(logits))) == OK
    assert_array_equal(logits, peer.logits)
    assert c.ulna_reset_generator(generator) == OK
    assert tokens_from(c.ulna_history, generator) == []


def test_failures_are_statuses(c, generator):
    handle, token, none = c_void_p(1), c_int32(), POINTER(c_int32)()
    assert c.ulna_load_generator(b"/no/such", None, byref(handle)) == IO
    assert (handle.value, b"/no/such" in c.ulna_last_error()) == (None, True)
    for wrong in ("top_p=2", "top_k=many", "stop=a", "beams=4", "seed"):
        status = c.ulna_generate(generator, *array([4]), options(wrong), byref(handle))
        assert status == INVALID_ARGUMENT
    for status in (
        c.ulna_append(generator, none, c_size_t(1)),
        c.ulna_append(generator, *array([-1])),
        c.ulna_append(None, *array([4])),
        c.ulna_logits(generator, (c_float * 3)(), c_size_t(3)),
        c.ulna_encode(generator, None),
        c.ulna_next_token(None, byref(token)),
    ):
        assert status == INVALID_ARGUMENT
    assert tokens_from(c.ulna_history, generator) == []

    assert c.ulna_generate(generator, *array([4]), None, byref(handle)) == OK
    c.ulna_cancel_generator(generator)
    assert c.ulna_next_token(handle, byref(token)) == CANCELLED
    c.ulna_free_generation(handle)
