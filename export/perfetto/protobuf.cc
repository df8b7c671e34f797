// Perfetto's own format: a Trace of TracePackets that hold TrackDescriptors and TrackEvents.
// Each process is one sequence of packets, with interned texts of its own.
#include <deque>
#include <unordered_map>

#include "export/formats.h"
#include "export/perfetto/tracks.h"
#include "export/perfetto/wire.h"

namespace uctrace::exports {
namespace perfetto {
namespace {

// The numbers of fields and values in perfetto_trace.proto, by message.
// clang-format off
struct Trace { enum : uint32_t { kPacket = 1 }; };
struct TracePacket {
  enum : uint32_t { kTimestamp = 8, kTrustedPacketSequenceId = 10, kTrackEvent = 11,
                    kInternedData = 12, kSequenceFlags = 13, kTrackDescriptor = 60,
                    kFirstPacketOnSequence = 87 };
  enum : uint32_t { kIncrementalStateCleared = 1, kNeedsIncrementalState = 2 };
};
struct TrackDescriptor {
  enum : uint32_t { kUuid = 1, kName = 2, kProcess = 3, kThread = 4, kParentUuid = 5, kCounter = 8,
                    kSiblingOrderRank = 12, kProcessOrdering = 19, kThreadOrdering = 20 };
  enum : uint32_t { kOrderingExplicit = 1 };
};
struct ProcessDescriptor {
  enum : uint32_t { kPid = 1, kLegacySortIndex = 3, kProcessName = 6, kProcessLabels = 8 };
};
struct ThreadDescriptor {
  enum : uint32_t { kPid = 1, kTid = 2, kLegacySortIndex = 3, kThreadName = 5 };
};
struct TrackEvent {
  enum : uint32_t { kCategoryIids = 3, kDebugAnnotations = 4, kType = 9, kNameIid = 10,
                    kTrackUuid = 11, kDoubleCounterValue = 44, kFlowIds = 47,
                    kTerminatingFlowIds = 48 };
  enum : uint32_t { kSliceBegin = 1, kSliceEnd = 2, kInstant = 3, kCounter = 4 };
};
struct DebugAnnotation {
  enum : uint32_t { kNameIid = 1, kIntValue = 4, kDoubleValue = 5, kStringValue = 6,
                    kStringValueIid = 17 };
};
struct InternedData {
  enum : uint32_t { kEventCategories = 1, kEventNames = 2, kDebugAnnotationNames = 3,
                    kDebugAnnotationStringValues = 29 };
  enum : uint32_t { kIid = 1, kText = 2 };  // In an entry of any of those.
};
// clang-format on

// In the order of Mark::Type.
constexpr std::array kTypes = {TrackEvent::kSliceBegin, TrackEvent::kSliceEnd, TrackEvent::kInstant,
                               TrackEvent::kCounter};

// Past this, a sequence starts its texts afresh.
constexpr size_t kMostInterned = 1 << 16;

class ProtobufEncoder : public Encoder {
 public:
  explicit ProtobufEncoder(os::OutputFile& file) : file_(file) {
    // Track 0 is the root of all.
    Packet([&] {
      wire_.Message(TracePacket::kTrackDescriptor, [&] {
        wire_.Integer(TrackDescriptor::kUuid, 0);
        wire_.Integer(TrackDescriptor::kProcessOrdering, TrackDescriptor::kOrderingExplicit);
        wire_.Integer(TrackDescriptor::kThreadOrdering, TrackDescriptor::kOrderingExplicit);
      });
    });
  }

  void Add(const Track& track) override {
    if (track.kind == Track::Kind::kProcess) {
      ++sequence_;
      ClearTexts(/*first=*/true);
    }
    Packet([&] { wire_.Message(TracePacket::kTrackDescriptor, [&] { Describe(track); }); });
  }

  void Add(const Track& track, const Mark& mark) override {
    if (texts_.size() >= kMostInterned) ClearTexts(/*first=*/false);
    Packet([&] {
      wire_.Integer(TracePacket::kTimestamp, mark.time);
      wire_.Integer(TracePacket::kSequenceFlags, TracePacket::kNeedsIncrementalState);
      wire_.Message(TracePacket::kTrackEvent, [&] { Describe(track, mark); });
      if (!fresh_.bytes().empty()) wire_.Bytes(TracePacket::kInternedData, fresh_.bytes());
      fresh_.Clear();
    });
  }

  bool failed() const override { return file_.failed(); }

 private:
  template <typename Fill>
  void Packet(const Fill& fill) {
    wire_.Message(Trace::kPacket, [&] {
      wire_.Integer(TracePacket::kTrustedPacketSequenceId, sequence_);
      fill();
    });
    file_.Write(wire_.bytes());
    wire_.Clear();
  }

  void ClearTexts(bool first) {
    for (auto& table : tables_) table.clear();
    texts_.clear();
    Packet([&] {
      wire_.Integer(TracePacket::kSequenceFlags, TracePacket::kIncrementalStateCleared);
      if (first) wire_.Integer(TracePacket::kFirstPacketOnSequence, 1);
    });
  }

  // `table` is a field of InternedData.
  uint64_t Intern(uint32_t table, std::string_view text) {
    auto& known = tables_[table];
    if (const auto found = known.find(text); found != known.end()) return found->second;
    const uint64_t iid = known.size() + 1;
    known.emplace(texts_.emplace_back(text), iid);
    fresh_.Message(table, [&] {
      fresh_.Integer(InternedData::kIid, iid);
      fresh_.Bytes(InternedData::kText, text);
    });
    return iid;
  }

  void Describe(const Track& track) {
    wire_.Integer(TrackDescriptor::kUuid, track.id);
    wire_.Integer(TrackDescriptor::kSiblingOrderRank, track.order);
    switch (track.kind) {
      case Track::Kind::kProcess:
        return wire_.Message(TrackDescriptor::kProcess, [&] {
          wire_.Integer(ProcessDescriptor::kPid, track.pid);
          wire_.Integer(ProcessDescriptor::kLegacySortIndex, track.order);
          wire_.Bytes(ProcessDescriptor::kProcessName, track.name);
          wire_.Bytes(ProcessDescriptor::kProcessLabels, track.label);
        });
      case Track::Kind::kThread:
        return wire_.Message(TrackDescriptor::kThread, [&] {
          wire_.Integer(ThreadDescriptor::kPid, track.pid);
          wire_.Integer(ThreadDescriptor::kTid, track.tid);
          wire_.Integer(ThreadDescriptor::kLegacySortIndex, track.order);
          wire_.Bytes(ThreadDescriptor::kThreadName, track.name);
        });
      case Track::Kind::kCounter:
        wire_.Integer(TrackDescriptor::kParentUuid, track.parent);
        wire_.Bytes(TrackDescriptor::kName, track.name);
        return wire_.Bytes(TrackDescriptor::kCounter, "");
    }
  }

  void Describe(const Track& track, const Mark& mark) {
    wire_.Integer(TrackEvent::kType, kTypes[static_cast<size_t>(mark.type)]);
    wire_.Integer(TrackEvent::kTrackUuid, track.id);
    if (mark.type == Mark::Type::kEnd) return;
    if (mark.type == Mark::Type::kCounter) {
      return wire_.Double(TrackEvent::kDoubleCounterValue, mark.value);
    }
    wire_.Integer(TrackEvent::kCategoryIids, Intern(InternedData::kEventCategories, mark.category));
    wire_.Integer(TrackEvent::kNameIid, Intern(InternedData::kEventNames, mark.name));
    for (const Argument& argument : mark.arguments) {
      wire_.Message(TrackEvent::kDebugAnnotations, [&] { Describe(argument); });
    }
    if (mark.flow_out != 0) wire_.Fixed64(TrackEvent::kFlowIds, mark.flow_out);
    if (mark.flow_in != 0) wire_.Fixed64(TrackEvent::kTerminatingFlowIds, mark.flow_in);
  }

  void Describe(const Argument& argument) {
    wire_.Integer(DebugAnnotation::kNameIid,
                  Intern(InternedData::kDebugAnnotationNames, argument.name));
    if (const auto* whole = std::get_if<int64_t>(&argument.value)) {
      return wire_.Integer(DebugAnnotation::kIntValue, *whole);
    }
    if (const auto* real = std::get_if<double>(&argument.value)) {
      return wire_.Double(DebugAnnotation::kDoubleValue, *real);
    }
    const auto text = std::get<std::string_view>(argument.value);
    if (!argument.recurs) return wire_.Bytes(DebugAnnotation::kStringValue, text);
    wire_.Integer(DebugAnnotation::kStringValueIid,
                  Intern(InternedData::kDebugAnnotationStringValues, text));
  }

  os::OutputFile& file_;
  Wire wire_;
  Wire fresh_;             // The InternedData of the current packet.
  uint32_t sequence_ = 2;  // 1 is that of Perfetto's tracing service.
  std::deque<std::string> texts_;
  std::array<std::unordered_map<std::string_view, uint64_t>,
             InternedData::kDebugAnnotationStringValues + 1>
      tables_;
};

}  // namespace
}  // namespace perfetto

Tally WritePerfetto(const Input& input, os::OutputFile& file) {
  perfetto::ProtobufEncoder encoder(file);
  return perfetto::Encode(input, encoder);
}

}  // namespace uctrace::exports
