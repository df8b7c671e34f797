// What all parts of decoding share: turning ids, ticks and enumerations into valid model values.
// Each counts what made no sense in Losses::malformed and gives a harmless value in its place.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/bounds.h"
#include "model/process.h"
#include "recorder/reader.h"
#include "recorder/reader/layers.h"
#include "recorder/reader/table_view.h"

namespace uctrace::recorder {

template <size_t kSize>
std::string FixedText(const char (&text)[kSize]) {
  return {text, strnlen(text, kSize)};
}

class Decoder {
 public:
  // Sets process.ops, and the numbers of its world.
  Decoder(const Snapshot& snapshot, model::Process& process);

  const Snapshot& snapshot() const { return snapshot_; }
  model::Process& process() const { return process_; }

  template <typename Row>
  TableView View(abi::Table table) const {
    return {snapshot_, table, sizeof(Row), process_.losses.malformed};
  }
  const TableView& sites() const { return sites_; }
  const TableView& uct_endpoints() const { return uct_endpoints_; }
  const TableView& ucp_endpoints() const { return ucp_endpoints_; }
  const TableView& gpus() const { return gpus_; }
  const TableView& signatures() const { return signatures_; }

  model::TimeNs Time(uint64_t ticks) const;  // 0 stays 0.
  model::DurationNs Duration(uint64_t ticks) const;
  model::TimeNs now() const { return BoundedNs(snapshot_.taken.realtime_ns); }

  uint32_t Index(const TableView& table, uint32_t id);
  model::OpId Op(uint16_t id) { return static_cast<model::OpId>(Index(ops_, id)); }
  model::SiteId Site(uint32_t id) { return Index(sites_, id); }
  uint8_t Gpu(uint8_t id);
  int32_t Peer(int32_t peer);  // From a rank of its world to one of the job.
  uint16_t Slot(uint32_t thread);
  std::string String(uint32_t id);

  template <typename Enum>
  Enum Checked(Enum value, Enum last, Enum otherwise = Enum{}) {
    if (value <= last) return value;
    CountMalformed();
    return otherwise;
  }
  Reduction Checked(Reduction op) { return Checked(op, Reduction::kNoOp, Reduction::kUser); }

  // False, and counted, if the row was changing.
  bool IsSteady(uint32_t sequence);

  // Empty for a blank record and for one that makes no sense.
  std::optional<model::Event> ToEvent(const abi::Record& record);

  // Rows may share a string or a list, so their copies could take far more memory than the input.
  bool TrySpend(uint64_t bytes);

  void CountMalformed() { ++process_.losses.malformed; }

 private:
  const Snapshot& snapshot_;
  model::Process& process_;
  TableView ops_;
  TableView strings_;
  TableView sites_;
  TableView uct_endpoints_;
  TableView ucp_endpoints_;
  TableView gpus_;
  TableView tag_masks_;
  TableView signatures_;
  uint64_t ns_per_tick_;  // Fixed point.
  uint64_t allowance_;
  int32_t own_world_size_ = 0;
};

// Processes with the same rows get the same object.
std::shared_ptr<const model::OpTable> SharedOpTable(const TableView& ops, OtherLayers layers);

void DecodeProcessTables(Decoder& decoder);
void DecodeChannels(Decoder& decoder);
void DecodeMpiTables(Decoder& decoder);
void DecodeUcxTables(Decoder& decoder);
void DecodeGpuTables(Decoder& decoder);
// Also the requests that they wait for, and their rings.
void DecodeThreads(Decoder& decoder, size_t newest);
void DecodeTimeTables(Decoder& decoder);  // After the threads.

// For those who decode the rings in parts, once the tables are decoded. The first adds to the
// process's events in the order of writing; `tid` has written the last of the rows. The second
// gives the unfinished calls and open poll runs that the snapshot's rings do not hold.
void AppendRecords(Decoder& decoder, const Chunk& ring, int32_t tid, size_t newest = SIZE_MAX);
std::vector<model::Event> OpenCalls(Decoder& decoder);

// `events` holds each thread's events together, in the order in which they were written.
void SortEvents(std::vector<model::Event>& events);

}  // namespace uctrace::recorder
