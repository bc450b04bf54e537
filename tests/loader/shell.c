// Lets a test drive the C API. A request is one line: "load" or "fetch", the source and options,
// divided by tabs. The reply is "key value" fields that each end in a NUL, then a line of one NUL.
#define _GNU_SOURCE
#include <kernmill/kernmill.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void field(const char* key, const char* value) { printf("%s %s%c", key, value, 0); }

static void describe(const kernmill_kernel* kernel) {
  field("name", kernel->name);
  field("variant", kernel->variant);
  field("path", kernel->path);
  field("library", kernel->library);
  field("op_namespace", kernel->op_namespace);
  field("commit", kernel->commit);
  for (size_t i = 0; i < kernel->warning_count; ++i) field("warning", kernel->warnings[i]);
}

static kernmill_error* call_answer(const kernmill_kernel* kernel) {
  kernmill_function answer;
  kernmill_value result;
  kernmill_error* error = kernmill_get_function(kernel, "answer", &answer);
  if (!error) error = kernmill_call(&answer, NULL, 0, &result);
  if (!error) printf("answer %d%c", (int)result.as.integer, 0);
  return error;
}

int main(void) {
  char* line = NULL;
  for (size_t room = 0; getline(&line, &room, stdin) > 0; fflush(stdout)) {
    const char* words[32] = {strtok(line, "\t\n")};
    for (int i = 1; i < 31 && words[i - 1]; ++i) words[i] = strtok(NULL, "\t\n");
    const int loads = strcmp(words[0], "load") == 0;
    kernmill_kernel* kernel = NULL;
    kernmill_error* error = (loads ? kernmill_load : kernmill_fetch)(words[1], words + 2, &kernel);
    if (!error) describe(kernel);
    if (!error && loads) error = call_answer(kernel);
    if (error) {
      printf("code %d%c", error->code, 0);
      field("message", error->message);
      field("hint", error->hint);
      for (size_t i = 0; i < error->rejection_count; ++i)
        printf("rejected %s %s%c", error->rejections[i].variant, error->rejections[i].reason, 0);
    }
    printf("\n%c\n", 0);
    kernmill_error_free(error);
    kernmill_kernel_free(kernel);
  }
  free(line);
  return 0;
}
