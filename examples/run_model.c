/* Loads an ONNX model from C, and runs it at two batch sizes. scale.onnx computes
 * y = Relu(x * [1, 2, 3]) for an x of [batch, 3], and sums each row of y.
 *
 * Usage: run_model scale.onnx */
#include <keirin/keirin.h>
#include <stdio.h>
#include <stdlib.h>

static void check(const keirin_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "error: %s\n", error->message);
  keirin_free_error(error);
  exit(EXIT_FAILURE);
}

/* Returns the sum of the last row. */
static float run(const keirin_model* model, const float* rows, int64_t batch) {
  const keirin_array x = {"x", KEIRIN_F32, 2, {batch, 3}, rows};
  const char* const wanted[] = {"sums"};
  const keirin_outputs* outputs = NULL;
  const keirin_call call = {.outputs = wanted, .output_count = 1};
  check(keirin_run(model, &x, 1, &call, &outputs));

  const float last = ((const float*)outputs->arrays[0].data)[batch - 1];
  keirin_free_outputs(outputs);
  return last;
}

int main(int count, char** arguments) {
  if (count != 2) {
    fprintf(stderr, "usage: run_model scale.onnx\n");
    return EXIT_FAILURE;
  }
  keirin_model* model = NULL;
  check(keirin_load_onnx(arguments[1], NULL, &model));

  const keirin_signature* signature = keirin_signature_of(model);
  for (size_t i = 0; i < signature->input_count; ++i) {
    printf("input %s, of rank %d\n", signature->inputs[i].name, signature->inputs[i].rank);
  }

  const float rows[] = {1, 1, 1, 4, -5, 6};
  const float first = run(model, rows, 1);
  const float second = run(model, rows, 2);
  printf("the sums are %g and %g\n", first, second);
  keirin_free_model(model);
  return first == 6 && second == 22 ? EXIT_SUCCESS : EXIT_FAILURE;
}
