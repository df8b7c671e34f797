// What a thread remembers of calls that repeat must never change what is recorded of them.
#include <algorithm>

#include "model/text.h"
#include "tests/agent/recording.h"

namespace uctrace::test {
namespace {

using model::Event;
using testing::Each;
using testing::FieldsAre;
using testing::IsEmpty;
using testing::SizeIs;

constexpr char kSource[] = "repeats.c";

Recording Succeed(const Stack& stack, int ranks, const std::string& mode) {
  Recording job = Record(stack, ranks, kSource, mode, {"UCX_TLS=self,sysv", "MPIR_CVAR_NOLOCAL=1"});
  EXPECT_TRUE(job.outcome.ok()) << job.outcome;
  return job;
}

// What an event says, without its time and numbers.
std::string Essence(const Event& event) {
  return testing::PrintToString(std::tuple(
      event.op, event.flags, event.status, event.site, event.bytes, event.comm, event.peer,
      event.tag, event.extra, event.endpoint, event.key, event.address, event.ucp_op));
}

// The events of each call of this name, from the call down.
std::vector<std::vector<Event>> Families(const model::Process& process, const std::string& name) {
  std::map<uint32_t, std::vector<Event>> by_call;
  for (const Event& event : process.events) {
    if (event.site != 0 && CallOf(process, event) == name) by_call[event.call].push_back(event);
  }
  std::vector<std::vector<Event>> families;
  families.reserve(by_call.size());
  for (auto& [call, events] : by_call) families.push_back(std::move(events));
  return families;
}

std::vector<std::string> Essences(const std::vector<Event>& family) {
  std::vector<std::string> essences;
  std::ranges::transform(family, std::back_inserter(essences), Essence);
  return essences;
}

std::pair<uint64_t, uint64_t> Totals(const model::Process& process, const std::string& name) {
  std::pair<uint64_t, uint64_t> totals;
  for (const model::Site& site : process.sites) {
    if (process.op(site.op).name != name) continue;
    totals.first += site.count;
    totals.second += site.bytes;
  }
  return totals;
}

// The lifetime totals are kept apart from the events, which must add up to them.
void ExpectEventsToAddUp(const model::Process& process) {
  std::pair<uint64_t, uint64_t> events;
  std::pair<uint64_t, uint64_t> traffic;
  for (const Event& event : Events(process, "uct_ep_am_short")) {
    events = {events.first + 1, events.second + event.bytes};
  }
  for (const model::Traffic& row : process.traffic) {
    if (process.op(row.op).name != "uct_ep_am_short") continue;
    traffic = {traffic.first + row.count, traffic.second + row.bytes};
  }
  EXPECT_EQ(events, traffic);
  for (const char* name : {"MPI_Send", "MPI_Recv", "ucp_tag_send_nbx", "ucp_tag_recv_nbx"}) {
    EXPECT_EQ(Events(process, name).size(), Totals(process, name).first) << name;
  }
}

class RepeatedMessages : public StackTest {
 protected:
  // MPICH 5 keeps a rank's messages to itself away from UCX.
  static bool UsesUcx() { return stack().mpi.name != "mpich5"; }
};
INSTANTIATE_FOR_EACH_STACK(RepeatedMessages);

TEST_P(RepeatedMessages, LeaveTheSameEventsEachTimeAndExactTotals) {
  const Recording job = Succeed(stack(), 2, "steady");
  for (const auto& [name, layers] : {std::pair("MPI_Send", 3), std::pair("MPI_Recv", 2)}) {
    const auto families = Families(job[0], name);
    ASSERT_THAT(families, SizeIs(1000));
    // The first call connects.
    ASSERT_THAT(families[1], SizeIs(UsesUcx() ? layers : 1));
    for (size_t i = 2; i < families.size(); ++i) {
      ASSERT_EQ(Essences(families[i]), Essences(families[1])) << name << " " << i;
      ASSERT_EQ(families[i].back().ucp, families[i - 1].back().ucp + (UsesUcx() ? 2 : 0));
      ASSERT_GT(families[i][0].time, families[i - 1][0].time);
    }
    EXPECT_THAT(Totals(job[0], name), FieldsAre(1000, 8000));
  }
  const model::Channel& channel = ChannelOf(job[0], 0, 7);
  EXPECT_THAT(std::tie(channel.sends, channel.sent_bytes, channel.posted, channel.received,
                       channel.received_bytes),
              FieldsAre(1000, 8000, 1000, 1000, 8000));
  ExpectEventsToAddUp(job[0]);
}

TEST_P(RepeatedMessages, AWrappedRingHasNoGapWhenTheRankIsKilled) {
  const Recording job =
      Record(stack(), 2, kSource, "endless", {"MPIR_CVAR_NOLOCAL=1", "UCTRACE_BUFFER_SIZE=16K"});
  const auto sends = Families(job[0], "MPI_Send");
  ASSERT_GT(sends.size(), 45);
  for (size_t i = 2; i + 1 < sends.size(); ++i) {
    ASSERT_THAT(sends[i], SizeIs(UsesUcx() ? 3 : 1));
    ASSERT_EQ(sends[i][0].call, sends[i - 1][0].call + 2);
  }
  EXPECT_GE(sends.back()[0].call + 2, 2 * Totals(job[0], "MPI_Send").first);
}

TEST_P(RepeatedMessages, KeepEachMessagesOwnSize) {
  const Recording job = Succeed(stack(), 2, "sizes");
  std::map<uint64_t, int> sizes;
  for (const auto& family : Families(job[0], "MPI_Recv")) {
    ++sizes[family[0].bytes];
    EXPECT_EQ(family.back().bytes, family[0].bytes);
  }
  EXPECT_EQ(sizes, (std::map<uint64_t, int>{{3, 100}, {8, 200}, {2000, 1}}));
  EXPECT_EQ(ChannelOf(job[0], 0, 7).received_bytes, 3900);
  ExpectEventsToAddUp(job[0]);
}

TEST_P(RepeatedMessages, AreCountedOnTheCommunicatorThatNowHasTheHandle) {
  const Recording job = Succeed(stack(), 2, "reused_handle");
  ASSERT_THAT(job[0].channels, SizeIs(2));
  EXPECT_THAT(job[0].channels, Each(testing::Field(&model::Channel::sends, 100)));
  EXPECT_THAT(job[0].channels, Each(testing::Field(&model::Channel::received, 100)));
}

TEST_P(RepeatedMessages, ASendThatRunsACallbackIsLikeTheOthers) {
  const Recording job = Succeed(stack(), 2, "posted");
  const auto sends = Families(job[0], "MPI_Send");
  EXPECT_EQ(Essences(sends.at(100)), Essences(sends.at(1)));
  EXPECT_EQ(Only(job[0], "MPI_Irecv", kFlagCompletion).bytes, 8);
  ExpectEventsToAddUp(job[0]);
}

TEST_P(RepeatedMessages, ThatHaveToWaitAreFollowedToTheirEnd) {
  const Recording job = Succeed(stack(), 2, "uneven");
  EXPECT_EQ(ChannelOf(job[0], 1, 7).sends, 1000);
  EXPECT_EQ(ChannelOf(job[1], 0, 7).received_bytes, 8000);
  for (const auto& [rank, name] : {std::pair(0, "MPI_Send"), std::pair(1, "MPI_Recv")}) {
    ExpectEventsToAddUp(job[rank]);
    for (const auto& family : Families(job[rank], name)) {
      const auto count = [&](EventFlag flag) {
        return std::ranges::count_if(family, [&](const Event& event) { return event.Has(flag); });
      };
      ASSERT_EQ(count(kFlagInProgress), count(kFlagCompletion));
    }
  }
}

TEST_P(RepeatedMessages, AnErrorOnOneHasItsArguments) {
  const Recording job = Succeed(stack(), 2, "truncated");
  ASSERT_THAT(job[0].failures, SizeIs(1));
  EXPECT_EQ(job[0].failures[0].name, "MPI_ERR_TRUNCATE");
  EXPECT_EQ(job[0].failures[0].arguments,
            "count=4, datatype=MPI_BYTE, source=0, tag=7, comm=MPI_COMM_WORLD");
  EXPECT_NE(Events(job[0], "MPI_Recv").back().status, 0);
  EXPECT_EQ(ChannelOf(job[0], 0, 7).received, 100);
}

using RepeatedPolls = StackTest;
INSTANTIATE_FOR_EACH_ABI(RepeatedPolls);

TEST_P(RepeatedPolls, AreAllCounted) {
  const Recording job = Succeed(stack(), 1, "polls");
  for (const char* name :
       {"MPI_Test", "MPI_Testall", "MPI_Testany", "MPI_Testsome", "MPI_Iprobe"}) {
    const std::vector<Event> events = Events(job[0], name);
    ASSERT_GE(events.size(), 2) << name;
    EXPECT_EQ(events.front().extra, 1000) << name;
    EXPECT_FALSE(events.back().Has(kFlagPollRun)) << name;
    EXPECT_EQ(CallCounts(job[0])[name], 1001 + (events.size() > 2 ? events[1].extra : 0)) << name;
  }
  for (int tag = 0; tag < 5; ++tag) EXPECT_EQ(ChannelOf(job[0], 0, tag).received_bytes, 5);
  EXPECT_THAT(job[0].requests, IsEmpty());
}

TEST_P(RepeatedPolls, ByTurnsKeepTheirOwnCounts) {
  const Recording job = Succeed(stack(), 1, "by_turns");
  for (const auto& [name, count] : {std::pair("MPI_Test", 3000), std::pair("MPI_Testany", 1500),
                                    std::pair("MPI_Iprobe", 1000)}) {
    EXPECT_EQ(Only(job[0], name).extra, count) << name;
    EXPECT_EQ(CallCounts(job[0])[name], count) << name;
  }
  EXPECT_THAT(job[0].requests, IsEmpty());
}

TEST_P(RepeatedPolls, FromFortranKeepTheirOwnLines) {
  const std::string program = Compile(stack().fortran, "polls.F90");
  const Recording job = Collect(RunCommand(stack().mpi.Launch(1, Preloaded({program}))));
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  std::map<std::string, uint64_t> polls;
  for (const Event& run : Events(job[0], "MPI_Test"))
    polls[SiteText(job[0], run.site)] += run.extra;
  EXPECT_EQ(polls, (std::map<std::string, uint64_t>{{Marked("polls.F90", "often"), 3000},
                                                    {Marked("polls.F90", "seldom"), 1000}}));
  EXPECT_THAT(job[0].requests, IsEmpty());
}

TEST_P(RepeatedPolls, CompleteTheRequestThatTheyFind) {
  for (const auto& [mode, name] :
       {std::pair("awaited", "MPI_Test"), std::pair("awaited_with_threads", "MPI_Test"),
        std::pair("awaited_any", "MPI_Testany")}) {
    const Recording job = Succeed(stack(), 2, mode);
    EXPECT_EQ(ChannelOf(job[1], 0, 0).received_bytes, 5);
    EXPECT_EQ(ChannelOf(job[1], 0, 1).received_bytes, 6);
    EXPECT_THAT(job[1].requests, IsEmpty());
    uint64_t polls = 0;
    for (const Event& event : Events(job[1], name))
      polls += event.Has(kFlagPollRun) ? event.extra : 1;
    EXPECT_EQ(polls, CallCounts(job[1])[name]);
  }
}

TEST_P(RepeatedPolls, FindAMessageOnTheCommunicatorThatNowHasTheHandle) {
  const Recording job = Succeed(stack(), 1, "replaced_by_threads");
  EXPECT_EQ(Events(job[0], "MPI_Iprobe").back().comm, Only(job[0], "MPI_Isend").comm);
}

}  // namespace
}  // namespace uctrace::test
