// A layer that no reader was built with, from the segment's writer to every view of its dump.
#include <gmock/gmock.h>

#include "model/facts.h"
#include "os/fd.h"
#include "recorder/packing.h"
#include "recorder/reader/outline.h"
#include "recorder/ring_writer.h"
#include "recorder/table_writer.h"
#include "store/store.h"
#include "store/trace/attach.h"
#include "store/trace/writer.h"
#include "tests/export/readers.h"
#include "tests/report/browser.h"
#include "tests/support/ask.h"
#include "tests/support/isolated_test.h"

namespace uctrace::test {
namespace {

using abi::Table;
using nlohmann::json;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Pair;

constexpr Layer kTape{9};
constexpr Layer kUnnamed{10};
constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint32_t kRingCapacity = 8192;

enum Op : uint16_t { kBarrier = 1, kWrite = 2, kOfUnnamedLayer = 3 };

// A rank whose ticks are nanoseconds. Each op has the site of the same number.
class OtherLayer : public IsolatedTest {
 protected:
  OtherLayer() {
    Require(segment_.Create(1 << 24) == 0, "a segment can be made");
    abi::Header& header = segment_.header();
    header.clock = abi::Clock::kMonotonicNs;
    header.start = {0, 0, 1'700'000'000 * kSecond};
    header.rank = 0;
    header.world_size = 1;
    header.mpi_phase = MpiPhase::kFinalized;
    Add(Table::kLayers, abi::LayerRow{"mpi", Layer::kMpi});
    Add(Table::kLayers, abi::LayerRow{"tape", kTape});
    const abi::OpRow ops[] = {{"MPI_Barrier", Layer::kMpi, OpKind::kCollective},
                              {"tape_write", kTape, OpKind::kSend},
                              {"mystery", kUnnamed, OpKind::kOther}};
    recorder::TableWriter<abi::OpRow>(segment_, Table::kOps).TryAddAll(ops);
    for (const Op op : {kBarrier, kWrite, kOfUnnamedLayer}) {
      sites_[op] =
          Add(Table::kSites, abi::SiteRow{.return_address = uint64_t{16} * op, .op = op}, 1);
      Require(newest_id_ == op, "a site has its op's number");
    }
    SetFact(fact::kHost, "node");
    SetFact("layer.tape", fact::kRecorded);
    Add(Table::kThread, abi::ThreadRow{.tid = header.pid}, 1);
    Require(ring_.TryCreate(segment_, kRingCapacity, 1), "a ring can be made");
    Call(kBarrier, kSecond, 0);
    Call(kWrite, 2 * kSecond, 4096);
    Call(kBarrier, kSecond, 0);
  }

  template <typename Row>
  Row* Add(Table table, const Row& row, uint32_t thread = 0) {
    abi::ChunkHeader* chunk = segment_.TryAppend(table, sizeof row, 1, thread);
    *recorder::RowsOf<Row>(chunk) = row;
    chunk->used = 1;
    newest_id_ = chunk->first_id;
    return recorder::RowsOf<Row>(chunk);
  }

  void SetFact(const std::string& key, const std::string& value) {
    const auto id_of = [&](const std::string& text) {
      return strings_.TryAddAll({text.c_str(), text.size() + 1}).id;
    };
    Add(Table::kFacts, abi::FactRow{id_of(key), id_of(value)});
  }

  void Call(Op op, uint64_t ticks, uint64_t bytes) {
    abi::Record record{now_, op, 0, 0, op, ++calls_, bytes};
    record.mpi = {ticks, op == kBarrier ? kWorldComm : kNoComm, kNoPeer, kNoTag};
    ring_.Append(abi::PackMpi(record));
    ++sites_[op]->count;
    sites_[op]->ticks += ticks;
    sites_[op]->bytes += bytes;
    now_ += ticks + 1000;
  }

  std::filesystem::path Dump(const std::filesystem::path& trace = {}) {
    const os::ScopedFd file(segment_.OpenForReader());
    recorder::Snapshot snapshot =
        *recorder::TakeSnapshot(file.get(), recorder::Parts::kTablesAndRings);
    snapshot.taken = {now_, now_, snapshot.header.start.realtime_ns + now_};
    model::Process process = *recorder::Decode(snapshot);
    const auto end = static_cast<model::TimeNs>(snapshot.taken.realtime_ns);
    process.dump = {.kind = model::DumpKind::kExit,
                    .reason = model::DumpReason::kEnded,
                    .time = end,
                    .pid = process.own_pid,
                    .death = model::Death{.exit_code = 0, .time = end}};
    return trace.empty() ? *store::Publish(work(), snapshot, process, "")
                         : *store::PublishWithTrace(work(), snapshot, process, "", trace);
  }

  std::string Export(const std::string& format, const Argv& flags = {}) {
    const Outcome outcome = Ctl(Concat({{"export", work(), "--format", format, "-o", "-"}, flags}));
    EXPECT_TRUE(outcome.ok()) << outcome;
    return outcome.out;
  }

  std::vector<std::string> LayersOfEvents(const Argv& flags = {}) {
    std::vector<std::string> layers;
    const json answer = Ask(Concat({{"events", work()}, flags}));
    for (const json& event : answer["events"]) layers.push_back(event["layer"]);
    return layers;
  }

  recorder::Segment segment_;
  recorder::TableWriter<char> strings_{segment_, Table::kStrings};
  recorder::RingWriter<abi::RingRecord> ring_;
  std::map<Op, abi::SiteRow*> sites_;
  uint32_t newest_id_ = 0;
  uint32_t calls_ = 0;
  uint64_t now_ = kSecond;
};

TEST_F(OtherLayer, HasItsNameInEvents) {
  Dump();
  EXPECT_THAT(LayersOfEvents(), ElementsAre("mpi", "tape", "mpi"));
  EXPECT_THAT(LayersOfEvents({"--layer", "mpi"}), ElementsAre("mpi", "mpi"));
  const json events = Ask({"events", work(), "--layer", "Tape"})["events"];
  ASSERT_EQ(events.size(), 1);
  EXPECT_EQ(events[0]["name"], "tape_write");
  EXPECT_EQ(events[0]["bytes"], 4096);
  EXPECT_EQ(events[0]["duration_ns"], 2 * kSecond);
  EXPECT_THAT(Ctl({"events", work()}).out,
              testing::ContainsRegex("tape: tape_write +4.0 KiB .*took 2.0 s"));
  const Outcome misspelt = Ctl({"events", work(), "--layer", "tap"});
  EXPECT_EQ(misspelt.exit_code, 2);
  EXPECT_THAT(misspelt.err, HasSubstr("mpi, ucp, uct, application, tape"));
}

TEST_F(OtherLayer, HasItsOwnTotalsAndIsNoConcernOfTheMpiRules) {
  Dump();
  const json stats = Ask({"stats", work()});
  ASSERT_EQ(stats["other_layers"].size(), 1);
  EXPECT_EQ(stats["other_layers"][0]["layer"], "tape");
  EXPECT_EQ(stats["other_layers"][0]["calls"],
            json::parse(R"([{"rank": 0, "name": "tape_write", "count": 1, "seconds": 2.0,
                             "fruitless": 0, "bytes": 4096}])"));
  EXPECT_EQ(stats["calls"].size(), 1);
  EXPECT_EQ(stats["losses"][0]["malformed"], 0);
  EXPECT_THAT(Ctl({"stats", work()}).out, HasSubstr("tape calls"));
  const json diagnosis = Ask({"diagnose", work()});
  EXPECT_EQ(diagnosis["verdict"], "healthy");
  EXPECT_EQ(diagnosis["findings"], json::array());
}

TEST_F(OtherLayer, HasItsOwnFiles) {
  const std::filesystem::path dump = Dump();
  EXPECT_THAT(ReadFile(dump / "schedule_tracer_tape.txt"),
              testing::AllOf(HasSubstr("1 tape record"), HasSubstr("tape_write")));
  EXPECT_EQ(json::parse(ReadFile(dump / "manifest.json"))["layers"]["tape"], fact::kRecorded);
  ASSERT_TRUE(std::filesystem::remove(dump / "schedule_tracer_tape.bin"));
  EXPECT_THAT(LayersOfEvents(), ElementsAre("mpi", "mpi"));
  EXPECT_THAT(Ctl({"events", work()}).err, HasSubstr("its tape records are missing"));
}

TEST_F(OtherLayer, SaysWhyItWasNotRecorded) {
  SetFact("layer.tape", "the drive is too old");
  Dump();
  EXPECT_THAT(Ctl({"stats", work()}).err, HasSubstr("tape was not recorded: the drive is too old"));
}

TEST_F(OtherLayer, ThatHasNoNameIsCountedAsMalformed) {
  Add(Table::kLayers, abi::LayerRow{"mpi", kUnnamed});
  Call(kOfUnnamedLayer, 1, 0);
  Dump();
  EXPECT_THAT(LayersOfEvents(), ElementsAre("mpi", "tape", "mpi"));
  EXPECT_THAT(Ctl({"events", work()}).err, HasSubstr("1 record made no sense"));
}

TEST_F(OtherLayer, HasItsNameInEveryExport) {
  Dump();
  EXPECT_THAT(
      ReadCsv(Export("csv", {"--layer", "tape"})),
      ElementsAre(IsSupersetOf({Pair("layer", "tape"), Pair("name", "tape_write"),
                                Pair("bytes", "4096"), Pair("duration_ns", "2000000000")})));

  const Timeline timeline = ReadPerfetto(Export("perfetto"));
  ASSERT_THAT(timeline.Paths("rank 0"), ElementsAre("MPI_Barrier", "tape_write", "MPI_Barrier"));
  EXPECT_THAT(timeline.slices[1].arguments, Contains(Pair("duration_ns", "2000000000")));
  ASSERT_TRUE(Ctl({"export", work(), "-o", "job.json"}).ok());
  EXPECT_THAT(ReadFile("job.json"), HasSubstr(R"("cat":"tape")"));

  ASSERT_TRUE(Ctl({"export", work(), "-o", "job.otf2"}).ok());
  EXPECT_THAT(ReadOtf2("job.otf2").definitions,
              testing::ContainsRegex("REGION[^\n]*\"tape_write\"[^\n]*File: \"tape\""));
}

TEST_F(OtherLayer, IsWholeInATrace) {
  const os::ScopedFd file(segment_.OpenForReader());
  const model::Process outline = *recorder::ReadOutline(file.get());
  EXPECT_EQ(outline.op(kWrite).other_layer, "tape");
  auto writer = store::TraceWriter::Open(
      file.get(), outline, std::move(*store::File::OpenToAppend(scratch() / "trace")));
  for (uint32_t call = 1; call <= 2 * kRingCapacity; ++call) {
    Call(kWrite, 1000, 1);
    if (call % 1024 != 0) continue;
    ASSERT_TRUE(writer->Drain([](uint64_t /*bytes*/) { return true; }));
  }
  Dump(scratch() / "trace");
  EXPECT_EQ(ReadCsv(Export("csv", {"--layer", "tape"})).size(), 2 * kRingCapacity + 1);
}

#ifdef UCTRACE_HAS_BROWSER
TEST_F(OtherLayer, HasItsOwnLaneInTheReport) {
  Dump();
  const Outcome checked = CheckReport(work(), "otherLayer");
  EXPECT_TRUE(checked.ok()) << checked;
}
#endif

}  // namespace
}  // namespace uctrace::test
