/* Runs a model in ONNX Runtime, with Keirin as its execution provider. The program is not linked
 * to Keirin. scale.onnx computes y = Relu(x * [1, 2, 3]), and sums each row of y.
 *
 * Usage: in_onnxruntime /path/to/libkeirin.so scale.onnx */
#include <onnxruntime_c_api.h>
#include <stdio.h>

static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "error: %s\n", ort->GetErrorMessage(status));
  exit(EXIT_FAILURE);
}

/* This is all that a program has to add. */
static void use_keirin(OrtEnv* env, OrtSessionOptions* options, const char* library) {
  const char* const keys[] = {"effort"};
  const char* const values[] = {"heuristic"};
  const OrtEpDevice* const* devices = NULL;
  size_t count = 0;
  check(ort->RegisterExecutionProviderLibrary(env, "keirin", library));
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t at = 0; at < count; ++at) {
    if (strcmp(ort->EpDevice_EpName(devices[at]), "KeirinExecutionProvider") != 0) continue;
    check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[at], 1, keys, values,
                                                        1));
  }
}

/* Returns the sum of the last row. */
static float run(OrtSession* session) {
  float rows[] = {1, 1, 1, -1, 2, 3};
  const int64_t dims[] = {2, 3};
  const char* const input_names[] = {"x"};
  const char* const output_names[] = {"sums"};
  OrtMemoryInfo* memory = NULL;
  OrtValue* x = NULL;
  OrtValue* sums = NULL;
  const void* data = NULL;
  check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
  check(ort->CreateTensorWithDataAsOrtValue(memory, rows, sizeof rows, dims, 2,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
  const OrtValue* const inputs[] = {x};
  check(ort->Run(session, NULL, input_names, inputs, 1, output_names, 1, &sums));
  check(ort->GetTensorData(sums, &data));
  const float sum = ((const float*)data)[1];
  ort->ReleaseValue(sums);
  ort->ReleaseValue(x);
  ort->ReleaseMemoryInfo(memory);
  return sum;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: in_onnxruntime /path/to/libkeirin.so scale.onnx\n");
    return EXIT_FAILURE;
  }
  ort = OrtGetApiBase()->GetApi(23);
  OrtEnv* env = NULL;
  OrtSessionOptions* options = NULL;
  OrtSession* session = NULL;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->DisableTelemetryEvents(env));
  check(ort->CreateSessionOptions(&options));
  use_keirin(env, options, argv[1]);
  /* So that this example fails if any node is left to ONNX Runtime. */
  check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
  check(ort->CreateSession(env, argv[2], options, &session));

  const float sum = run(session);
  printf("ONNX Runtime %s gives %g\n", OrtGetApiBase()->GetVersionString(), sum);

  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  check(ort->UnregisterExecutionProviderLibrary(env, "keirin"));
  ort->ReleaseEnv(env);
  return sum == 13 ? EXIT_SUCCESS : EXIT_FAILURE;
}
