// The UCP and UCT layers, and their ties to MPI calls and peers.
#include <algorithm>
#include <set>

#include "analysis/link/links.h"
#include "model/text.h"
#include "tests/agent/recording.h"

namespace uctrace::test {
namespace {

using model::Event;
using testing::Contains;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::Pair;
using testing::UnorderedElementsAre;

constexpr char kSource[] = "protocols.c";

class Layers : public StackTest {
 protected:
  static Recording Succeed(int ranks, const std::string& mode, const std::string& transports) {
    // MPICH may have a shared-memory path of its own.
    Recording job = Record(stack(), ranks, kSource, mode,
                           {"UCX_TLS=" + transports, "UCX_RNDV_THRESH=64k", "MPIR_CVAR_NOLOCAL=1"});
    EXPECT_TRUE(job.outcome.ok()) << job.outcome;
    return job;
  }
};
INSTANTIATE_FOR_EACH_STACK(Layers);

std::vector<Event> SentTo(const model::Process& process, std::string_view handler) {
  std::vector<Event> found;
  for (const Event& event : process.events) {
    const model::Op& op = process.op(event.op);
    if (op.layer == Layer::kUct && op.kind == OpKind::kActiveMessage &&
        !event.Has(kFlagCompletion) && HandlerName(process, event.key) == handler) {
      found.push_back(event);
    }
  }
  return found;
}

std::map<std::string, uint64_t> BytesBySite(const model::Process& process,
                                            const std::vector<Event>& events) {
  std::map<std::string, uint64_t> bytes;
  for (const Event& event : events) {
    bytes[event.Has(kFlagOriginUnknown) ? "unknown" : SiteText(process, event.site)] += event.bytes;
  }
  return bytes;
}

auto HasSites(std::string_view first, std::string_view second) {
  return UnorderedElementsAre(testing::Key(Marked(kSource, first)),
                              testing::Key(Marked(kSource, second)));
}

TEST_P(Layers, AnEagerSendIsTiedToItsCallItsTransportAndItsPeer) {
  for (const std::string transport : {"sysv", "tcp"}) {
    if (transport == "tcp" && !stack().mpi.EndsOverTcp()) continue;
    const Recording job = Succeed(3, "small", transport + ",self");
    const Event send = Only(job[0], "MPI_Send");
    std::vector<Event> sent = SentTo(job[0], "ucp_eager_only_handler");
    std::erase_if(sent, [&](const Event& event) { return event.call != send.call; });
    ASSERT_EQ(sent.size(), 1);
    EXPECT_EQ(sent[0].bytes, 16) << "the payload and the tag";
    const analysis::LinkedEvent linked = analysis::Links(job.job).Link(0, sent[0]);
    EXPECT_EQ(linked.peer, &job[2]);
    EXPECT_EQ(linked.call->name, "MPI_Send");
    EXPECT_THAT(linked.ucp_op->name, testing::StartsWith("ucp_tag_send_nb"));
    EXPECT_THAT(*linked.interface,
                FieldsAre(transport, transport == "tcp" ? "lo" : "memory", transport, testing::_));
  }
}

TEST_P(Layers, WhatInitAndFinalizeDoInsideBelongsToThem) {
  const Recording job = Succeed(3, "small", "sysv,self");
  std::set<std::string> calls;
  for (const Event& event : job[0].events) {
    if (event.layer != Layer::kMpi && event.site != 0) calls.insert(CallOf(job[0], event));
  }
  EXPECT_THAT(calls, Contains("MPI_Finalize"));
  EXPECT_THAT(calls, Contains("MPI_Init_thread"));
}

TEST_P(Layers, ARendezvousGetBelongsToTheReceiveThatCausedIt) {
  const Recording job = Succeed(2, "rendezvous", "sysv,cma,self");
  const std::vector<Event> gets = Events(job[1], "uct_ep_get_zcopy");
  EXPECT_THAT(BytesBySite(job[1], gets),
              UnorderedElementsAre(Pair(Marked(kSource, "first"), 512 << 10),
                                   Pair(Marked(kSource, "second"), 256 << 10)));
  EXPECT_TRUE(gets.at(0).Has(kFlagLater));
  EXPECT_NE(gets.at(0).address, 0);
  EXPECT_EQ(analysis::Links(job.job).Link(1, gets.at(0)).peer, &job[0]);
  EXPECT_EQ(BytesBySite(job[1], Events(job[1], "uct_ep_get_zcopy", kFlagCompletion)),
            BytesBySite(job[1], gets));
  EXPECT_THAT(BytesBySite(job[1], SentTo(job[1], "ucp_rndv_ats_handler")),
              HasSites("first", "second"));
  EXPECT_THAT(BytesBySite(job[0], SentTo(job[0], "ucp_rndv_rts_handler")),
              HasSites("send_first", "send_second"));
}

TEST_P(Layers, ARendezvousOverTcpBelongsToItsMessageAtBothEnds) {
  if (!stack().mpi.EndsOverTcp()) GTEST_SKIP() << "this MPI may hang over TCP";
  const Recording job = Succeed(2, "rendezvous", "tcp,self");
  EXPECT_THAT(BytesBySite(job[1], SentTo(job[1], "ucp_rndv_rtr_handler")),
              HasSites("first", "second"));
  std::vector<Event> data = SentTo(job[0], "ucp_rndv_data_handler");
  std::ranges::copy(Events(job[0], "uct_ep_put_zcopy"), std::back_inserter(data));
  const auto bytes = BytesBySite(job[0], data);
  ASSERT_THAT(bytes, HasSites("send_first", "send_second"));
  EXPECT_NEAR(bytes.at(Marked(kSource, "send_first")), 512 << 10, 4096);
}

TEST_P(Layers, RetriesAreCountedAndQueuedSendsKeepTheirCalls) {
  const Recording job = Succeed(2, "flood", "sysv,self");
  std::set<uint32_t> calls;
  size_t later = 0;
  for (const Event& event : SentTo(job[0], "ucp_eager_only_handler")) {
    if (CallOf(job[0], event) != "MPI_Isend") continue;
    EXPECT_TRUE(calls.insert(event.call).second);
    later += event.Has(kFlagLater) ? 1 : 0;
  }
  EXPECT_EQ(calls.size(), 2000);
  EXPECT_GT(later, 1000);
  EXPECT_THAT(job[0].traffic, Contains(testing::Field(&model::Traffic::retries, testing::Gt(0))));
}

using WithoutMpi = IsolatedTest;

TEST_F(WithoutMpi, PerftestIsRecordedAtBothLayers) {
  struct Case {
    Argv options;
    std::string outer;  // Empty for a test of UCT alone.
    std::string inner;
    uint64_t bytes;
  };
  const auto uct = [](const char* test, const char* transport, const char* layout) {
    const bool tcp = std::string_view(transport) == "tcp";
    return Argv{"-t", test, "-x", transport, "-d", tcp ? "lo" : "memory", "-D", layout};
  };
  const std::vector<Case> cases = {
      {{"-t", "tag_bw"}, "ucp_tag_send_nb", "uct_ep_am_short", 16},
      {{"-t", "ucp_am_bw"}, "ucp_am_send_nbx", "uct_ep_am_short_iov", 16},
      {{"-t", "ucp_put_bw"}, "ucp_put", "uct_ep_put_short", 8},
      {{"-t", "ucp_get"}, "ucp_get", "uct_ep_get_bcopy", 8},
      {{"-t", "ucp_fadd"}, "ucp_atomic_op", "uct_ep_atomic64_fetch", 8},
      {uct("put_bw", "posix", "bcopy"), "", "uct_ep_put_bcopy", 8},
      {uct("put_bw", "cma", "zcopy"), "", "uct_ep_put_zcopy", 8},
      {uct("am_bw", "tcp", "zcopy"), "", "uct_ep_am_zcopy", 8},
      {uct("am_bw", "posix", "shortiov"), "", "uct_ep_am_short_iov", 8},
      {uct("cswap", "posix", "short"), "", "uct_ep_atomic_cswap64", 8},
      {uct("add_mr", "posix", "short"), "", "uct_ep_atomic64_post", 8}};
  for (const Case& one : cases) {
    SCOPED_TRACE(one.options[1] + " " + one.inner);
    const Recording job = Collect(RunCommand(
        Preloaded(Concat({{"ucx_perftest", "-l", "-n", "50", "-w", "0"}, one.options}))));
    ASSERT_TRUE(job.outcome.ok()) << job.outcome;
    const std::vector<Event> events = Events(job[0], one.inner);
    EXPECT_GE(std::ranges::count_if(events,
                                    [&](const Event& event) {
                                      return event.bytes == one.bytes &&
                                             CallOf(job[0], event).starts_with(one.outer);
                                    }),
              50);
  }
}

TEST_F(WithoutMpi, OldFormsKeepTheirCallbacksAndAnEndpointErrorIsNoted) {
  const std::string program = Compile({"gcc"}, "plain_ucp.c", {"-lucp"});
  Recording job = Collect(RunCommand(Preloaded({program}, {"UCX_TLS=tcp"})));
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  std::ranges::sort(job.job.processes, {}, &model::Process::own_pid);
  const Event send = Only(job[0], "ucp_tag_send_sync_nb", kFlagCompletion);
  EXPECT_EQ(SiteText(job[0], send.site), Marked("plain_ucp.c", "send"));
  const Event receive = Only(job[1], "ucp_tag_recv_nb", kFlagCompletion);
  EXPECT_THAT(std::tie(receive.bytes, receive.address), FieldsAre(5, 77));
  const Event error = Only(job[0], "ucp_ep_error");
  EXPECT_LT(error.status, 0);
  EXPECT_EQ(analysis::Links(job.job).Link(0, error).peer, &job[1]);
  EXPECT_EQ(job[0].failures.at(0).code, error.status);
}

Recording RecordOwnUcp(const std::string& mode) {
  const std::string library = Compile({"gcc"}, "slow_return.c", {"-shared", "-fPIC"});
  const std::string program =
      Compile({"gcc"}, "own_ucp.c", {"-Wno-deprecated-declarations", library, "-lucp"});
  return Collect(RunCommand(Preloaded({program, mode}, {"UCX_TLS=tcp"})));
}

TEST_F(WithoutMpi, ARequestThatAnotherThreadEndsBeforeItsCallReturnsIsCompletedOnce) {
  const Recording job = RecordOwnUcp("overtaken");
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  const Event end = Only(job[0], "ucp_tag_recv_nbx", kFlagCompletion);
  EXPECT_THAT(std::tie(end.status, end.bytes, end.address), FieldsAre(0, 5, 77));
  EXPECT_EQ(SiteText(job[0], end.site), Marked("own_ucp.c", "receive"));
}

TEST_F(WithoutMpi, ASendThatFailsHasItsStatusAndItsOwnTimeAndIsNotFollowed) {
  const Recording job = RecordOwnUcp("refused");
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  constexpr int32_t kNoResource = -2;
  const Event send = Only(job[0], "ucp_tag_send_nbx");
  EXPECT_THAT(std::tie(send.status, send.flags, send.bytes, send.address),
              FieldsAre(kNoResource, 0, 1 << 20, 77));
  EXPECT_EQ(SiteText(job[0], send.site), Marked("own_ucp.c", "refused"));
  EXPECT_EQ(Events(job[0], "ucp_tag_send_nbx", kFlagCompletion).size(), 0);
}

TEST_F(WithoutMpi, EachFormOfFlushIsRecordedOnceAndFollowedToItsEnd) {
  const Recording job = RecordOwnUcp("flushes");
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  for (const char* name : {"ucp_ep_flush", "ucp_ep_flush_nb", "ucp_ep_flush_nbx",
                           "ucp_worker_flush", "ucp_worker_flush_nb", "ucp_worker_flush_nbx"}) {
    const size_t ends = Only(job[0], name).Has(kFlagInProgress) ? 1 : 0;
    EXPECT_EQ(Events(job[0], name, kFlagCompletion).size(), ends) << name;
  }
  EXPECT_EQ(SiteText(job[0], Only(job[0], "ucp_ep_flush_nbx", kFlagCompletion).site),
            Marked("own_ucp.c", "flush"));
}

// No transport that runs without an adapter offloads tags.
TEST_F(WithoutMpi, TagOffloadIsRecordedAgainstATestDouble) {
  const std::string library = Compile({"gcc"}, "offload_double.c", {"-shared", "-fPIC"});
  const Recording job =
      Collect(RunCommand(Preloaded({Compile({"gcc"}, "offload_user.c", {library})})));
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  std::vector<std::tuple<std::string, uint64_t, uint64_t, bool, int32_t>> seen;
  for (const Event& event : job[0].events) {
    seen.emplace_back(job[0].op(event.op).name, event.address, event.bytes,
                      event.Has(kFlagCompletion), event.status);
  }
  constexpr int32_t kCancelled = -16;
  EXPECT_THAT(seen, ElementsAre(FieldsAre("uct_ep_tag_eager_short", 1, 10, false, 0),
                                FieldsAre("uct_ep_tag_eager_bcopy", 2, 20, false, 0),
                                FieldsAre("uct_ep_tag_eager_zcopy", 3, 30, false, 0),
                                FieldsAre("uct_ep_tag_rndv_zcopy", 4, 10, false, 0),
                                FieldsAre("uct_ep_tag_rndv_request", 5, 50, false, 0),
                                FieldsAre("uct_iface_tag_recv_zcopy", 6, 30, false, 0),
                                FieldsAre("uct_ep_tag_eager_zcopy", 3, 30, true, 0),
                                FieldsAre("uct_ep_tag_rndv_zcopy", 4, 10, true, kCancelled)));
  EXPECT_EQ(job[0].traffic.at(0).retries, 2);
}

}  // namespace
}  // namespace uctrace::test
