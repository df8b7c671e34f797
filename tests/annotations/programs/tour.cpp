// As tour.c.
#include <uctrace.h>

#include <cstdio>

namespace {

struct Sample {
  int step;
  double residual;
  char phase[6];
  short cells[3];
};

void Step(int step, uctrace_object* notes, uctrace_object* samples) {
  char label[16] = "step";
  const uctrace::Region region(label);  // @begin
  const Sample sample = {step, 0.1 * step, "warm", {1, -2, 3}};
  std::snprintf(label, sizeof label, "half %d", step % 2);
  uctrace_toggle(label);
  uctrace_point("residual", step);                  // @point
  uctrace_printf(notes, "step %d of %d", step, 4);  // @print
  uctrace_record(samples, &sample);                 // @record
  if (step == 4) throw step;
}  // @end

}  // namespace

int main() {
  uctrace_object* notes = uctrace_text_object("notes", 100, 0);
  uctrace_object* samples = uctrace_typed_object(
      "samples", 100, sizeof(Sample), "int step; double residual; char phase[6]; short cells[3]");
  try {
    for (int step = 1;; ++step) Step(step, notes, samples);
  } catch (int) {
    uctrace_point("done", 1);  // @done
  }
  std::puts(uctrace_present() ? "present" : "absent");
}
