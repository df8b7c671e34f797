// Dumps that an earlier uctrace wrote stay readable. tests/fixtures/record made them.
#include <gmock/gmock.h>

#include <csignal>

#include "model/text.h"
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

TEST(Fixture, OfFormat1OpensWhole) {
  const Result<store::Catalog> catalog = store::Scan({UCTRACE_FIXTURES "/format-1"});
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

}  // namespace
}  // namespace uctrace::test
