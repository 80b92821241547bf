#ifndef ULNA_ULNA_H
#define ULNA_ULNA_H

/* The C interface, for other languages. No exception crosses it. A function that fails returns its
   status, leaves its results null or untouched, and sets the text of ulna_last_error(). */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming) */

#pragma GCC visibility push(default)

typedef enum ulna_status {
  ULNA_OK = 0,
  ULNA_INVALID_ARGUMENT = 1,
  ULNA_IO = 2,
  ULNA_INVALID_MODEL = 3,
  ULNA_UNSUPPORTED = 4,
  ULNA_BACKEND = 5,
  ULNA_OUT_OF_MEMORY = 6,
  ULNA_INTERNAL = 7,
  ULNA_CANCELLED = 8
} ulna_status;

/* The values of ulna_tensor's `type`. */
enum {
  ULNA_FLOAT32 = 0,
  ULNA_FLOAT64 = 1,
  ULNA_FLOAT16 = 2,
  ULNA_BFLOAT16 = 3,
  ULNA_INT8 = 4,
  ULNA_INT16 = 5,
  ULNA_INT32 = 6,
  ULNA_INT64 = 7,
  ULNA_UINT8 = 8,
  ULNA_UINT16 = 9,
  ULNA_UINT32 = 10,
  ULNA_UINT64 = 11,
  ULNA_BOOL = 12
};

enum { ULNA_MAX_RANK = 8 };

/* Dense elements, with the last axis fastest. Of an input, a run reads `type`, `rank`, `shape`,
   `data`, `bytes` and `reserved`. */
typedef struct ulna_tensor {
  const char* name;
  int32_t type;
  /* In a description, -1 if the file doesn't say. */
  int32_t rank;
  /* In a description, -1 where each run may choose. */
  int64_t shape[ULNA_MAX_RANK];
  /* Null in a description. */
  const void* data;
  /* In a description, 0 unless the shape is fixed. */
  size_t bytes;
  /* real = scale * (stored - zero_point). `channels` is 0 if the tensor isn't quantised, and 1 if
     one pair serves all of it. Otherwise there is a pair for each index of `axis`. */
  const float* scales;
  const int32_t* zero_points;
  size_t channels;
  int32_t axis;
  /* For later releases. They must be 0 in an input. */
  uint64_t reserved[4];
} ulna_tensor;

/* Several threads may use one session at once. */
typedef struct ulna_session ulna_session;
/* The outputs of one run. They may outlive their session. */
typedef struct ulna_results ulna_results;

const char* ulna_version(void);
/* The bytes in one element, or 0 if there is no such type. */
size_t ulna_type_size(int32_t type);
/* The message of this thread's latest failure. It lasts until the next. */
const char* ulna_last_error(void);

/* `options` is null, or a list of "name=value" that ends in null. The names are backends, threads,
   exact, fast_math, isa, prepare, signature, cache_dir, backend_path, memory_limit and cache_limit
   (both in bytes), and BACKEND.OPTION. */
ulna_status ulna_load(const char* path, const char* const* options, ulna_session** session);
/* Copies the bytes. */
ulna_status ulna_load_bytes(const void* bytes, size_t size, const char* const* options,
                            ulna_session** session);
/* Takes null too. */
void ulna_free(ulna_session* session);

size_t ulna_input_count(const ulna_session* session);
size_t ulna_output_count(const ulna_session* session);
/* A description's pointers last as long as the session. */
ulna_status ulna_describe_input(const ulna_session* session, size_t index, ulna_tensor* tensor);
ulna_status ulna_describe_output(const ulna_session* session, size_t index, ulna_tensor* tensor);

/* Takes the inputs in the model's order. */
ulna_status ulna_run(ulna_session* session, const ulna_tensor* inputs, size_t count,
                     ulna_results** results);
/* The tensor's pointers last as long as `results`. */
ulna_status ulna_result(const ulna_results* results, size_t index, ulna_tensor* tensor);
/* Takes null too. */
void ulna_free_results(ulna_results* results);

/* Makes the runs that are under way fail with ULNA_CANCELLED. Any thread or signal handler may call
   it. Takes null too. */
void ulna_cancel(ulna_session* session);

/* Returns the model's state to its initial values. */
ulna_status ulna_reset(ulna_session* session);

/* Runs a language model token by token, as <ulna/generator.hpp> describes. Threads take turns with
   it. */
typedef struct ulna_generator ulna_generator;
/* The tokens of one call to ulna_generate. They may outlive their generator. */
typedef struct ulna_generation ulna_generation;

enum { ULNA_NO_TOKEN = -1 };

/* Takes a folder from ONNX Runtime GenAI's builder or from Optimum, and the options of ulna_load.
 */
ulna_status ulna_load_generator(const char* folder, const char* const* options,
                                ulna_generator** generator);
/* Takes null too. */
void ulna_free_generator(ulna_generator* generator);

size_t ulna_context_length(const ulna_generator* generator);
size_t ulna_vocabulary_size(const ulna_generator* generator);
/* These two copy at most `capacity` tokens, and set `count` to how many there are. */
ulna_status ulna_end_tokens(const ulna_generator* generator, int32_t* tokens, size_t capacity,
                            size_t* count);
ulna_status ulna_history(const ulna_generator* generator, int32_t* tokens, size_t capacity,
                         size_t* count);

/* Adds the prompt to the history. `options` is null, or a list of "name=value" that ends in null.
   The names are max_tokens, stop (as in "stop=2,7", or "stop=" for none), temperature, top_k,
   top_p, repetition_penalty and seed. */
ulna_status ulna_generate(ulna_generator* generator, const int32_t* prompt, size_t count,
                          const char* const* options, ulna_generation** generation);
/* Gives ULNA_NO_TOKEN after the last. */
ulna_status ulna_next_token(ulna_generation* generation, int32_t* token);
/* Takes null too. */
void ulna_free_generation(ulna_generation* generation);

/* Adds tokens to the history and reads them, but generates nothing. */
ulna_status ulna_append(ulna_generator* generator, const int32_t* tokens, size_t count);
/* The score of each token as the next one. `count` must be the size of the vocabulary. */
ulna_status ulna_logits(ulna_generator* generator, float* logits, size_t count);
/* For an encoder-decoder model: runs the encoder on its input, and empties the history. */
ulna_status ulna_encode(ulna_generator* generator, const ulna_tensor* input);
/* Forgets the history after its first `length` tokens. */
ulna_status ulna_rewind(ulna_generator* generator, size_t length);
/* Forgets the whole history, and what was encoded. */
ulna_status ulna_reset_generator(ulna_generator* generator);
/* Makes the calls that are under way, and the next step of an unfinished generation, fail with
   ULNA_CANCELLED. Any thread or signal handler may call it. Takes null too. */
void ulna_cancel_generator(ulna_generator* generator);

#pragma GCC visibility pop

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
