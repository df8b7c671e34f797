// The event file of one thread.
#pragma once

#include <algorithm>
#include <optional>

#include "export/otf2/archive.h"
#include "model/event.h"

namespace uctrace::exports::otf2 {

class Location {
 public:
  Location(Archive& archive, OTF2_LocationRef id)
      : archive_(archive), id_(id), writer_(archive.OpenLocation(id)) {}

  OTF2_LocationRef id() const { return id_; }

  // Sets the time of the records that follow. Time does not go back.
  Location& At(model::TimeNs time) {
    if (gap_end_ && *gap_end_ <= time) EndGap(time);
    now_ = std::max(now_, time);
    return *this;
  }

  // With one of OTF2_EvtWriter_*.
  template <typename Function, typename... Arguments>
  void Write(Function function, Arguments... arguments) {
    WriteWith(nullptr, function, arguments...);
  }

  // This empties `attributes`.
  template <typename Function, typename... Arguments>
  void WriteWith(OTF2_AttributeList* attributes, Function function, Arguments... arguments) {
    archive_.Call(function, writer_, attributes, static_cast<OTF2_TimeStamp>(now_), arguments...);
  }

  // A gap is a time in which the measurement was off. Gaps that overlap become one.
  void BeginGap(OTF2_AttributeList* attributes, model::TimeNs end) {
    const model::TimeNs last = std::max(end, gap_end_.value_or(0));
    EndGap(now_);
    WriteWith(attributes, OTF2_EvtWriter_MeasurementOnOff, OTF2_MEASUREMENT_OFF);
    gap_end_ = last;
  }

  void EndGap(model::TimeNs latest) {
    if (!gap_end_) return;
    now_ = std::max(now_, std::min(*gap_end_, latest));
    gap_end_.reset();
    Write(OTF2_EvtWriter_MeasurementOnOff, OTF2_MEASUREMENT_ON);
  }

  uint64_t Close() { return archive_.CloseLocation(id_, writer_); }

 private:
  Archive& archive_;
  const OTF2_LocationRef id_;
  OTF2_EvtWriter* const writer_;
  model::TimeNs now_ = 0;
  std::optional<model::TimeNs> gap_end_;
};

}  // namespace uctrace::exports::otf2
