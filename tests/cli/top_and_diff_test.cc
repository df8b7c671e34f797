// `top` on jobs that run, and `diff` on jobs that have run.
#include <fcntl.h>

#include "os/fd.h"
#include "tests/daemon/fixture.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Rank 0 sends 4 bytes to itself again and again, rank 1 waits, and rank 2 polls.
class Top : public IsolatedTest {
 protected:
  void SetUp() override { AwaitReady(job_, 3); }

  BackgroundCommand job_{
      RecordedJob(work(), OpenMpi(), Placement::kAround, 3,
                  Puppet({"ready", "0:work=never", "1:receive", "2:poll"}, OpenMpi()))};
};

TEST_F(Top, GivesEachRanksCallAndRates) {
  json ranks;
  ASSERT_TRUE(WaitUntil([&] {
    ranks = Ask({"top", "--interval", "200ms"})["processes"];
    return ranks.size() == 3 && ranks[0]["per_second"]["messages"] > 20 &&
           ranks[1]["call"]["age_ns"] > 500'000'000 && ranks[2]["call"]["age_ns"] > 500'000'000 &&
           ranks[1]["call"]["state"] == "in" && ranks[2]["call"]["state"] == "polling";
  })) << ranks;
  const json& sender = ranks[0]["per_second"];
  const double messages = sender["messages"];
  EXPECT_LE(messages, 1010) << "it sleeps a millisecond after each";
  EXPECT_NEAR(sender["bytes"].get<double>() / 4, messages, 10);
  EXPECT_EQ(sender["transports"].at(0)["transport"], "self");
  EXPECT_NEAR(sender["transports"].at(0)["operations"].get<double>(), messages, messages / 2);
  EXPECT_EQ(ranks[1]["call"]["name"], "MPI_Recv");
  EXPECT_EQ(ranks[1]["per_second"]["calls"], 0);
  EXPECT_EQ(ranks[2]["call"]["name"], "MPI_Test");
  EXPECT_EQ(ranks[2]["per_second"]["messages"], 0);

  const Outcome text = Ctl({"top", "--job", ranks[0]["job"], "--interval", "0.2", "--count", "2"});
  EXPECT_EQ(Count(text.out, "(puppet): 3 processes on "), 2) << text;
  EXPECT_THAT(text.out, AllOf(HasSubstr("1 in MPI_Recv"), HasSubstr("self/s"),
                              ContainsRegex("\n +1 +[0-9]+  in MPI_Recv "), Not(HasSubstr("\33"))));
  EXPECT_EQ(Ctl({"top", "--job", "none"}).exit_code, 1);
  EXPECT_EQ(Ctl({"top", "--interval", "1ms"}).exit_code, 2);
}

TEST_F(Top, TakesKeysOnATerminalAndLeavesItAsItWas) {
  const os::ScopedFd terminal(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  std::array<char, 64> name{};
  ASSERT_EQ(unlockpt(terminal.get()), 0);
  ASSERT_EQ(ptsname_r(terminal.get(), name.data(), name.size()), 0);
  const os::ScopedFd held(open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  const auto settings = [&] { return RunCommand({"stty", "-g", "-F", name.data()}).out; };
  const std::string before = settings();
  BackgroundCommand top({"sh", "-c", R"(exec "$0" top <"$1" >"$1")", CtlPath(), name.data()},
                        {.env = {{"TERM", "vt100"}, {"LINES", "8"}, {"COLUMNS", "100"}}});
  std::string shown;
  const auto shows = [&](std::string_view text) {
    return WaitUntil([&] {
      std::array<char, 4096> bytes{};
      shown.append(bytes.data(), std::max(read(terminal.get(), bytes.data(), bytes.size()), 0L));
      return shown.find(text) != std::string::npos;
    });
  };
  ASSERT_TRUE(shows("1-2 of 3")) << shown;
  EXPECT_NE(settings(), before);
  ASSERT_EQ(write(terminal.get(), "j", 1), 1);
  ASSERT_TRUE(shows("2-3")) << shown;
  ASSERT_EQ(write(terminal.get(), "q", 1), 1);
  EXPECT_TRUE(top.Wait().ok());
  EXPECT_EQ(settings(), before);
}

class Diff : public IsolatedTest {
 protected:
  void Record(const Mpi& mpi, const CommandOptions& options) {
    const Outcome ran = RunCommand(
        RecordedJob(work(), mpi, Placement::kAround, 2, {mpi.Program("sizes")}), options);
    ASSERT_TRUE(ran.ok()) << ran;
  }

  // The row of MPI_Send with this protocol that run `side` has.
  static json Sends(const json& answer, const std::string& protocol, const std::string& side) {
    for (const json& row : answer["protocols"]) {
      if (row["call"] == "MPI_Send" && row["protocol"] == protocol && !row[side].is_null()) {
        return row[side];
      }
    }
    return nullptr;
  }
};

TEST_F(Diff, NamesTheSettingAndWhatItChanged) {
  Record(OpenMpi(), {.env = {{"UCX_RNDV_THRESH", "1K"}}});
  EXPECT_THAT(Ctl({"diff", "--work-path", work()}).err, HasSubstr("only one is recorded"));
  Record(OpenMpi(), {.env = {{"UCX_RNDV_THRESH", "4K"}, {"UCX_LABEL", "a\33[2Jb"}}});
  const json answer = Ask({"diff", "--work-path", work()});
  EXPECT_EQ(answer["versions"], json::array());
  EXPECT_EQ(answer["settings"],
            json::parse(R"([{"name": "UCX_LABEL", "a": null, "b": "a\u001b[2Jb"},
                                          {"name": "UCX_RNDV_THRESH", "a": "1K", "b": "4K"}])"));
  EXPECT_EQ(Sends(answer, "eager", "a")["largest"], 512);
  EXPECT_EQ(Sends(answer, "eager", "b")["largest"], 2048);
  EXPECT_EQ(Sends(answer, "eager", "b")["count"], 120);
  EXPECT_EQ(answer["regions"].size(), 21);
  EXPECT_EQ(answer["regions"].at(0)["b"]["count"], 2);
  const json totals = Ask({"stats", work()})["calls"];
  for (const json& call : answer["calls"]) {
    EXPECT_EQ(call["a"]["count"], call["b"]["count"]) << call;
    double seconds = 0;
    for (const json& row : totals) {
      seconds += row["name"] == call["name"] ? row["seconds"].get<double>() : 0;
    }
    EXPECT_NEAR(call["b"]["seconds"].get<double>(), seconds, 1e-6) << call;
  }
  EXPECT_THAT(Ctl({"diff", answer["a"]["job"], work(), "--work-path", work()}).out,
              AllOf(HasSubstr("Versions: the same"), ContainsRegex("UCX_RNDV_THRESH +1K +4K"),
                    HasSubstr("1 B to 512 B"), HasSubstr(R"(a\x1b[2Jb)")));
  EXPECT_THAT(Ctl({"diff", work(), "nowhere/"}).err, AllOf(HasSubstr("B: "), HasSubstr("nowhere")));

  Record(Mpich(), {.env = {{"UCTRACE_BUFFER_SIZE", "many"}}});
  EXPECT_THAT(Ctl({"diff", "--work-path", work()}).err,
              AllOf(HasSubstr("about B, job "), Not(HasSubstr("about A"))));
  const json versions = Ask({"diff", "--work-path", work()})["versions"];
  EXPECT_EQ(versions.at(0)["name"], "MPI");
  EXPECT_THAT(versions.at(0)["a"].get<std::string>(), HasSubstr("Open MPI"));
  EXPECT_THAT(versions.at(0)["b"].get<std::string>(), HasSubstr("MPICH"));
  EXPECT_EQ(versions.at(1)["name"], "program");
}

}  // namespace
}  // namespace uctrace::test
