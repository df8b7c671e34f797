// What Perfetto shows of a job, whichever of its two formats carries it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "export/fields.h"

namespace uctrace::exports::perfetto {

struct Track {
  enum class Kind : uint8_t { kProcess, kThread, kCounter };

  Kind kind = Kind::kProcess;
  uint64_t id = 0;      // From 1, in the whole trace.
  uint64_t parent = 0;  // The process's track.
  int32_t pid = 0;      // Unique in the trace, also among hosts, like `tid`.
  int32_t tid = 0;
  int32_t order = 0;  // Among its siblings.
  std::string name;
  std::string label;  // Of a process.
};

struct Argument {
  std::string_view name;
  Value value;
  bool recurs = true;  // A text from a small set, which is worth a number.
};

struct Mark {
  enum class Type : uint8_t { kBegin, kEnd, kInstant, kCounter };

  Type type = Type::kInstant;
  uint64_t time = 0;  // In nanoseconds since the job's start.
  std::string_view category;
  std::string_view name;
  std::span<const Argument> arguments;
  uint64_t flow_out = 0;
  uint64_t flow_in = 0;
  double value = 0;  // Of a counter. Finite.
};

// A process's track comes before its others, and a track before its marks.
class Encoder {
 public:
  virtual ~Encoder() = default;

  virtual void Add(const Track& track) = 0;
  virtual void Add(const Track& track, const Mark& mark) = 0;
  virtual bool failed() const = 0;
};

Tally Encode(const Input& input, Encoder& encoder);

}  // namespace uctrace::exports::perfetto
