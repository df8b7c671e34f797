// Makes up a process's segment row by row, in memory, and stores it as a daemon would.
// Link uctrace_segment_builder.
//
//   SegmentBuilder rank(3, 512);
//   const uint32_t site = rank.Site("MPI_Recv", "halo.c", 17);
//   rank.AddWorld();
//   rank.AddThread({.sequence = abi::kThreadInside, .call = rank.Call(site, 1000, 4, 0)});
//   rank.Publish(work, {.reason = model::DumpReason::kStall});
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "model/process.h"
#include "recorder/abi.h"
#include "recorder/reader.h"

namespace uctrace::test {

// A tick is a nanosecond since the process started, which it did at kStartTime.
class SegmentBuilder {
 public:
  static constexpr model::TimeNs kStartTime = 1'700'000'000'000'000'000;
  static constexpr uint64_t kSnapshotTicks = 600'000'000'000;  // Ten minutes later.
  static constexpr uint32_t kRingCapacity = 1024;

  // A rank in a running MPI, with the agent's list of ops and the usual facts. Its pid is
  // 1000 + rank, and 64 ranks share a host.
  explicit SegmentBuilder(int32_t rank = 0, int32_t world_size = 1,
                          std::string_view job_key = "test:job");

  abi::Header& header() { return snapshot_.header; }
  recorder::Snapshot& snapshot() { return snapshot_; }

  // Appends a row that belongs to a thread slot, or to the process, and returns its id.
  template <typename Row>
  uint32_t Add(abi::Table table, const Row& row, uint32_t thread = 0) {
    return AddRows(table, sizeof row, std::as_bytes(std::span(&row, 1)), thread);
  }

  static uint16_t Op(std::string_view name);  // "MPI_Send", "uct_ep_am_short". Throws if unknown.
  uint32_t String(std::string_view text);
  void SetFact(std::string_view key, std::string_view value);

  // A call site of slot 1 in the program, which resolves to this line.
  uint32_t Site(std::string_view op, std::string_view file, uint32_t line, uint64_t count = 1);

  // The record of an MPI call on MPI_COMM_WORLD, with the next call number.
  abi::Record Call(uint32_t site, uint64_t ticks, int32_t peer = kNoPeer, int32_t tag = kNoTag,
                   uint64_t bytes = 0);

  // MPI_COMM_WORLD's row. The caller gives only its collectives.
  void AddWorld(abi::CommRow row = {});

  // A thread with an empty ring. Returns its slot. A tid of 0 stands for the main thread's.
  uint32_t AddThread(abi::ThreadRow row = {});
  void Append(const abi::Record& record, uint32_t slot = 1);

  // The bytes that a writer would have left in shared memory.
  std::string Image() const;

  // With sites resolved. A dump's time and pid are filled in if they are 0. These throw on failure.
  model::Process Decode(model::Dump dump = {}) const;
  std::filesystem::path Publish(const std::filesystem::path& work_path,
                                model::Dump dump = {}) const;

 private:
  uint32_t AddRows(abi::Table table, uint32_t row_size, std::span<const std::byte> rows,
                   uint32_t thread);

  recorder::Snapshot snapshot_{};
  std::map<uint64_t, model::SourceLocation> lines_;  // By return address.
  std::map<uint32_t, uint16_t> site_ops_;
  uint32_t slots_ = 0;
  uint32_t calls_ = 0;
};

}  // namespace uctrace::test
