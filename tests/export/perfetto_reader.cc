// Protobuf's own parser takes the bytes apart. The fields' numbers, types and rules are those of
// Perfetto's reference for TracePacket and its guide to writing TrackEvents by hand.
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <bit>

#include "tests/export/readers.h"

namespace uctrace::test {
namespace {

using google::protobuf::UnknownField;

// A message that may have only the `known` fields.
class Proto {
 public:
  Proto(const std::string& bytes, std::initializer_list<int> known) {
    Require(fields_.ParseFromString(bytes), "a message parses");
    for (int i = 0; i < fields_.field_count(); ++i) {
      const int number = fields_.field(i).number();
      Require(std::ranges::count(known, number) == 1,
              "field " + std::to_string(number) + " is known");
    }
  }

  bool Has(int number) const {
    for (int i = 0; i < fields_.field_count(); ++i) {
      if (fields_.field(i).number() == number) return true;
    }
    return false;
  }

  std::vector<const UnknownField*> All(int number, UnknownField::Type type) const {
    std::vector<const UnknownField*> all;
    for (int i = 0; i < fields_.field_count(); ++i) {
      if (fields_.field(i).number() != number) continue;
      Require(fields_.field(i).type() == type, "a field has its wire type");
      all.push_back(&fields_.field(i));
    }
    return all;
  }

  std::vector<const UnknownField*> Messages(int number) const {
    return All(number, UnknownField::TYPE_LENGTH_DELIMITED);
  }
  uint64_t Integer(int number) const { return One(number, UnknownField::TYPE_VARINT).varint(); }
  double Double(int number) const {
    return std::bit_cast<double>(One(number, UnknownField::TYPE_FIXED64).fixed64());
  }
  const std::string& Bytes(int number) const {
    return One(number, UnknownField::TYPE_LENGTH_DELIMITED).length_delimited();
  }

 private:
  const UnknownField& One(int number, UnknownField::Type type) const {
    const auto all = All(number, type);
    Require(all.size() == 1, "field " + std::to_string(number) + " is there once");
    return *all[0];
  }

  google::protobuf::UnknownFieldSet fields_;
};

class Reader {
 public:
  Timeline Read(const std::string& bytes) {
    const Proto trace(bytes, {1});
    for (const UnknownField* packet : trace.Messages(1)) {
      ReadPacket(Proto(packet->length_delimited(), {8, 10, 11, 12, 13, 60, 87}));
    }
    timeline_.Finish();
    return std::move(timeline_);
  }

 private:
  using Interned = std::map<std::pair<int, uint64_t>, std::string>;  // By table and iid.

  struct Track {
    std::string process;
    std::string name;
    bool is_counter = false;
  };

  void ReadPacket(const Proto& packet) {
    const uint64_t sequence = packet.Integer(10);
    Require(sequence != 0, "a packet names its sequence");
    const uint64_t flags = packet.Has(13) ? packet.Integer(13) : 0;
    if ((flags & 1) != 0) sequences_[sequence] = {};
    if (packet.Has(60)) ReadTrack(Proto(packet.Bytes(60), {1, 2, 3, 4, 5, 8, 12, 19, 20}));
    if (!packet.Has(11)) return;
    Require((flags & 2) != 0 && sequences_.contains(sequence), "interning follows a clearing");
    Interned& interned = sequences_[sequence];
    const Proto fresh(packet.Has(12) ? packet.Bytes(12) : "", {1, 2, 3, 29});
    for (const int table : {1, 2, 3, 29}) {
      for (const UnknownField* field : fresh.Messages(table)) {
        const Proto entry(field->length_delimited(), {1, 2});
        Require(entry.Integer(1) != 0 &&
                    interned.emplace(std::pair(table, entry.Integer(1)), entry.Bytes(2)).second,
                "an iid is above 0 and defined once");
      }
    }
    ReadEvent(Proto(packet.Bytes(11), {3, 4, 9, 10, 11, 44, 47, 48}),
              static_cast<int64_t>(packet.Integer(8)), interned);
  }

  void ReadTrack(const Proto& descriptor) {
    Track track;
    if (descriptor.Has(3)) {
      const Proto process(descriptor.Bytes(3), {1, 3, 6, 8});
      track = {process.Bytes(6)};
      Require(pids_.emplace(process.Integer(1), track.process).second, "a pid has one track");
      timeline_.processes[static_cast<int64_t>(descriptor.Integer(12))] = track.process;
    } else if (descriptor.Has(4)) {
      const Proto thread(descriptor.Bytes(4), {1, 2, 3, 5});
      track = {pids_.at(thread.Integer(1)), thread.Bytes(5)};
      Require(tids_.insert(thread.Integer(2)).second, "a tid has one track");
    } else if (descriptor.Has(8)) {
      track = {tracks_.at(descriptor.Integer(5)).process, descriptor.Bytes(2), true};
    }
    Require(tracks_.emplace(descriptor.Integer(1), track).second, "a uuid is unique");
  }

  void ReadEvent(const Proto& event, int64_t time, const Interned& interned) {
    enum : uint64_t { kBegin = 1, kEnd = 2, kInstant = 3, kCounter = 4 };
    const uint64_t type = event.Integer(9);
    const uint64_t uuid = event.Integer(11);
    const Track& track = tracks_.at(uuid);
    Require(type >= kBegin && type <= kCounter && track.is_counter == (type == kCounter),
            "counters, and only they, are on counter tracks");
    if (type == kEnd) return timeline_.End(uuid, time);
    if (type == kCounter) {
      return timeline_.counters[track.process + "/" + track.name].push_back(event.Double(44));
    }
    Row arguments = {{"category", interned.at({1, event.Integer(3)})}};
    for (const UnknownField* field : event.Messages(4)) {
      const Proto argument(field->length_delimited(), {1, 4, 5, 6, 17});
      std::string& value = arguments[interned.at({3, argument.Integer(1)})];
      if (argument.Has(4)) value = std::to_string(static_cast<int64_t>(argument.Integer(4)));
      if (argument.Has(5)) value = std::to_string(argument.Double(5));
      if (argument.Has(6)) value = argument.Bytes(6);
      if (argument.Has(17)) value = interned.at({29, argument.Integer(17)});
    }
    const size_t slice = timeline_.Begin(
        uuid, {track.process, track.name, interned.at({2, event.Integer(10)}), time, 0, arguments});
    for (const int field : {47, 48}) {
      for (const UnknownField* flow : event.All(field, UnknownField::TYPE_FIXED64)) {
        timeline_.AddFlowEnd(flow->fixed64(), slice, field == 47);
      }
    }
    if (type == kInstant) timeline_.End(uuid, time);
  }

  Timeline timeline_;
  std::map<uint64_t, Interned> sequences_;
  std::map<uint64_t, Track> tracks_;
  std::map<uint64_t, std::string> pids_;
  std::set<uint64_t> tids_;
};

}  // namespace

Timeline ReadPerfetto(const std::string& bytes) { return Reader().Read(bytes); }

}  // namespace uctrace::test
