// Writing and reading traces, with a made-up process whose whole history the test knows.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cstring>
#include <random>
#include <set>

#include "os/fd.h"
#include "recorder/abi_application.h"
#include "recorder/reader/outline.h"
#include "store/catalog/process_history.h"
#include "store/format/layout.h"
#include "store/store.h"
#include "store/trace/attach.h"
#include "store/trace/codec.h"
#include "store/trace/writer.h"
#include "tests/support/files.h"
#include "tests/support/sample_rank.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using model::Event;
using model::GapCause;
using testing::ElementsAre;
using testing::HasSubstr;
using Company = store::ProcessHistory::Company;

// Like real ones, they mostly repeat an earlier row with a few changes.
std::vector<std::byte> RandomRows(size_t records, size_t row_size, std::mt19937_64& random) {
  std::vector<std::byte> rows(records * row_size);
  for (size_t row = 0; row < records; ++row) {
    std::byte* bytes = &rows[row * row_size];
    if (row > 0) std::memcpy(bytes, &rows[random() % row * row_size], row_size);
    for (size_t changes = random() % 8 == 0 ? row_size : random() % 3; changes > 0; --changes) {
      bytes[random() % row_size] = static_cast<std::byte>(random() % 2 == 0 ? 0xff : random());
    }
  }
  return rows;
}

TEST(Codec, GivesBackAnyRowsAndRefusesOrSurvivesAnyChange) {
  std::mt19937_64 random(7);
  for (int round = 0; round < 60; ++round) {
    const uint32_t row_size = 64 + (round % 3 == 0 ? random() % 1025 : 0);
    const uint32_t most = store::MostRecordsOf(row_size);
    const uint32_t records = round < 6 ? most : 1 + random() % 200;
    const std::vector<std::byte> rows = RandomRows(records, row_size, random);
    const std::string body = *store::EncodeRows(rows, row_size);
    std::vector<std::byte> decoded;
    ASSERT_TRUE(store::DecodeRows(body, records, row_size, decoded)) << round;
    ASSERT_TRUE(decoded == rows) << round;
    EXPECT_FALSE(store::DecodeRows(body, records + 1, row_size, decoded));
    for (int mutant = 0; mutant < 20; ++mutant) {
      const Status read = store::DecodeRows(Mutated(body, random), records, row_size, decoded);
      ASSERT_TRUE(!read || decoded == rows) << round;
    }
  }
}

TEST(TraceWriter, WaitsForAnObjectsUnfinishedRowUntilItsRingIsHalfFull) {
  struct Row {
    abi::Record record{};
    uint64_t payload = 0;
  };
  const ScratchDirectory scratch;
  const os::ScopedFd segment(memfd_create("segment", 0));
  const auto kept_after = [&](uint64_t begun, uint64_t unfinished) {
    std::vector<Row> rows(begun);
    for (uint64_t position = 0; position < begun; ++position) {
      abi::Record& record = rows[position].record;
      if (position != unfinished) record.application.value = abi::Seal(position, record, {});
    }
    SegmentBuilder rank;
    const std::span bytes = std::as_bytes(std::span(rows));
    rank.snapshot().chunks.push_back(
        {{.used = begun, .table = abi::Table::kRing, .row_size = sizeof(Row), .capacity = 128},
         {bytes.begin(), bytes.end()}});
    const std::string image = rank.Image();
    EXPECT_EQ(pwrite(segment.get(), image.data(), image.size(), 0), image.size());
    auto writer = store::TraceWriter::Open(segment.get(), *recorder::ReadOutline(segment.get()),
                                           std::move(*store::File::OpenToAppend(scratch / "t")));
    EXPECT_TRUE(writer->Drain([](uint64_t /*bytes*/) { return true; }));
    EXPECT_FALSE(writer->has_backlog());
    const Result<store::File> file = store::File::OpenToRead(scratch / "t");
    return store::FindProgress(*file, file->size(), SegmentBuilder::kStartTime).rings.at(0).kept;
  };
  EXPECT_EQ(kept_after(20, 19), 19);
  EXPECT_EQ(kept_after(40, 19), 19);
  EXPECT_EQ(kept_after(45, 41), 41);
  EXPECT_EQ(kept_after(110, 41), 110);
}

struct Story {
  std::vector<Event> events;
  std::map<GapCause, uint64_t> missing;
  std::set<std::pair<uint16_t, uint64_t>> in_gaps;  // Thread and position.
  std::vector<std::string> problems;
};

auto Essence(const Event& e) {
  return std::tuple(e.time, e.thread, e.position, e.tid, e.op, e.duration, e.bytes, e.flags);
}

// Two threads make calls, of which some last for many blocks. The first has an unfinished one.
class TracedRank : public testing::Test {
 protected:
  TracedRank() {
    rank_.AddWorld();
    rank_.AddThread({.sequence = abi::kThreadInside, .call = rank_.Call(site_, 500'000'000'000)});
    rank_.AddThread({.tid = 77});
    Restart();
  }

  void Append(const abi::Record& record, uint32_t slot) {
    rank_.Append(record, slot);
    const auto bytes = std::as_bytes(std::span(&record, 1));
    all_[slot - 1].insert(all_[slot - 1].end(), bytes.begin(), bytes.end());
  }

  void Work(int steps) {
    for (; steps > 0; --steps) {
      const uint32_t slot = 1 + (random_() % 4 == 0 ? 1 : 0);
      auto& [call, effects] = open_[slot - 1];
      now_ += 1 + random_() % 50;
      if (effects < 0 && slot == 2 && random_() % 100 == 0) {
        abi::Record change{now_, thread_change_};
        change.mpi.extra = 100 + random_() % 100;
        Append(change, slot);
      } else if (effects < 0) {
        call = rank_.Call(site_, now_, 0, 0, random_() % 999);
        effects = random_() % 400 == 0 ? 2000 : static_cast<int>(random_() % 3);
      } else if (effects-- > 0) {
        Append({now_, effect_, 0, 0, site_, call.call, 8}, slot);
      } else {
        call.mpi.duration = now_ - call.time;
        Append(call, slot);
      }
    }
  }

  void ShowSegment() {
    const std::string image = rank_.Image();
    ASSERT_EQ(pwrite(segment_.get(), image.data(), image.size(), 0), image.size());
  }

  void Restart() {
    ShowSegment();
    writer_.emplace(
        std::move(*store::TraceWriter::Open(segment_.get(), *recorder::ReadOutline(segment_.get()),
                                            std::move(*store::File::OpenToAppend(growing_)))));
  }

  void WorkAndDrain(int rounds, uint64_t limit = UINT64_MAX) {
    for (; rounds > 0; --rounds) {
      Work(300);
      ShowSegment();
      ASSERT_TRUE(writer_->Drain([&](uint64_t bytes) { return (taken_ += bytes) <= limit; }));
    }
  }

  fs::path Dump() {
    model::Process process = rank_.Decode();
    return *store::PublishWithTrace(scratch_ / "work", rank_.snapshot(), process, "", growing_);
  }

  // As if the rings had been large enough.
  std::vector<Event> Truth() {
    recorder::Snapshot whole = rank_.snapshot();
    for (recorder::Chunk& ring : whole.chunks) {
      if (ring.header.table != abi::Table::kRing) continue;
      ring.rows = all_[ring.header.thread - 1];
      ring.first_position = 0;
    }
    return recorder::Decode(whole)->events;
  }

  static Story Read(store::ProcessHistory& history) {
    Story story;
    std::map<uint16_t, uint64_t> furthest;
    for (store::HistoryPiece piece; history.Next(piece);) {
      EXPECT_LT(piece.events.size(), 3 * store::kMostBlockRecords);
      for (const model::Gap& gap : piece.gaps) {
        EXPECT_LE(gap.start, gap.end);
        const bool in_time = gap.cause == GapCause::kDamaged
                                 ? story.events.empty() || story.events.back().time <= gap.end
                                 : furthest[gap.thread] <= gap.position;
        EXPECT_TRUE(in_time) << "the gap at " << gap.position << " is told too late";
        story.missing[gap.cause] += gap.records;
        for (uint64_t i = 0; i < gap.records; ++i) {
          EXPECT_TRUE(story.in_gaps.emplace(gap.thread, gap.position + i).second);
        }
      }
      for (const Event& event : piece.events) {
        furthest[event.thread] = std::max(furthest[event.thread], event.position);
        story.events.push_back(event);
      }
    }
    for (const auto& problem : history.TakeProblems()) story.problems.push_back(problem.message);
    return story;
  }

  // Every event is there, in its order, unless a gap accounts for it.
  Story Verified(const fs::path& dump, const std::vector<Event>& truth,
                 Company company = Company::kAlone) {
    Story story = Read(*store::ProcessHistory::Open(dump, company));
    auto found = story.events.begin();
    for (Event event : truth) {
      if (story.in_gaps.contains({event.thread, event.position})) continue;
      if (found == story.events.end()) return ADD_FAILURE() << "it ends early", story;
      // The record that names a thread may have been in a gap.
      if (!story.missing.empty()) event.tid = found->tid;
      if (Essence(event) != Essence(*found)) {
        EXPECT_EQ(Essence(event), Essence(*found));
        return story;
      }
      ++found;
    }
    EXPECT_TRUE(found == story.events.end());
    return story;
  }

  static model::TraceSummary SummaryOf(const fs::path& dump) {
    return store::Scan({dump})->jobs.at(0).dumps.at(0).trace.value();
  }

  const ScratchDirectory scratch_;
  const fs::path growing_ = scratch_ / "growing";
  std::mt19937_64 random_{11};

 private:
  SegmentBuilder rank_;
  const uint32_t site_ = rank_.Site("MPI_Allreduce", "app.c", 1);
  const uint16_t effect_ = SegmentBuilder::Op("uct_ep_am_bcopy");
  const uint16_t thread_change_ = SegmentBuilder::Op("thread_change");
  const os::ScopedFd segment_{memfd_create("segment", 0)};
  std::optional<store::TraceWriter> writer_;
  std::array<std::vector<std::byte>, 2> all_;
  std::array<std::pair<abi::Record, int>, 2> open_ = {{{{}, -1}, {{}, -1}}};
  uint64_t now_ = 1000;
  uint64_t taken_ = 0;
};

TEST_F(TracedRank, IsWholeAndInOrderAlsoInADumpThatTheTraceHasOutgrown) {
  WorkAndDrain(60);
  const fs::path early = Dump();
  const std::vector<Event> truth = Truth();
  WorkAndDrain(20);
  EXPECT_GT(fs::file_size(early / store::kTraceFile), SummaryOf(early).bytes);
  EXPECT_EQ(SummaryOf(early).missing, 0);
  EXPECT_EQ(store::LoadProcess(early, recorder::Parts::kTables)->losses.overwritten, 0);
  for (const Company company : {Company::kAlone, Company::kAmongMany}) {
    EXPECT_THAT(Verified(early, truth, company).missing, ElementsAre());
  }
  EXPECT_THAT(Verified(Dump(), Truth()).missing, ElementsAre());

  auto history = store::ProcessHistory::Open(early);
  const model::TimeNs since = truth[9000].time;
  const model::TimeNs until = truth[9100].time;
  history->Seek(since, until);
  std::vector<Event> part = Read(*history).events;
  EXPECT_LT(part.size(), truth.size() / 3);
  std::erase_if(part, [&](const Event& event) { return event.time < since || event.time > until; });
  EXPECT_TRUE(std::ranges::equal(part, std::span(truth).subspan(9000, 101), {}, Essence, Essence));
}

TEST_F(TracedRank, LosesNothingWhereverItsWriterIsKilled) {
  for (int kill = 0; kill < 25; ++kill) {
    const uint64_t before = fs::file_size(growing_);
    WorkAndDrain(1);
    fs::resize_file(growing_, before + random_() % (fs::file_size(growing_) - before + 1));
    if (kill % 8 == 7) {
      EXPECT_THAT(Verified(Dump(), Truth()).missing, ElementsAre());
    }
    Restart();
    WorkAndDrain(1);
  }
  const Story story = Verified(Dump(), Truth());
  EXPECT_THAT(story.missing, ElementsAre());
  EXPECT_THAT(story.problems, ElementsAre());
}

TEST_F(TracedRank, CountsWhatOutranItAndWhatFoundNoRoom) {
  for (int lap = 0; lap < 3; ++lap) {
    WorkAndDrain(5);
    Work(5000);
  }
  const fs::path outrun = Dump();
  EXPECT_THAT(Verified(outrun, Truth()).missing,
              ElementsAre(std::pair(GapCause::kOutrun, SummaryOf(outrun).missing)));

  const uint64_t limit = fs::file_size(growing_) + 8000;
  WorkAndDrain(40, limit);
  Restart();
  WorkAndDrain(2);
  EXPECT_LE(fs::file_size(growing_), limit);
  const fs::path full = Dump();
  Story story = Verified(full, Truth());
  EXPECT_TRUE(SummaryOf(full).at_limit);
  EXPECT_GT(story.missing[GapCause::kSizeLimit], 0);
  EXPECT_EQ(story.missing[GapCause::kSizeLimit] + story.missing[GapCause::kOutrun],
            SummaryOf(full).missing);
}

TEST_F(TracedRank, TurnsDamageIntoGaps) {
  WorkAndDrain(20);
  const fs::path dump = Dump();
  const fs::path file = dump / store::kTraceFile;
  const std::vector<Event> truth = Truth();
  const std::string whole = ReadFile(file);
  int noticed = 0;
  for (int round = 0; round < 30; ++round) {
    fs::remove(file);
    WriteFile(file, Mutated(whole, random_));
    Story story = Verified(dump, truth);
    story.missing.erase(GapCause::kDamaged);
    EXPECT_THAT(story.missing, ElementsAre());
    EXPECT_TRUE(story.in_gaps.empty() || !story.problems.empty());
    noticed += story.in_gaps.empty() ? 0 : 1;
  }
  EXPECT_GT(noticed, 15);

  WriteFile(file, std::string(100, 'x') + whole.substr(100));
  EXPECT_LT(Verified(dump, truth).in_gaps.size(), 300) << "only the first block is lost";
  fs::remove(file);
  EXPECT_THAT(Verified(dump, truth).problems, ElementsAre(HasSubstr("trace.bin: No such file")));
}

}  // namespace
}  // namespace uctrace::test
