#include "analysis/findings/failed_call.h"
#include "model/text.h"
#include "tests/agent/recording.h"

namespace uctrace::test {
namespace {

using testing::FieldsAre;

constexpr char kSource[] = "errors.c";

class Errors : public StackTest {
 protected:
  static const model::Failure& FatalFailure(const Recording& job, std::string_view marker) {
    EXPECT_FALSE(job.outcome.ok());
    const model::Failure& failure = job[0].failures.at(0);
    EXPECT_FALSE(failure.returned);
    EXPECT_EQ(SiteText(job[0], failure.call.value().site), Marked(kSource, marker));
    return failure;
  }
};
INSTANTIATE_FOR_EACH_ABI(Errors);

TEST_P(Errors, AFatalOneIsNotedWithItsArguments) {
  for (const char* mode : {"bad_rank", "bad_rank_with_threads"}) {
    const Recording job = Record(stack(), 1, kSource, mode);
    const model::Failure& failure = FatalFailure(job, "bad_rank");
    EXPECT_EQ(failure.name, "MPI_ERR_RANK");
    EXPECT_EQ(failure.arguments, "count=3, datatype=MPI_INT, dest=99, tag=7, comm=MPI_COMM_WORLD");
    EXPECT_THAT(failure.text, testing::ContainsRegex("[Ii]nvalid rank"));
  }
}

TEST_P(Errors, ATruncationHasTheReceivesSize) {
  const Recording job = Record(stack(), 1, kSource, "truncated");
  const model::Failure& failure = FatalFailure(job, "truncated");
  EXPECT_EQ(failure.name, "MPI_ERR_TRUNCATE");
  EXPECT_EQ(failure.call->bytes, 240);
}

TEST_P(Errors, AFailedWaitNamesTheRequestThatFailed) {
  const Recording job = Record(stack(), 1, kSource, "truncated_in_wait");
  const model::Failure& failure = FatalFailure(job, "waitall");
  EXPECT_EQ(failure.name, "MPI_ERR_TRUNCATE");
  EXPECT_THAT(std::tie(failure.call->tag, failure.call->bytes), FieldsAre(2, 240));
}

TEST_P(Errors, ReturnedOnesAreCountedOnceAndSendNothing) {
  const Recording job = Record(stack(), 1, kSource, "returned");
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  EXPECT_EQ(job[0].failure_count, 100);
  EXPECT_TRUE(job[0].failures.back().returned);
  EXPECT_NE(Events(job[0], "MPI_Send").at(0).status, 0);
  EXPECT_EQ(ChannelOf(job[0], kUnknownPeer, 7).sends, 0);
  for (const model::Site& site : job[0].sites) {
    if (job[0].op(site.op).name == "MPI_Send") {
      EXPECT_EQ(site.bytes, 0);
    }
  }
}

TEST_P(Errors, RecordingGoesOnAfterAHandlerJumpsOutOfACall) {
  const Recording job = Record(stack(), 1, kSource, "jumped");
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  EXPECT_TRUE(Only(job[0], "MPI_Send").Has(kFlagUnfinished));
  EXPECT_EQ(Only(job[0], "MPI_Barrier").flags, 0);
}

TEST_P(Errors, AFailedMessageLeavesTheTotalsThoughItsHandlerJumpsOrMakesCalls) {
  for (const char* mode : {"all_jumped", "all_with_calls"}) {
    SCOPED_TRACE(mode);
    const Recording job = Record(stack(), 1, kSource, mode);
    ASSERT_TRUE(job.outcome.ok()) << job.outcome;
    EXPECT_EQ(job[0].failure_count, 6);
    const model::Channel& refused = ChannelOf(job[0], kUnknownPeer, 7);
    EXPECT_THAT(std::tie(refused.sends, refused.sent_bytes, refused.posted), FieldsAre(0, 0, 0));
    const model::Channel& truncated = ChannelOf(job[0], 0, 1);
    EXPECT_THAT(std::tie(truncated.sends, truncated.posted), FieldsAre(1, 0));
    EXPECT_THAT(job[0].requests, testing::IsEmpty());
  }
}

TEST_P(Errors, AWaitWhoseHandlerMakesCallsHasReturnedAndEndedItsRequests) {
  const Recording job = Record(stack(), 1, kSource, "one_of_many_with_calls");
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  const model::Event wait = Only(job[0], "MPI_Waitall");
  EXPECT_FALSE(wait.Has(kFlagUnfinished));
  EXPECT_NE(wait.status, 0);
  if (stack().mpi.name == "mpich5_abi")
    GTEST_SKIP() << "MPICH's ABI layer shows a handler no statuses";
  EXPECT_EQ(ChannelOf(job[0], 0, 3).received, 4);
  EXPECT_THAT(job[0].requests, testing::IsEmpty());
}

TEST_P(Errors, ARepeatedTestThatFailsNamesItsRequest) {
  const Recording job = Record(stack(), 2, kSource, "truncated_in_poll");
  const model::Failure& failure = FatalFailure(job, "test");
  EXPECT_EQ(failure.name, "MPI_ERR_TRUNCATE");
  EXPECT_THAT(std::tie(failure.call->tag, failure.call->bytes), FieldsAre(2, 240));
}

TEST_P(Errors, OneInACallThatIsNotWrappedHasItsSite) {
  const Recording job = Record(stack(), 1, kSource, "unwrapped");
  const model::Failure& failure = job[0].failures.at(0);
  EXPECT_EQ(analysis::FailedCallName(job[0], failure), "MPI_Comm_size");
  EXPECT_EQ(analysis::FailedCallSite(job[0], failure), Marked(kSource, "unwrapped"));
}

TEST_P(Errors, AnAbortKeepsItsCodeAndSite) {
  const Recording job = Record(stack(), 1, kSource, "aborted");
  EXPECT_EQ(job[0].abort.value().code, 9);
  EXPECT_EQ(SiteText(job[0], job[0].abort->site), Marked(kSource, "abort"));
}

}  // namespace
}  // namespace uctrace::test
