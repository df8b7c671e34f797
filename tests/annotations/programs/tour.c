// Uses all of uctrace.h, without MPI. tour.cpp and tour.F90 say the same.
#include <stdio.h>
#include <uctrace.h>

struct sample {
  int step;
  double residual;
  char phase[6];
  short cells[3];
};

// At -O2 its call would be a jump.
static __attribute__((noinline)) void finish(void) {
  uctrace_point("done", 1);  // @done
}

int main(void) {
  uctrace_object* notes = uctrace_text_object("notes", 100, 0);
  uctrace_object* samples =
      uctrace_typed_object("samples", 100, sizeof(struct sample),
                           "int step; double residual; char phase[6]; short cells[3]");
  char label[16];
  int step;
  for (step = 1; step <= 4; ++step) {
    const struct sample sample = {step, 0.1 * step, "warm", {1, -2, 3}};
    uctrace_begin("step");  // @begin
    snprintf(label, sizeof label, "half %d", step % 2);
    uctrace_toggle(label);
    uctrace_point("residual", step);                    // @point
    uctrace_printf(notes, "step %d of %d\n", step, 4);  // @print
    uctrace_record(samples, &sample);                   // @record
    uctrace_end("step");                                // @end
  }
  finish();
  puts(uctrace_present() ? "present" : "absent");
  return 0;
}
