// The parts of annotations that need no process.
#include <gmock/gmock.h>

#include <array>
#include <bit>
#include <cstring>

#include "analysis/caveats.h"
#include "analysis/diagnosis.h"
#include "analysis/totals/label_totals.h"
#include "analysis/totals/time_use.h"
#include "analysis/totals/timeline.h"
#include "daemon/dump/dump_pace.h"
#include "model/facts.h"
#include "model/text.h"
#include "recorder/abi_application.h"
#include "recorder/reader/record_fields.h"
#include "store/format/layout.h"
#include "store/format/record_files.h"
#include "tests/support/annotated_rank.h"

namespace uctrace::test {
namespace {

using namespace std::chrono_literals;
using recorder::ParseFields;
using testing::ElementsAre;
using testing::HasSubstr;
using Element = recorder::FieldValue::Element;

TEST(RecordFields, AreLaidOutAsTheCompilerDoesAndLoseNothing) {
  const struct {
    char c;
    unsigned long long big;
    signed char small;
    float x, y[2];
    const char* where;
    char name[7];
    short s;
    bool done;
  } record = {'q', ~0ULL, -3, 0.1F, {1e30F, -2}, nullptr, "\",]=\\", -7, true};
  const auto fields = ParseFields(
      "char c; unsigned long long big; signed char small; float x, y[2];\n"
      "const char *where; char name [7], short s, bool done;",
      sizeof record);
  ASSERT_TRUE(fields) << fields.error().message;
  const std::string text = recorder::FieldsText(*fields, std::as_bytes(std::span(&record, 1)));
  EXPECT_EQ(text, R"(c="q", big=18446744073709551615, small=-3, x=0.1, y=[1e+30, -2], where=0x0, )"
                  R"(name="\",]=\\", s=-7, done=1)");
  const std::vector<recorder::FieldValue> values = recorder::ValuesIn(text);
  ASSERT_EQ(values.size(), 9);
  EXPECT_THAT(values[1].elements, ElementsAre(Element(UINT64_MAX)));
  EXPECT_THAT(values[4].elements, ElementsAre(Element(1e30), Element(int64_t{-2})));
  EXPECT_THAT(values[6].elements, ElementsAre(Element(record.name)));
}

TEST(RecordFields, SayWhatIsWrongWithThem) {
  for (const auto& [declared, cause] :
       {std::pair("", "there are none"),
        {"int a; b", "'b' is not a type and a name"},
        {"real x", "'real' is no type"},
        {"unsigned float x", "is no type"},
        {"int a[0]", "has no length"},
        {"int a[99999999999]", "has no length"},
        {"int a[2", "is no type"},
        {"*", "is not a type"},
        {"short a, a", "two are called a"},
        {"char a; int b", "they take 8 bytes, but a record has 4"}}) {
    const auto fields = ParseFields(declared, 4);
    ASSERT_FALSE(fields) << declared;
    EXPECT_THAT(fields.error().message, HasSubstr(cause)) << declared;
  }
}

recorder::Chunk& ChunkWith(SegmentBuilder& rank, abi::Table table, uint32_t row_size) {
  return *std::ranges::find_if(rank.snapshot().chunks, [&](const recorder::Chunk& chunk) {
    return chunk.header.table == table && chunk.header.row_size == row_size;
  });
}

TEST(LabelTotals, HaveAnExactVarianceWhereSquaresWouldCancel) {
  const model::LabelTotal region = AnnotatedRank().Decode().label_totals.at(0);
  EXPECT_EQ(region.count, 3);
  EXPECT_DOUBLE_EQ(region.mean, kLongRegion + 4.0 / 3);
  EXPECT_DOUBLE_EQ(region.squares, 14.0 / 3);
}

TEST(LabelTotals, AreTheOldOrTheNewWhereverTheirWriterDies) {
  SegmentBuilder rank = AnnotatedRank();
  std::byte* bytes =
      ChunkWith(rank, abi::Table::kLabelTotals, sizeof(abi::LabelTotalRow)).rows.data();
  abi::LabelTotalRow before;
  std::memcpy(&before, bytes, sizeof before);
  abi::Summary next = *before.Newest();
  ++next.count;
  ++next.region.least;
  ++next.region.most;
  next.region.sum.Add(5);
  next.region.squares.Add(25);
  next.check = next.Check();
  // Its words may be stored in any order.
  for (unsigned stored = 0; stored < 256; ++stored) {
    abi::LabelTotalRow row = before;
    for (size_t word = 0; word < 8; ++word) {
      if ((stored >> word & 1) == 0) continue;
      std::memcpy(reinterpret_cast<char*>(&row.summaries[0]) + 8 * word,
                  reinterpret_cast<char*>(&next) + 8 * word, 8);
    }
    const abi::Summary* newest = row.Newest();
    ASSERT_NE(newest, nullptr);
    using Words = std::array<uint64_t, 8>;
    EXPECT_EQ(std::bit_cast<Words>(*newest),
              std::bit_cast<Words>(newest->count == 4 ? next : *before.Newest()));
  }
}

TEST(LabelTotals, OfRanksMergeAsIfOneHadSeenAllValues) {
  const auto of = [](uint64_t count, double mean, double squares, double least, double most) {
    return analysis::LabelStatistics{
        {0}, "x", {.count = count, .mean = mean, .squares = squares, .least = least, .most = most}};
  };
  // None; 1 and 3; 5, 7 and 9.
  const auto sums =
      analysis::SummarizeLabels({of(0, 0, 0, 0, 0), of(2, 2, 2, 1, 3), of(3, 7, 8, 5, 9)});
  ASSERT_EQ(sums.size(), 1);
  EXPECT_DOUBLE_EQ(sums[0].total.mean, 5);
  EXPECT_DOUBLE_EQ(sums[0].Variance(), 8);
  EXPECT_EQ(sums[0].total.least, 1);
}

TEST(ObjectRecords, ThatAreTornOrStaleAreDroppedWithoutWeakeningAVerdict) {
  SegmentBuilder whole = AnnotatedRank();
  EXPECT_THAT(whole.Decode().texts, ElementsAre("", "step=7, x=0.5", "hello"));
  SegmentBuilder torn = whole;
  ChunkWith(torn, abi::Table::kRing, sizeof(abi::Record) + 16).rows.back() ^= std::byte{1};
  SegmentBuilder stale = whole;
  ChunkWith(stale, abi::Table::kRing, sizeof(abi::Record) + 16).first_position += 64;
  for (const SegmentBuilder* rank : {&torn, &stale}) {
    const model::Process process = rank->Decode();
    EXPECT_THAT(process.texts, ElementsAre("", "hello"));
    EXPECT_THAT(model::LossTexts(process.losses),
                ElementsAre("6 older records overwritten", "1 annotations not recorded"));
  }
}

TEST(Marks, ShareTheirThreadsSlotAndLeaveItsHistoryWhole) {
  const model::Job job{.processes = {AnnotatedRank().Decode()}};
  for (const model::Event& event : job.processes[0].events) EXPECT_EQ(event.thread, 1);
  EXPECT_GT(job.processes[0].losses.overwritten, 0);
  EXPECT_FALSE(analysis::WholeSince(job.processes[0]));
}

TEST(Marks, BeforeMpiInitAreNotTakenForARanksWork) {
  SegmentBuilder rank;
  rank.Site("MPI_Barrier", "solver.c", 9);
  rank.AddThread({.left_time = 5000});
  rank.SetFact(fact::kMpiDelay, "3000");
  EXPECT_EQ(analysis::TimeUseOf(rank.Decode()).run, 2000);
}

TEST(Marks, BeforeMpiInitShowThatARankIsNotMissing) {
  model::Job job{.processes = {SegmentBuilder().Decode(), AnnotatedRank().Decode()}};
  job.world_size = 2;
  for (const int32_t rank : {0, 1}) {
    job.processes[rank].rank = rank;
    job.processes[rank].mpi_phase = rank == 0 ? MpiPhase::kStarting : MpiPhase::kNotStarted;
    job.processes[rank].facts[fact::kProgram] = "/solver";
  }
  EXPECT_THAT(analysis::MissingRanks(job), testing::IsEmpty());
  EXPECT_EQ(analysis::Diagnose(job).verdict.summary, "rank 1 had not called MPI_Init.");
  job.processes[1].facts[fact::kProgram] = "/tool";
  EXPECT_EQ(analysis::MissingRanks(job).size(), 1);
}

TEST(RecordFiles, AreKnownToAgingAndFetch) {
  const std::vector<store::RecordFile> files = store::RecordFilesOf(AnnotatedRank().snapshot());
  ASSERT_EQ(files.size(), 6);
  for (const store::RecordFile& file : files) {
    EXPECT_TRUE(store::IsEventFileName(file.BinaryName()) &&
                store::IsEventFileName(file.TextName()));
  }
  EXPECT_FALSE(store::IsEventFileName("schedule_tracer_mpi.copy.txt"));
  EXPECT_EQ(store::RecordFilesOf(SegmentBuilder().snapshot()).size(), 3);
}

TEST(DumpPace, ServesALoopEverMoreRarelyAndALaterRequestAtOnce) {
  daemon::DumpPace pace;
  const daemon::DumpPace::Time start(1h);
  std::vector<int64_t> seconds;
  for (auto now = start; now < start + 1000s; now += 10ms) {
    if (now < start + 200s || now == start + 900s) pace.Ask(now);
    if (!pace.Due() || *pace.Due() > now) continue;
    pace.Begin(now);
    pace.Finish();
    seconds.push_back((now - start) / 1s);
  }
  EXPECT_THAT(seconds, ElementsAre(0, 1, 3, 7, 15, 31, 63, 127, 191, 255, 900));
  EXPECT_FALSE(pace.open());
}

}  // namespace
}  // namespace uctrace::test
