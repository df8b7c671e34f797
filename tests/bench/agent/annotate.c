// Prints the nanoseconds that one annotation of the named kind takes.
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "recorder/uctrace.h"

enum { kCalls = 1000000 };

static double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

#define TIME(kind, call)                           \
  if (strcmp(argv[1], kind) == 0) {                \
    const double start = now_ns();                 \
    for (int i = 0; i < kCalls; ++i) (call);       \
    printf("%.2f\n", (now_ns() - start) / kCalls); \
  }

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const double sample[4] = {0};
  uctrace_object* samples = uctrace_typed_object("samples", 0, sizeof sample, "double x[4]");
  uctrace_object* notes = uctrace_text_object("notes", 0, 0);
  uctrace_point("start", 0);
  TIME("point", uctrace_point("residual", i))
  TIME("region", (uctrace_begin("exchange"), uctrace_end("exchange")))
  TIME("record", uctrace_record(samples, sample))
  TIME("print", uctrace_print(notes, "the mesh was refined once again."))
  TIME("printf", uctrace_printf(notes, "the mesh has %d cells", i))
  return 0;
}
