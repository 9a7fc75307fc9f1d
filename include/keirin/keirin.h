/* Keirin's C interface: loads ONNX models and runs them. It is valid C99 and C++.
 *
 * A function that can fail returns NULL on success. Otherwise it returns an error, which the caller
 * frees, and sets its result to NULL. Every function may be called from many threads at once, on
 * the same model too, and those that free take NULL. */
#ifndef KEIRIN_KEIRIN_H
#define KEIRIN_KEIRIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-identifier-naming, performance-enum-size): these are C's habits. */

enum {
  KEIRIN_INVALID_ARGUMENT = 1, /* The model's file, the options or the inputs are wrong. */
  KEIRIN_UNSUPPORTED,          /* The model needs an operator or a type that Keirin lacks. */
  KEIRIN_OUT_OF_MEMORY,
  KEIRIN_FAILURE /* Any other. */
};

typedef struct keirin_error {
  int code;
  const char* message;
} keirin_error;

void keirin_free_error(const keirin_error* error);

/* Two 4-bit elements share a byte, the first in its low half. A boolean is a byte, 0 or 1. */
enum {
  KEIRIN_F32,
  KEIRIN_F64,
  KEIRIN_BF16,
  KEIRIN_F16,
  KEIRIN_F8_E5M2,
  KEIRIN_F8_E4M3,
  KEIRIN_S64,
  KEIRIN_S32,
  KEIRIN_S8,
  KEIRIN_U8,
  KEIRIN_S4,
  KEIRIN_U4,
  KEIRIN_BOOLEAN,
  KEIRIN_S16,
  KEIRIN_U16,
  KEIRIN_U32,
  KEIRIN_U64
};

#define KEIRIN_MAX_RANK 8

/* An input or an output, as the model declares it. */
typedef struct keirin_port {
  const char* name;
  int type;
  int rank;                               /* -1 if it is open. */
  int64_t dims[KEIRIN_MAX_RANK];          /* -1 for one that each call chooses. */
  const char* dim_names[KEIRIN_MAX_RANK]; /* The names of those, and NULL for the others. */
  int has_default;                        /* Not 0 if a call may leave this input out. */
} keirin_port;

typedef struct keirin_entry {
  const char* key;
  const char* value;
} keirin_entry;

typedef struct keirin_signature {
  const keirin_port* inputs;
  size_t input_count;
  const keirin_port* outputs;
  size_t output_count;
  const keirin_entry* metadata;
  size_t metadata_count;
} keirin_signature;

/* How hard planning looks for the fastest kernels: see docs/tuning.md. */
enum { KEIRIN_HEURISTIC, KEIRIN_MEASURE, KEIRIN_EXHAUSTIVE };

/* Zeros, or NULL in place of the whole, give the defaults. */
typedef struct keirin_options {
  /* The size of a pool for this model alone. With 0, all models share a thread for each core. */
  int threads;
  int effort;
  int deterministic; /* Not 0 for the same bits at any thread count, and in any batch. */
} keirin_options;

typedef struct keirin_model keirin_model;

/* The model needs neither the file nor the bytes afterwards. Only a file can have external data. */
const keirin_error* keirin_load_onnx(const char* path, const keirin_options* options,
                                     keirin_model** model);
const keirin_error* keirin_parse_onnx(const void* bytes, size_t size, const keirin_options* options,
                                      keirin_model** model);
/* It lives as long as the model. NULL for no model. */
const keirin_signature* keirin_signature_of(const keirin_model* model);
void keirin_free_model(keirin_model* model);

/* Row-major elements in host memory, aligned to the size of one. */
typedef struct keirin_array {
  const char* name;
  int type;
  int rank;
  int64_t dims[KEIRIN_MAX_RANK];
  const void* data; /* It may be NULL only if there are no elements. */
} keirin_array;

typedef struct keirin_outputs {
  const keirin_array* arrays;
  size_t count;
} keirin_outputs;

/* What a model carries from one call to the next, such as a decoder's cache: see
 * docs/generation.md. It may outlive its model. Calls that share one take turns. */
typedef struct keirin_state keirin_state;

/* Zeros, or NULL in place of the whole, give the defaults. */
typedef struct keirin_state_options {
  const keirin_entry*
      pairs; /* Each input, with its output. By default, each past with its present. */
  size_t pair_count;
  int type; /* KEIRIN_F16 or KEIRIN_BF16 narrows the caches. KEIRIN_F32 keeps the model's types. */
} keirin_state_options;

const keirin_error* keirin_new_state(const keirin_model* model, const keirin_state_options* options,
                                     keirin_state** state);
const keirin_error* keirin_copy_state(const keirin_state* state, keirin_state** copy);
/* The positions that it holds. 0 for no state. */
int64_t keirin_state_length(const keirin_state* state);
/* Keeps only the first `length` positions. */
const keirin_error* keirin_truncate_state(keirin_state* state, int64_t length);
void keirin_free_state(keirin_state* state);

/* Zeros, or NULL in place of the whole, give the defaults. */
typedef struct keirin_call {
  const char* const*
      outputs; /* Those to give, in order. By default all, in the signature's order. */
  size_t output_count;
  keirin_state* state; /* The call neither takes nor gives the inputs and outputs that it holds. */
  int last_position;   /* Not 0 if each output of rank 3 is to keep only the end of its axis 1. */
} keirin_call;

/* The inputs are read in place, and only during the call. The outputs may outlive the model. After
 * an error, the model and the state are as they were. */
const keirin_error* keirin_run(const keirin_model* model, const keirin_array* inputs,
                               size_t input_count, const keirin_call* call,
                               const keirin_outputs** outputs);
void keirin_free_outputs(const keirin_outputs* outputs);

/* NOLINTEND(readability-identifier-naming, performance-enum-size) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
