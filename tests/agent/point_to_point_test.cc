#include <algorithm>

#include "model/text.h"
#include "tests/agent/recording.h"
#include "tests/support/files.h"

namespace uctrace::test {
namespace {

using model::Event;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr char kSource[] = "point_to_point.c";

class PointToPoint : public StackTest {
 protected:
  static Recording Succeed(int ranks, const std::string& mode, const Argv& settings = {}) {
    Recording job = Record(stack(), ranks, kSource, mode, settings);
    EXPECT_TRUE(job.outcome.ok()) << job.outcome;
    return job;
  }
};
INSTANTIATE_FOR_EACH_ABI(PointToPoint);

std::tuple<int32_t, int32_t, uint64_t> Envelope(const Event& event) {
  return {event.peer, event.tag, event.bytes};
}

TEST_P(PointToPoint, WildcardReceivesGetTheirActualSourceTagAndSizeInWorldRanks) {
  const Recording job = Succeed(3, "wildcard");
  const Event send = Events(job[0], "MPI_Send").at(0);
  EXPECT_THAT(Envelope(send), FieldsAre(2, 7, 12));
  EXPECT_EQ(SiteText(job[0], send.site), Marked(kSource, "send"));
  const Event receive = Only(job[2], "MPI_Recv");
  EXPECT_THAT(Envelope(receive), FieldsAre(0, 7, 12));
  EXPECT_EQ(receive.extra, 40);
  EXPECT_TRUE(receive.Has(kFlagAnySource) && receive.Has(kFlagAnyTag));
  EXPECT_EQ(SiteText(job[2], receive.site), Marked(kSource, "recv"));
  EXPECT_THAT(Envelope(Only(job[2], "MPI_Irecv")), FieldsAre(kAnyPeer, kAnyTag, 40));
  EXPECT_THAT(Envelope(Only(job[2], "MPI_Irecv", kFlagCompletion)), FieldsAre(0, 8, 20));
  EXPECT_EQ(ChannelOf(job[2], kAnyPeer, kAnyTag).posted, 2);
  EXPECT_EQ(ChannelOf(job[2], 0, 8).received, 1);
}

TEST_P(PointToPoint, RequestsAreFollowedToTheirEnd) {
  const Recording job = Succeed(2, "requests");
  const model::Process& rank = job[0];
  EXPECT_THAT(rank.requests, IsEmpty());
  EXPECT_EQ(ChannelOf(rank, 1, 1).sent_bytes, 1 << 20);
  EXPECT_EQ(ChannelOf(rank, 1, 1).received_bytes, 1 << 20);
  const model::Channel& persistent = ChannelOf(rank, 1, 2);
  EXPECT_THAT(std::tie(persistent.sends, persistent.posted, persistent.received),
              FieldsAre(3, 3, 3));
  EXPECT_EQ(ChannelOf(rank, 1, 3).posted, 0);
  EXPECT_TRUE(Events(rank, "MPI_Irecv", kFlagCompletion).back().Has(kFlagCancelled));
  std::vector<std::tuple<int32_t, int32_t, uint64_t>> halves;
  std::ranges::transform(Events(rank, "MPI_Sendrecv"), std::back_inserter(halves), Envelope);
  EXPECT_THAT(halves, ElementsAre(FieldsAre(1, 4, 5), FieldsAre(1, 4, 6)));
}

TEST_P(PointToPoint, ARequestShowsWhetherUcpHasFinishedItsSend) {
  for (const char* mode : {"unwaited", "threads_unwaited"}) {
    // Else a newer MPICH sends to its own host without UCX.
    const Recording job = Record(stack(), 2, kSource, mode, {"MPIR_CVAR_NOLOCAL=1"});
    ASSERT_EQ(CallCounts(job[0])["MPI_Barrier"], 1) << job.outcome;
    std::vector<std::pair<int32_t, SendProgress>> sends;
    for (const model::Request& request : job[0].requests)
      sends.emplace_back(request.tag, request.send_progress);
    EXPECT_THAT(sends, UnorderedElementsAre(
                           FieldsAre(0, SendProgress::kPending), FieldsAre(1, SendProgress::kDone),
                           FieldsAre(2, SendProgress::kPending), FieldsAre(3, SendProgress::kDone)))
        << mode;
  }
}

TEST_P(PointToPoint, ARunOfFruitlessPollsIsOneRecord) {
  const Recording job = Succeed(2, "probes");
  const Event run = Only(job[1], "MPI_Iprobe");
  EXPECT_TRUE(run.Has(kFlagPollRun));
  EXPECT_EQ(run.extra, 5000);
  EXPECT_EQ(CallCounts(job[1])["MPI_Iprobe"], 5000);
  EXPECT_THAT(Envelope(Only(job[1], "MPI_Mrecv")), FieldsAre(0, 9, 6));
  EXPECT_EQ(ChannelOf(job[1], 0, 9).received, 1);
}

TEST_P(PointToPoint, EachOfSeveralMatchedMessagesKeepsItsEnvelope) {
  const Recording job = Succeed(2, "several_matched");
  const std::vector<Event> receives = Events(job[1], "MPI_Mrecv");
  ASSERT_EQ(receives.size(), 3);
  for (int tag = 0; tag < 3; ++tag) EXPECT_THAT(Envelope(receives[tag]), FieldsAre(0, tag, 4));
}

TEST_P(PointToPoint, TotalsStayExactWhenTheRingWrapsAndTagsAreRetired) {
  const Recording job = Succeed(2, "many_tags", {"UCTRACE_BUFFER_SIZE=16K"});
  EXPECT_GT(job[0].losses.overwritten, 6000 - 256) << "the ring has 256 records";
  EXPECT_EQ(CallCounts(job[0])["MPI_Send"], 6000);
  uint64_t bytes = 0;
  for (const model::Channel& channel : job[0].channels) bytes += channel.sent_bytes;
  EXPECT_EQ(bytes, 48000);
  EXPECT_GT(ChannelOf(job[0], 1, kMergedTags).sends, 0);
  EXPECT_EQ(ChannelOf(job[0], 1, 5999).sends, 1);
  EXPECT_THAT(job[0].losses.dropped, testing::Each(0));
  EXPECT_EQ(Events(job[0], "MPI_Send").back().tag, 5999);
}

TEST_P(PointToPoint, ASizeThatARecordCannotHoldIsUnknownAndNotZero) {
  const Recording job = Record(stack(), 1, "datatypes.c", "vast");
  EXPECT_EQ(Only(job[0], "MPI_Isend").bytes, kUnknownBytes);
  for (const int32_t tag : {0, 1}) {
    const model::Channel& channel = ChannelOf(job[0], 0, tag);
    EXPECT_THAT(std::tie(channel.sends, channel.sent_bytes, channel.last_send_bytes),
                FieldsAre(2, 8, kUnknownBytes));
  }
}

TEST_P(PointToPoint, ARankWithOneThreadTakesAtMostFourMebibytesWithAllItsRecentTags) {
  const Outcome outcome =
      RunCommand(stack().mpi.Launch(2, Preloaded({Compile(stack().c, kSource), "many_tags"})));
  ASSERT_TRUE(outcome.ok()) << outcome;
  ASSERT_EQ(Segments().size(), 2);
  for (const auto& path : Segments()) EXPECT_LE(std::filesystem::file_size(path), 4 << 20);
  EXPECT_EQ(Collect(outcome)[0].threads.at(0).ring_capacity, 65536);
}

TEST_P(PointToPoint, FullTablesStayWithinTheirSizeAndKeepTheTotals) {
  const Outcome outcome = RunCommand(stack().mpi.Launch(
      1, Preloaded({Compile(stack().c, kSource), "greedy"}, {"UCTRACE_TABLE_SIZE=1M"})));
  ASSERT_TRUE(outcome.ok()) << outcome;
  EXPECT_LE(std::filesystem::file_size(Segments().at(0)), 4 << 20);
  const Recording job = Collect(outcome);
  EXPECT_GT(job[0].losses[Drop::kRequests], 0);
  EXPECT_GT(job[0].losses[Drop::kCommunicators], 0);
  uint64_t received = 0;
  for (const model::Channel& channel : job[0].channels) received += channel.received;
  EXPECT_EQ(received, 12000);
}

TEST_P(PointToPoint, ThreadsThatComeAndGoShareSlotsAndLoseNothing) {
  const Recording job = Succeed(1, "threads");
  EXPECT_EQ(job[0].thread_level, ThreadLevel::kMultiple);
  EXPECT_EQ(CallCounts(job[0])["MPI_Waitall"], 30 * 4 * 20);
  for (int32_t tag = 0; tag < 4; ++tag) {
    EXPECT_EQ(ChannelOf(job[0], 0, tag).sends, 600);
    EXPECT_EQ(ChannelOf(job[0], 0, tag).received, 600);
  }
  EXPECT_THAT(job[0].requests, IsEmpty());
  EXPECT_LE(std::ranges::count(job[0].threads, false, &model::Thread::helper), 5);
  EXPECT_EQ(job[0].application_threads, 1);
}

TEST_P(PointToPoint, CallStacksTellTheCallersOfAWrapperLayerApart) {
  const Recording job = Succeed(1, "layered", {"UCTRACE_BACKTRACE=2"});
  std::vector<std::tuple<std::string, std::string, size_t, uint64_t>> sites;
  for (const model::Site& site : job[0].sites) {
    if (job[0].op(site.op).name != "MPI_Barrier") continue;
    sites.emplace_back(FrameText(job[0], site.frame), FrameText(job[0], site.callers.at(0)),
                       site.callers.size(), site.count);
  }
  const std::string layer = Marked(kSource, "layer");
  EXPECT_THAT(sites, UnorderedElementsAre(FieldsAre(layer, Marked(kSource, "first"), 2, 3),
                                          FieldsAre(layer, Marked(kSource, "second"), 2, 1)));
}

TEST_P(PointToPoint, NonblockingSendrecvAndPartitionedTransfers) {
  if (stack().mpi.name == "openmpi") GTEST_SKIP() << "Open MPI 4 has neither";
  const Recording job = Succeed(2, "newer");
  const model::Channel& both = ChannelOf(job[0], 1, 1);
  EXPECT_THAT(std::tie(both.sends, both.posted, both.received), FieldsAre(1, 1, 1));
  EXPECT_EQ(job[0].channels.size(), 1);
  EXPECT_THAT(Envelope(Only(job[1], "MPI_Precv_init", kFlagCompletion)), FieldsAre(0, 2, 32));
  EXPECT_THAT(job[1].requests, IsEmpty());
}

TEST_P(PointToPoint, LargeCountFormsKeepTheirSizeAndMatchThePlainOnes) {
  if (stack().IsOpenMpi()) GTEST_SKIP() << "Open MPI has no large-count forms";
  const Recording job = Succeed(2, "large");
  EXPECT_EQ(Only(job[0], "MPI_Send_c").bytes, uint64_t{5} << 30);
  EXPECT_EQ(Only(job[0], "MPI_Bcast_c").bytes, 16);
  EXPECT_EQ(FindComm(job[0], kWorldComm)->recent.at(0).hash,
            FindComm(job[1], kWorldComm)->recent.at(0).hash);
}

}  // namespace
}  // namespace uctrace::test
