// Dumps that an earlier uctrace wrote stay readable. tests/fixtures/record made them.
#include <gmock/gmock.h>

#include <csignal>

#include "model/text.h"
#include "store/catalog/process_history.h"
#include "store/store.h"
#include "tests/support/sample_rank.h"

namespace uctrace::test {
namespace {

uint64_t CallsOf(const model::Process& process, std::string_view op) {
  uint64_t count = 0;
  for (const model::Site& site : process.sites) {
    if (process.op(site.op).name == op) count += site.count;
  }
  return count;
}

TEST(Fixture, OfFormat1Point2OpensWhole) {
  const Result<store::Catalog> catalog = store::Scan({UCTRACE_FIXTURES "/format-1.2"});
  ASSERT_TRUE(catalog) << catalog.error().message;
  EXPECT_EQ(catalog->problems.size(), 0);
  ASSERT_EQ(catalog->jobs.size(), 1);
  const auto job = store::LoadJob(catalog->jobs[0], {recorder::Parts::kTablesAndRings});
  ASSERT_TRUE(job) << job.error().message;
  EXPECT_EQ(job->problems.size(), 0);
  ASSERT_EQ(job->processes.size(), 2);

  for (const model::Process& process : job->processes) {
    EXPECT_EQ(process.losses.malformed, 0);
    EXPECT_EQ(CallsOf(process, "MPI_Sendrecv"), 200);
    EXPECT_EQ(process.comms.at(0).collectives, process.rank == 0 ? 100 : 99);
    EXPECT_THAT(process.comms.at(0).members, testing::ElementsAre(model::RankRange{0, 1, 2}));
    EXPECT_THAT(Inspect(process), testing::AllOf(testing::HasSubstr("MPI_Sendrecv  heat.c:12"),
                                                 testing::HasSubstr("ucp_tag_send_nb"),
                                                 testing::HasSubstr("uct_ep_am_short")));
  }
  const model::Process& crashed = job->processes[1];
  EXPECT_EQ(crashed.dump.death.value().signal, SIGSEGV);
  EXPECT_EQ(model::FrameText(crashed, crashed.dump.stacks.at(0).frames.at(0)), "heat.c:27");
}

TEST(Fixture, OfCompactDumpsOpensWhole) {
  const Result<store::Catalog> catalog = store::Scan({UCTRACE_FIXTURES "/format-2.1"});
  ASSERT_TRUE(catalog) << catalog.error().message;
  const auto job = store::LoadJob(catalog->jobs.at(0), {recorder::Parts::kTablesAndRings});
  ASSERT_TRUE(job) << job.error().message;
  EXPECT_EQ(job->problems.size(), 0);
  ASSERT_EQ(job->processes.size(), 2);
  for (const model::Process& process : job->processes) {
    EXPECT_EQ(CallsOf(process, "MPI_Isend"), 240);
    EXPECT_THAT(Inspect(process), testing::AllOf(testing::HasSubstr("MPI_Win_fence"),
                                                 testing::HasSubstr("uct_ep_am_short")));
  }
}

// Both are annotated.c.
class TracedFixture : public testing::TestWithParam<std::string> {
 protected:
  static Result<store::Catalog> Scan() { return store::Scan({UCTRACE_FIXTURES "/" + GetParam()}); }
};
INSTANTIATE_TEST_SUITE_P(, TracedFixture, testing::Values("format-1.1", "format-2.0"));

TEST_P(TracedFixture, OpensWhole) {
  const Result<store::Catalog> catalog = Scan();
  ASSERT_TRUE(catalog) << catalog.error().message;
  EXPECT_EQ(catalog->problems.size(), 0);
  const auto job = store::LoadJob(catalog->jobs.at(0), {recorder::Parts::kTablesAndRings});
  ASSERT_TRUE(job) << job.error().message;
  EXPECT_EQ(job->problems.size(), 0);
  ASSERT_EQ(job->processes.size(), 2);
  for (const model::Process& process : job->processes) {
    EXPECT_EQ(process.losses.malformed, 0);
    EXPECT_EQ(CallsOf(process, "MPI_Sendrecv"), 40);
    ASSERT_EQ(process.channels.size(), 1);
    const model::Channel& channel = process.channels[0];
    EXPECT_THAT(std::tie(channel.peer, channel.sends, channel.sent_bytes, channel.received),
                testing::FieldsAre(1 - process.rank, 40, 160, 40));
    EXPECT_THAT(Inspect(process), testing::AllOf(testing::HasSubstr("MPI_Sendrecv  annotated.c:24"),
                                                 testing::HasSubstr("ucp_tag_send_nb"),
                                                 testing::HasSubstr("uct_ep_am_short")));
  }
  EXPECT_EQ(job->processes[1].dump.death.value().signal, SIGKILL);
}

TEST_P(TracedFixture, HasItsWholeTraceWithTheAnnotations) {
  const Result<store::Catalog> catalog = Scan();
  ASSERT_TRUE(catalog) << catalog.error().message;
  const auto job = store::LoadJob(catalog->jobs.at(0), {});
  ASSERT_EQ(job->processes.size(), 2);
  for (const model::Process& process : job->processes) {
    EXPECT_GT(process.threads.at(0).records, 3 * process.threads.at(0).ring_capacity);
    auto history = store::ProcessHistory::Open(process.dump.directory);
    std::map<std::string, int> counts;
    std::vector<std::string> texts;
    for (store::HistoryPiece piece; history->Next(piece);) {
      EXPECT_EQ(piece.gaps.size(), 0);
      for (const model::Event& event : piece.events) {
        const model::Op& op = process.op(event.op);
        if ((event.flags & (kFlagCompletion | kFlagPart)) == 0) ++counts[op.name];
        if (op.kind == OpKind::kObjectRecord) texts.push_back(piece.texts.at(event.extra));
      }
    }
    EXPECT_EQ(history->TakeProblems().size(), 0);
    for (const char* name : {"MPI_Sendrecv", "region", "point"}) EXPECT_EQ(counts[name], 40);
    ASSERT_EQ(texts.size(), 80);
    for (int step = 0; step < 40; ++step) {
      EXPECT_EQ(texts[2 * step], "step " + std::to_string(step) + " is done");
      EXPECT_THAT(texts[2 * step + 1], testing::StartsWith("number=" + std::to_string(step) + ","));
    }
  }
}

}  // namespace
}  // namespace uctrace::test
