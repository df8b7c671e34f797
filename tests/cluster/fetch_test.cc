// Made-up dumps on loopback, served by real daemons and by a stand-in with bad habits.
#include <csignal>

#include "model/facts.h"
#include "tests/cluster/fixture.h"
#include "tests/support/segment_builder.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// One of two ranks that wait for each other. The key is also the job's name, if it is a number.
SegmentBuilder Waiter(int32_t rank, const std::string& key = "test:job") {
  SegmentBuilder segment(rank, 2, key);
  if (key != "test:job") segment.SetFact(fact::kJobName, key);
  const uint32_t site = segment.Site("MPI_Recv", "halo.c", 17);
  segment.AddWorld();
  segment.Add(abi::Table::kChannels, abi::ChannelRow{kWorldComm, 1 - rank, 0, 0, 0, 0, 1}, 1);
  segment.AddThread(
      {.sequence = abi::kThreadInside, .call = segment.Call(site, 1000, 1 - rank, 0)});
  return segment;
}

model::Dump Stall(int seconds = 0) {
  return {.reason = model::DumpReason::kStall,
          .time = SegmentBuilder::kStartTime + (500 + seconds) * 1'000'000'000LL};
}

bool IsPlainText(const std::string& text) {
  return std::ranges::all_of(text, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

class Fetch : public ClusterTest {
 protected:
  Fetch() {
    Waiter(0).Publish("a", Stall());
    Waiter(1).Publish("b", Stall());
  }

  // Each returns the node as --nodes takes it.
  std::string Daemon(const std::string& work, const std::string& keys = "keys") {
    const std::string node = "127.0.0.1:" + std::to_string(++port_);
    StartDaemon({}, node, {"--work-path", scratch() / work, "--socket", "@" + node}, keys);
    return node;
  }
  std::string StandIn(const std::string& work, const std::string& habit) {
    stand_in_ = &Start({TestProgram("stand_in_node"), std::to_string(++port_), "keys", work, habit},
                       "ready");
    return "127.0.0.1:" + std::to_string(port_);
  }

  static Outcome FetchFrom(const std::string& nodes, const Argv& flags = {}) {
    return Ctl(Concat({{"fetch", "--nodes", nodes, "-o", "deep/down/out"}, flags}));
  }
  static json Fetched(const std::string& nodes) {
    return Ask({"fetch", "--nodes", nodes, "-o", "deep/down/out"});
  }
  static Files Copies() { return PublishedIn({"deep/down/out"}); }

  int port_ = 7000;
  BackgroundCommand* stand_in_ = nullptr;
};

TEST_F(Fetch, MovesOnlyWhatIsNewAndMendsWhatIsCutShort) {
  const std::string nodes = Daemon("a") + "," + Daemon("b");
  const json first = Fetched(nodes);
  EXPECT_EQ(first["fetched"], 2);
  EXPECT_LT(first["bytes_sent"], first["bytes"]);
  EXPECT_EQ(Copies(), PublishedIn({"a", "b"}));
  EXPECT_EQ(Ask({"diagnose", "deep/down/out"})["verdict"], "deadlock");
  EXPECT_EQ(Fetched(nodes)["bytes_sent"], 0);

  Waiter(1).Publish("b", Stall(1));
  fs::resize_file("deep/down/out/" + Copies().begin()->first, 1);
  const json third = Fetched(nodes);
  EXPECT_EQ(third["fetched"], 2);
  EXPECT_EQ(third["already_there"], 1);
  EXPECT_EQ(Copies(), PublishedIn({"a", "b"}));
}

TEST_F(Fetch, TakesOfATraceThatStillGrowsOnlyWhatBelongsToTheDump) {
  fs::copy(UCTRACE_SOURCE_DIR "/tests/fixtures/format-1.1", "traced", fs::copy_options::recursive);
  const Files before = PublishedIn({"traced"});
  const fs::path trace = EventDirectories("traced", "stackcore").at(0) / "trace.bin";
  WriteFile(trace, ReadFile(trace) + "later blocks");
  EXPECT_EQ(Fetched(Daemon("traced"))["fetched"], 2);
  EXPECT_EQ(Copies(), before);
  EXPECT_TRUE(Ctl({"fetch", "-o", "local"}, {.env = {{"UCTRACE_WORK_PATH", "traced"}}}).ok());
  EXPECT_EQ(PublishedIn({"local"}), before);
}

TEST_F(Fetch, TakesTheNewestJobOrAllStepsOfOne) {
  int later = 0;
  for (const auto& [id, ranks] : std::map<std::string, int>{{"7.0", 2}, {"7.1", 2}, {"8.0", 1}}) {
    ++later;
    for (int32_t rank = 0; rank < ranks; ++rank) {
      SegmentBuilder segment = Waiter(rank, id);
      segment.header().start.realtime_ns += later * 1'000'000'000LL;
      segment.Publish(rank == 0 ? "a" : "b", Stall(later));
    }
  }
  const std::string nodes = Daemon("a") + "," + Daemon("b");
  EXPECT_EQ(Fetched(nodes)["jobs"], json({"8.0"}));
  const json steps = Ask({"fetch", "--nodes", nodes, "--job", "7", "-o", "steps"});
  EXPECT_EQ(steps["jobs"], json({"7.1", "7.0"}));
  EXPECT_EQ(steps["fetched"], 4);
  EXPECT_EQ(Ask({"diagnose", "--nodes", nodes, "--job", "7.0"})["job"], "7.0");
  EXPECT_THAT(FetchFrom(nodes, {"--job", "9"}).err, HasSubstr("no job '9' of yours"));
}

TEST_F(Fetch, AsksThisNodeIfNoneIsNamed) {
  EXPECT_TRUE(Ctl({"fetch", "-o", "local"}, {.env = {{"UCTRACE_WORK_PATH", "a"}}}).ok());
  EXPECT_EQ(PublishedIn({"local"}), PublishedIn({"a"}));
  Daemon("b");
  EXPECT_TRUE(Ctl({"fetch", "--port", std::to_string(port_), "-o", "by-tcp"}).ok());
  EXPECT_EQ(PublishedIn({"by-tcp"}), PublishedIn({"b"}));
}

TEST_F(Fetch, NamesTheNodesThatFailAndAnswersFromTheRest) {
  MakeCertificates("foreign");
  const std::string good = Daemon("a");
  const std::string foreign = Daemon("b", "foreign");
  const std::string refusing = StandIn("b", "refuses");
  const std::string silent = StandIn("b", "silent");
  WriteFile("hosts",
            good + " slots=2\r\n127.0.0.[2-4]\r\n" + foreign + " " + refusing + " " + silent);
  const Outcome outcome = Ctl({"diagnose", "--nodes", "hosts", "--timeout", "4", "--format=json"});
  ASSERT_TRUE(outcome.ok()) << outcome;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("127.0.0.[2-4]: nothing listens at port 7465"),
                                 HasSubstr(foreign + ": its certificate"),
                                 HasSubstr(refusing + ": refused: go away"),
                                 HasSubstr(silent + ": no answer for 4.0 s")));
  const json answer = json::parse(outcome.out);
  EXPECT_EQ(answer["verdict"], "inconclusive");
  EXPECT_EQ(answer["missing_ranks"], json::parse(R"([{"first": 1, "last": 1}])"));
  EXPECT_EQ(answer["problems"].size(), 4);

  EXPECT_EQ(FetchFrom(good + "," + refusing).exit_code, 1);
  EXPECT_EQ(Copies(), PublishedIn({"a"}));
  EXPECT_THAT(Ctl({"ps", "--nodes", refusing}).err, HasSubstr("no node has answered"));
}

TEST_F(Fetch, TrustsANodeOnlyUnderTheNameInItsCertificate) {
  StartDaemon({}, "127.0.0.2:7465", {"--work-path", scratch() / "a"});
  EXPECT_THAT(FetchFrom("127.0.0.2").err, HasSubstr("its certificate is for another name"));
}

TEST_F(Fetch, ExplainsBadFlags) {
  const auto error = [](const Argv& flags, const CommandOptions& options = {}) {
    return Ctl(Concat({{"ps", "--nodes", "127.0.0.1"}, flags}), options).err;
  };
  EXPECT_THAT(error({}, {.env = {{"UCTRACE_TLS_CA", std::nullopt}}}), HasSubstr("--tls-ca"));
  EXPECT_THAT(error({}, {.env = {{"UCTRACE_PORT", "x"}}}), HasSubstr("UCTRACE_PORT: 'x'"));
  EXPECT_THAT(error({}, {.env = {{"UCTRACE_TLS_CERT", ""}, {"UCTRACE_TLS_KEY", ""}}}),
              HasSubstr("no certificate was given"));
  EXPECT_THAT(error({"--tls-ca", "keys/ca.key"}), HasSubstr("keys/ca.key holds no certificate"));
  EXPECT_THAT(error({"--tls-key", "keys/ca.key"}), HasSubstr("keys/ca.key is not the key of"));
  EXPECT_THAT(error({"--tls-cert", "none"}), HasSubstr("cannot read none: No such file"));
  for (const Argv& words :
       std::vector<Argv>{{"fetch"},
                         {"ps", "--nodes", "./none"},
                         {"diagnose", "a", "--nodes", "127.0.0.1"},
                         {"dump", "--work-path", "a", "--nodes", "127.0.0.1"}}) {
    EXPECT_EQ(Ctl(words).exit_code, 2) << words[0];
  }
}

TEST_F(Fetch, ShowsProgressOnlyOnATerminal) {
  const std::string node = Daemon("a");
  EXPECT_THAT(FetchFrom(node).err, IsEmpty());
  const Outcome outcome =
      RunCommand({"script", "-qec", R"("$CTL" fetch -o other --nodes )" + node, "/dev/null"},
                 {.env = {{"CTL", CtlPath()}, {"TERM", "xterm"}, {"SHELL", "/bin/sh"}}});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("\rFetching ["), HasSubstr("\r\033[KJob "))) << outcome;
}

TEST_F(Fetch, GoesOnWhereItWasStopped) {
  const Outcome stopped = FetchFrom(StandIn("a", "stalls"), {"--timeout", "3"});
  EXPECT_EQ(stopped.exit_code, 1);
  EXPECT_THAT(stopped.err, HasSubstr("the transfer stopped: no answer for 3.0 s"));
  EXPECT_THAT(Copies(), IsEmpty());
  size_t rest = 0;
  for (const auto& [name, bytes] : PublishedIn({"a"})) {
    if (!name.ends_with("manifest.json")) rest += bytes.size();
  }
  EXPECT_EQ(Fetched(Daemon("a"))["bytes"], rest - 100);  // And one piece of the second file.
  EXPECT_EQ(Copies(), PublishedIn({"a"}));
}

TEST_F(Fetch, GetsOverPassingTrouble) {
  for (const char* habit : {"busy-once", "breaks-once", "corrupt-once"}) {
    fs::remove_all("deep");
    const Outcome outcome = FetchFrom(StandIn("a", habit));
    EXPECT_TRUE(outcome.ok()) << habit << outcome;
    EXPECT_EQ(Copies(), PublishedIn({"a"})) << habit;
  }
  fs::remove_all("deep");
  FetchFrom(StandIn("a", "corrupt") + "," + Daemon("a"));
  EXPECT_EQ(Copies(), PublishedIn({"a"})) << "from the other node that has it";
}

TEST_F(Fetch, KeepsNothingThatANodeShouldNotHaveSent) {
  for (const auto& [habit, cause] : std::map<std::string, std::string>{
           {"trace-outside", "under a name that uctrace gives none"},
           {"event-outside", "under a name that uctrace gives none"},
           {"name=../../../escaped", "under a name that uctrace gives none"},
           {"name=" + (scratch() / "deep/escaped").native(),
            "under a name that uctrace gives none"},
           {"name=\033[2J", "under a name that uctrace gives none"},
           {"name=twice", "a file twice"},
           {"endless", "more of a dump than it had listed"},
           {"huge", "more than --max-size allows"},
           {"bomb", "corrupt or too large"},
           {"many-files", "too many files"},
           {"gap", "a file with a gap"},
           {"short", "less of a dump than it had listed"},
           {"unasked", "not asked for"},
           {"corrupt", "fails its checksum"}}) {
    fs::remove_all("deep");
    fs::create_directory("deep");
    const Outcome outcome = FetchFrom(StandIn("a", habit), {"--max-size", "1M"});
    EXPECT_EQ(outcome.exit_code, 1) << habit;
    EXPECT_THAT(outcome.err, HasSubstr(cause)) << habit;
    for (const auto& entry : fs::recursive_directory_iterator("deep")) {
      EXPECT_THAT("deep/down/out/atrace", testing::StartsWith(entry.path())) << habit;
    }
  }
  EXPECT_THAT(FetchFrom(StandIn("a", "trickle"), {"--timeout", "1"}).err, HasSubstr("no answer"));
  EXPECT_THAT(Ctl({"ps", "--nodes", StandIn("a", "absurd-process")}).err,
              HasSubstr("out of range"));
}

TEST_F(Fetch, LetsNoControlCharacterThrough) {
  const std::string nodes =
      StandIn("a", "runs") + "," + StandIn("b", "cannot-dump") + "," + StandIn("b", "refuses");
  for (const Argv& command : std::vector<Argv>{{"ps"}, {"dump"}, {"diagnose"}, {"fetch", "-oo"}}) {
    for (const char* format : {"text", "json"}) {
      const Outcome outcome = Ctl(Concat({command, {"--nodes", nodes, "--format", format}}));
      EXPECT_THAT(outcome.out + outcome.err,
                  AllOf(HasSubstr("\\x1b]0;title"), testing::Truly(IsPlainText)));
      EXPECT_THAT(outcome.out, Not(IsEmpty())) << outcome;
    }
  }
}

using DiagnoseOnNodes = Fetch;

TEST_F(DiagnoseOnNodes, MovesOnlyTheTablesOfTheNewestDumpsAndKeepsNothing) {
  const fs::path newest = Waiter(1).Publish("b", Stall(1));
  const json answer = Ask({"diagnose", "--nodes", Daemon("a") + "," + StandIn("b", "honest")});
  EXPECT_EQ(answer["verdict"], "deadlock");
  EXPECT_THAT(answer["problems"], IsEmpty());
  EXPECT_EQ(stand_in_->out(), "ready\ntables of " + newest.native() + "\n");
  EXPECT_TRUE(fs::is_empty("tmp"));
}

TEST_F(Fetch, EveryReadingCommandAnswersFromNodesAsFromTheirDumps) {
  const std::string nodes = Daemon("a") + "," + Daemon("b");
  Fetched(nodes);
  for (const Argv& command : {Argv{"stats", "--format", "json"},
                              {"stack", "--format", "json"},
                              {"events", "--format", "json"},
                              {"export", "--format", "csv", "-o", "-"}}) {
    const Outcome remote = Ctl(Concat({command, {"--nodes", nodes}}));
    EXPECT_TRUE(remote.ok()) << remote;
    EXPECT_EQ(remote.out, Ctl(Concat({command, {"deep/down/out"}})).out) << command[0];
  }
  EXPECT_TRUE(Ctl({"report", "--nodes", nodes, "-o", "job.html"}).ok());
  EXPECT_THAT(Ctl({"bundle", "--nodes", nodes, "-o", "job.tar.gz"}).out, HasSubstr("2 dumps"));
  // Only a node's own jobs are in its history, which has the verdicts.
  const nlohmann::json listed = Ask({"list", "--nodes", nodes})["jobs"];
  const nlohmann::json fetched = Ask({"list", "deep/down/out"})["jobs"];
  ASSERT_EQ(listed.size(), 1);
  for (const char* key : {"id", "start_time_ns", "user", "program", "ranks_recorded", "end"}) {
    EXPECT_EQ(listed[0].at(key), fetched[0].at(key));
  }
  const std::string id = listed[0]["id"];
  EXPECT_THAT(Ctl({"diff", id, id, "--nodes", nodes}).err, HasSubstr("the same job"));
  EXPECT_TRUE(WaitUntil([] { return fs::is_empty(getenv("TMPDIR")); }));
}

TEST_F(DiagnoseOnNodes, KeepsNothingWhenItIsKilled) {
  BackgroundCommand diagnose(
      {CtlPath(), "diagnose", "--timeout", "90", "--nodes", StandIn("a", "stalls")});
  ASSERT_TRUE(WaitUntil([&] { return stand_in_->out().find("tables of") != npos; }));
  ASSERT_FALSE(fs::is_empty("tmp"));
  diagnose.Signal(SIGKILL);
  EXPECT_TRUE(WaitUntil([] { return fs::is_empty("tmp"); }));
}

// The older dump of rank 1 would complete a deadlock that may never have been.
TEST_F(DiagnoseOnNodes, TakesNoOlderDumpForTheOneThatIsMissing) {
  const std::string running = StandIn("a", "runs") + ",";
  EXPECT_EQ(Ask({"diagnose", "--nodes", running + StandIn("b", "runs")})["verdict"], "deadlock");
  model::Dump last = Stall(1);
  Waiter(1).Publish("c", last);
  last.time -= 1000;
  last.stacks = {{.tid = 1001, .frames = {{1}}}};
  Waiter(1).Publish("c", last);
  for (const std::string& nodes :
       {running + StandIn("b", "cannot-dump"), Daemon("a") + "," + StandIn("c", "loses-last")}) {
    const json answer = Ask({"diagnose", "--nodes", nodes});
    EXPECT_EQ(answer["verdict"], "inconclusive");
    EXPECT_EQ(answer["missing_ranks"].size(), 1);
  }
}

}  // namespace
}  // namespace uctrace::test
