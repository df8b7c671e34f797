// list, events, stack and stats on made-up dumps in the real format: exact output, and damage.
#include <gmock/gmock.h>

#include <csignal>

#include "model/facts.h"
#include "tests/support/ask.h"
#include "tests/support/files.h"
#include "tests/support/segment_builder.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using abi::Table;
using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr uint64_t kSecond = 1'000'000'000;
const Argv kCommands = {"list", "events", "stack", "stats"};

// Rank r sends to the other rank at second 1 + r, through UCT, and sees that finish at 3 + r.
SegmentBuilder Sender(int32_t rank, std::string_view job = "first") {
  SegmentBuilder built(rank, 2, job);
  built.SetFact(fact::kJobName, job);
  built.AddWorld();
  built.AddThread();
  const uint32_t interface =
      built.Add(Table::kInterfaces, abi::InterfaceRow{built.String("tcp"), built.String("lo"),
                                                      built.String("tcp"), 0, 70U + rank});
  const uint32_t endpoint =
      built.Add(Table::kUctEndpoints, abi::UctEndpointRow{interface, 0, 0, 71U - rank});
  const uint32_t site = built.Site("MPI_Isend", "halo.c", 17);
  abi::Record call = built.Call(site, (1 + rank) * kSecond, 1 - rank, 5, 64);
  abi::Record wire = {call.time, SegmentBuilder::Op("uct_ep_am_bcopy"), 0, 0, site, call.call, 72};
  wire.ucx = {.endpoint = endpoint, .key = 2};
  built.Append(wire);
  built.Append(call);
  call.time += 2 * kSecond;
  call.flags = kFlagCompletion;
  built.Append(call);
  built.Add(Table::kChannels, abi::ChannelRow{kWorldComm, 1 - rank, 5, 0, 1, 64}, 1);
  built.Add(Table::kTraffic, abi::TrafficRow{endpoint, wire.op, MemoryKind::kHost, 0, 1, 72});
  built.header().mpi_phase = MpiPhase::kFinalized;
  return built;
}

model::Dump Exit() {
  return {.kind = model::DumpKind::kExit,
          .reason = model::DumpReason::kEnded,
          .death = model::Death{.exit_code = 0, .time = SegmentBuilder::kStartTime + 5 * kSecond}};
}

std::vector<json> Column(const json& rows, const std::string& key) {
  std::vector<json> values;
  for (const json& row : rows) values.push_back(row.at(key));
  return values;
}

class Reading : public IsolatedTest {
 protected:
  // Returns rank 1's directory.
  fs::path PublishJob(const SegmentBuilder& second = Sender(1), const model::Dump& end = Exit()) {
    Sender(0).Publish(work(), Exit());
    return second.Publish(work(), end);
  }

  Outcome Text(const std::string& command, const Argv& flags = {}) {
    return Ctl(Concat({{command, work()}, flags}), {.env = {{"TZ", "UTC"}}});
  }

  json Events(const Argv& flags = {}) {
    return Ask(Concat({{"events", work()}, flags}), {.env = {{"TZ", "UTC"}}}).at("events");
  }
};

TEST_F(Reading, EventsComeInTimeOrderAndCompletionsAreNotNamedLikeCalls) {
  PublishJob();
  const json events = Events();
  EXPECT_THAT(Column(events, "name"), ElementsAre("MPI_Isend", "uct_ep_am_bcopy", "MPI_Isend",
                                                  "uct_ep_am_bcopy", "completion", "completion"));
  EXPECT_THAT(Column(events, "rank"), ElementsAre(0, 0, 1, 1, 0, 1));
  EXPECT_THAT(Column(events, "peer_pid"), ElementsAre(1001, 1001, 1000, 1000, 1001, 1000));
  EXPECT_EQ(events[0]["time_ns"], SegmentBuilder::kStartTime + kSecond);
  EXPECT_EQ(events[1]["call"], "MPI_Isend");
  EXPECT_EQ(events[1]["site"], "halo.c:17");
  EXPECT_EQ(events[4]["of"], "MPI_Isend");
  EXPECT_THAT(Text("events").out,
              AllOf(HasSubstr("node0:1000 -> node0:1001"), HasSubstr("tcp/lo"),
                    HasSubstr("22:13:21.000.000"), HasSubstr("end of MPI_Isend")));
}

TEST_F(Reading, EventFiltersCombine) {
  PublishJob();
  EXPECT_THAT(Column(Events({"--rank", "1", "--layer", "uct"}), "peer_rank"), ElementsAre(0));
  EXPECT_THAT(Column(Events({"--peer", "1", "--transport", "t*"}), "rank"), ElementsAre(0));
  EXPECT_THAT(Column(Events({"--pid", "1001", "--name", "uct*"}), "rank"), ElementsAre(1));
  EXPECT_THAT(Column(Events({"--last", "3"}), "rank"), ElementsAre(1, 0, 1));
  EXPECT_THAT(Column(Events({"--since", "1.5s", "--until", "-1.5s"}), "rank"),
              ElementsAre(1, 1, 0));
  EXPECT_THAT(Column(Events({"--since", "22:13:23.5"}), "rank"), ElementsAre(1));
  EXPECT_THAT(Column(Events({"--until", "2023-11-14 22:13:21"}), "rank"), ElementsAre(0, 0));
  EXPECT_THAT(Events({"--call", "MPI_Recv"}), IsEmpty());
  EXPECT_THAT(Text("events", {"--call", "MPI_Recv"}).out, HasSubstr("No events match"));
}

TEST_F(Reading, AFilterThatNothingCanFitIsNamed) {
  PublishJob();
  EXPECT_THAT(Text("events", {"--name", "mpi_isend,MPI_Snd", "--transport", "t*,rc*"}).err,
              AllOf(HasSubstr("'MPI_Snd' is no call"), Not(HasSubstr("mpi_isend")),
                    HasSubstr("'rc*' is no transport of this job; it opened: tcp"),
                    Not(HasSubstr("'t*'"))));
}

TEST_F(Reading, AnUnknownOriginIsStated) {
  SegmentBuilder second = Sender(1);
  const uint32_t site = second.Site("MPI_Barrier", "halo.c", 30);
  abi::Record get = {4 * kSecond, SegmentBuilder::Op("uct_ep_get_zcopy"), kFlagOriginUnknown, 0,
                     site};
  get.ucx = {.endpoint = 1};
  second.Append(get);
  PublishJob(second);
  const json event = Events({"--name", "uct_ep_get_zcopy"}).at(0);
  EXPECT_EQ(event.at("call"), nullptr);
  EXPECT_EQ(event.at("during"), "MPI_Barrier");
  EXPECT_THAT(Text("events").out, HasSubstr("unknown, during MPI_Barrier"));
}

TEST_F(Reading, WrappedRingsAreStated) {
  SegmentBuilder second = Sender(1);
  const uint32_t site = second.Site("MPI_Send", "halo.c", 40);
  for (uint64_t i = 0; i < 2000; ++i) second.Append(second.Call(site, 4 * kSecond + i, 0, 0));
  PublishJob(second);
  const json answer = Ask({"events", work(), "--rank", "1"});
  EXPECT_EQ(answer["coverage"][0]["overwritten"].get<size_t>() + answer["events"].size(), 2003);
  EXPECT_THAT(Text("events", {"--last", "1"}).err, HasSubstr("rank 1: the rings have wrapped"));
}

TEST_F(Reading, StatsHaveTheKeysThatScriptsRelyOn) {
  PublishJob();
  const json stats = Ask({"stats", work(), "--rank", "1"});
  EXPECT_EQ(stats["calls"], json::parse(R"([{"rank": 1, "name": "MPI_Isend", "count": 1,
      "seconds": 0.0, "fruitless": 0, "bytes": 0}])"));
  EXPECT_EQ(stats["pairs"], json::parse(R"([{"src": 1, "dst": 0, "messages": 1, "bytes": 64}])"));
  EXPECT_EQ(stats["transports"], json::parse(R"([{"src": 1, "dst": 0, "transport": "tcp",
      "device": "lo", "memory_domain": "tcp", "op": "am_bcopy", "count": 1, "bytes": 72,
      "retries": 0, "errors": 0}])"));
}

TEST_F(Reading, TheNewestJobIsTakenAndNamed) {
  PublishJob();
  SegmentBuilder later = Sender(0, "second");
  later.header().start.realtime_ns += kSecond;
  later.header().loader_time_ns += kSecond;
  later.snapshot().taken.realtime_ns += kSecond;
  const fs::path directory = later.Publish(work(), Exit());
  EXPECT_THAT(Column(Ask({"list", work()})["jobs"], "id"), ElementsAre("first", "second"));
  EXPECT_THAT(Text("list").out, HasSubstr("1 of 2 ranks"));
  EXPECT_THAT(Text("list", {"--job", "second"}).out, HasSubstr(directory));
  EXPECT_THAT(Text("stats").out, HasSubstr("Job second (the newest of 2)"));
  EXPECT_EQ(Ask({"stats", work(), "--job", "first"})["job"], "first");
  EXPECT_EQ(Ask({"stats", directory})["job"], "second");
  EXPECT_EQ(Ask({"stats"}, {.env = {{"UCTRACE_WORK_PATH", work()}}})["job"], "second");
}

TEST_F(Reading, ReadableRanksAreShownBesideATruncatedDump) {
  fs::resize_file(PublishJob() / "schedule_tracer_mpi.bin", 40);
  for (const char* command : {"events", "stack", "stats"}) {
    const json answer = Ask({command, work()});
    EXPECT_THAT(Column(answer["problems"], "rank"), ElementsAre(1)) << command;
    EXPECT_EQ(answer["missing_ranks"], json::parse(R"([{"first": 1, "last": 1}])")) << command;
    EXPECT_THAT(Text(command).err, AllOf(HasSubstr("truncated"), HasSubstr("of rank 1 (1 of 2)")));
  }
  EXPECT_THAT(Column(Events(), "rank"), ElementsAre(0, 0, 0));
  EXPECT_EQ(Events()[1].at("peer_pid"), nullptr);
  EXPECT_THAT(Column(Ask({"stats", work()})["pairs"], "src"), ElementsAre(0));
}

TEST_F(Reading, ADamagedLayerCostsOnlyItsEvents) {
  WriteFile(PublishJob() / "schedule_tracer_uct.bin", std::string(500, 'x'));
  const json answer = Ask({"events", work(), "--rank", "1"});
  EXPECT_THAT(Column(answer["events"], "layer"), ElementsAre("mpi", "mpi"));
  EXPECT_THAT(Column(answer["problems"], "rank"), ElementsAre(1));
}

TEST_F(Reading, LossesAndLayersThatWereNotRecordedAreStated) {
  SegmentBuilder second = Sender(1);
  second.SetFact(fact::kUctLayer, "UCX 2.0.0 is not supported");
  second.header().drops[static_cast<size_t>(Drop::kChannels)] = 7;
  PublishJob(second);
  for (const char* command : {"events", "stack", "stats"}) {
    EXPECT_THAT(Text(command).err, AllOf(HasSubstr("rank 1: UCT was not recorded: UCX 2.0.0"),
                                         HasSubstr("rank 1: the record has gaps: 7 messages")));
    EXPECT_THAT(Column(Ask({command, work()})["warnings"], "kind"), ElementsAre("layer", "loss"));
  }
}

TEST_F(Reading, ARankWithoutAStackIsShownWithItsCall) {
  SegmentBuilder second = Sender(1);
  const uint32_t site = second.Site("MPI_Recv", "halo.c", 21);
  second.AddThread({.sequence = abi::kThreadInside, .call = second.Call(site, kSecond, 0, 9, 8)});
  PublishJob(second, {.kind = model::DumpKind::kStackcore,
                      .reason = model::DumpReason::kEnded,
                      .death = model::Death{.signal = SIGKILL}});
  EXPECT_THAT(Text("stack").out,
              AllOf(HasSubstr("rank 1 (node0:1001): killed by SIGKILL"), HasSubstr("No stack"),
                    HasSubstr("inside MPI_Recv at halo.c:21: 8 B from rank 0, tag 9")));
}

TEST_F(Reading, UsersTextStaysText) {
  SegmentBuilder second = Sender(1);
  const std::string nasty = "a\x1b[2J\n\"\xff";
  second.SetFact(fact::kHost, nasty);
  second.SetFact(fact::kProgram, nasty);
  second.SetFact("warning.x", nasty);
  second.Append(second.Call(second.Site("MPI_Send", nasty, 1), 4 * kSecond));
  PublishJob(second);
  for (const std::string& command : kCommands) {
    const Outcome outcome = Text(command);
    EXPECT_THAT(outcome.out, HasSubstr("a\\x1b[2J\\n\"")) << command;
    EXPECT_THAT(outcome.out + outcome.err, AllOf(Not(HasSubstr("\x1b")), Not(HasSubstr("\xff"))));
    EXPECT_TRUE(Ask({command, work()}).is_object());
  }
}

TEST_F(Reading, NoAnswerIsExitOne) {
  for (const std::string& command : kCommands) {
    const Outcome outcome = Text(command);
    EXPECT_EQ(outcome.exit_code, 1) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(work()));
  }
  EXPECT_EQ(Ask({"list"})["jobs"], json::array());
  EXPECT_THAT(Ctl({"stats"}).err, HasSubstr((scratch() / "home/uctrace").native()));
  PublishJob();
  for (const std::string& command : kCommands) {
    const Outcome outcome = Text(command, {"--job", "third", "--format", "json"});
    EXPECT_EQ(outcome.exit_code, 1) << outcome;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr("no job 'third'"));
  }
  EXPECT_EQ(Text("stack", {"--rank", "2"}).exit_code, 1);
  EXPECT_EQ(RunCommand({"sh", "-c", R"("$0" stats "$1" >/dev/full)", CtlPath(), work()}).exit_code,
            1);
}

TEST_F(Reading, BadUsageIsExitTwo) {
  PublishJob();
  for (const Argv& flags : std::vector<Argv>{{"--format", "xml"},
                                             {"--rank", "3-1"},
                                             {"--layer", "tcp"},
                                             {"--last", "0"},
                                             {"--since", "noon"},
                                             {"--job", ""},
                                             {"--nonsense"}}) {
    const Outcome outcome = Text("events", flags);
    EXPECT_EQ(outcome.exit_code, 2) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(flags[0]));
  }
  EXPECT_EQ(Text("stack", {"--symbol-path", "nowhere"}).exit_code, 2);
}

TEST_F(Reading, HelpHasExamples) {
  for (const std::string& command : kCommands) {
    const Outcome outcome = Ctl({command, "--help"});
    EXPECT_TRUE(outcome.ok()) << outcome;
    EXPECT_THAT(outcome.out, AllOf(HasSubstr("--job ID"), HasSubstr("\n  uctrace-ctl " + command)));
  }
}

}  // namespace
}  // namespace uctrace::test
