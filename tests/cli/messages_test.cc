// Each end of a message must arrive at the name that its size gives away.
#include "analysis/link/messages.h"

#include <gmock/gmock.h>

#include <functional>
#include <map>

#include "jobs/history/job_history.h"
#include "store/store.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

constexpr int kRounds = 12;
constexpr int kPerTag = kRounds * 4 * 2 * 2;  // Bursts of 4, from two ranks, on two communicators.
constexpr int kMixedWildcards = 4;
constexpr int kTags = 6;

class Messages : public MpiTest {
 protected:
  using Visit = std::function<void(const analysis::MessageId&, const model::Event&)>;

  // Runs the job, and visits each end of a message that gets a name.
  void NameEnds(int ranks, const Argv& program, const CommandOptions& options, const Visit& visit) {
    const Outcome ran =
        RunCommand(RecordedJob(work(), mpi(), Placement::kAround, ranks, program), options);
    EXPECT_TRUE(ran.ok()) << ran;
    model::Job job = *store::LoadJob(store::Scan({work()})->jobs.at(0), {});
    jobs::JobHistory history(job);
    for (size_t index = 0; index < job.processes.size(); ++index) {
      analysis::MessageNamer namer(job, history, index);
      history.Read(index, [&](auto events, auto gaps) {
        for (const model::Gap& gap : gaps) namer.Skip(gap);
        for (const model::Event& event : events) {
          if (const auto id = namer.Name(event)) visit(*id, event);
        }
      });
    }
  }

  // How many messages of each tag both ends have named.
  std::map<int, int> Paired(const CommandOptions& options) {
    std::map<analysis::MessageId, int> ends;
    NameEnds(3, {mpi().Program("numbered_messages"), std::to_string(kRounds)}, options,
             [&](const analysis::MessageId& id, const model::Event& event) {
               if (id.tag >= kTags) return;
               EXPECT_EQ(id.number, event.bytes) << "from rank " << id.sender << ", tag " << id.tag;
               ++ends[id];
             });
    std::map<int, int> paired;
    for (const auto& [id, count] : ends) paired[id.tag] += count == 2 ? 1 : 0;
    return paired;
  }
};

TEST_P(Messages, AreAllPairedUnlessAWildcardLeavesADoubt) {
  std::map<int, int> paired = Paired({});
  for (int tag = 0; tag < kTags; ++tag) {
    if (tag != kMixedWildcards) {
      EXPECT_EQ(paired[tag], kPerTag) << "tag " << tag;
    }
  }
  EXPECT_THAT(paired[kMixedWildcards], testing::AllOf(testing::Gt(0), testing::Lt(kPerTag)));
}

TEST_P(Messages, AreCountedBackAfterTheRingsHaveWrapped) {
  std::map<int, int> paired = Paired({.env = {{"UCTRACE_BUFFER_SIZE", "64K"}}});
  for (int tag = 0; tag < kTags; ++tag) {
    EXPECT_THAT(paired[tag], testing::AllOf(testing::Gt(0), testing::Lt(kPerTag))) << "tag " << tag;
  }
}

TEST_P(Messages, BeyondTheMostRoutesHaveNoNameAndDisturbNoOther) {
  constexpr int kMostRoutes = 1 << 18;
  std::vector<uint64_t> sums(kMostRoutes + 100);  // Of the numbers of both ends, by tag.
  NameEnds(1, {mpi().Program("many_tags"), std::to_string(sums.size())},
           {.env = {{"UCTRACE_BUFFER_SIZE", "256M"}}},
           [&](const auto& id, const auto&) { sums.at(id.tag) += id.number; });
  EXPECT_EQ(sums[0], 2 * (1 + 2));
  EXPECT_EQ(std::count(sums.begin() + 1, sums.begin() + kMostRoutes, 2), kMostRoutes - 1);
  EXPECT_EQ(std::count(sums.begin() + kMostRoutes, sums.end(), 0), 100);
}

INSTANTIATE_FOR_EACH_MPI(Messages);

}  // namespace
}  // namespace uctrace::test
