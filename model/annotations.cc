#include "model/annotations.h"

#include <charconv>
#include <cmath>

#include "model/text.h"

namespace uctrace::model {

std::string NumberText(double value) {
  if (std::isnan(value)) return "nan";
  // Else a round count would read "1e+05".
  const bool whole = std::abs(value) < 1e15 && value == std::trunc(value);
  char text[32];
  char* end = text + sizeof text;
  return {text, (whole ? std::to_chars(text, end, value, std::chars_format::fixed)
                       : std::to_chars(text, end, value))
                    .ptr};
}

std::string AnnotationText(const Process& process, const Event& event) {
  std::string label = Printable(process.labels[event.key]);
  const OpKind kind = process.op(event.op).kind;
  if (kind == OpKind::kPoint) return label + " = " + NumberText(ValueOf(event));
  if (kind == OpKind::kObjectRecord) return label + ": " + Printable(process.texts[event.extra]);
  if (!event.Has(kFlagCompletion)) return label;
  if (event.Has(kFlagUntimed)) return label + ", which had not begun";
  return label + ", took " + DurationText(event.duration);
}

}  // namespace uctrace::model
