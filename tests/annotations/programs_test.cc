// Real programs that use uctrace.h, read back through the commands.
#include <gmock/gmock.h>

#include <csignal>
#include <set>

#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::HasSubstr;
using testing::Not;

std::string Source(const std::string& name) { return fs::path(UCTRACE_PROGRAMS) / name; }

std::string Site(const std::string& name, const std::string& marker) {
  return name + ":" + std::to_string(MarkedLine(Source(name), marker));
}

Json Where(const Json& rows, const std::string& key, const Json& value) {
  Json found = Json::array();
  for (const Json& row : rows) {
    if (row.value(key, Json()) == value) found.push_back(row);
  }
  return found;
}

Json Labelled(const Json& rows, const std::string& label) {
  return Where(rows, "label", label).at(0);
}

Json Column(const Json& rows, const std::string& key) {
  Json values = Json::array();
  for (const Json& row : rows) values.push_back(row.at(key));
  return values;
}

int Dropped(const Json& stats) { return stats["losses"][0]["dropped"].value("annotations", 0); }

class Annotations : public IsolatedTest {
 protected:
  Outcome Record(const std::string& mode, const CommandOptions& options = {}) const {
    return RunCommand(Recorded(work(), {TestProgram("marks"), mode}), options);
  }

  Json StatsOf(const std::string& mode, const CommandOptions& options = {}) const {
    const Outcome outcome = Record(mode, options);
    EXPECT_TRUE(outcome.ok()) << outcome;
    return Ask({"stats", work()});
  }

  Json Events(const Argv& filter = {}) const {
    return Ask(Concat({{"events", work()}, filter}))["events"];
  }

  std::set<std::string> Files() const {
    std::set<std::string> names;
    for (const auto& file : fs::directory_iterator(EventDirectories(work(), "exit").at(0))) {
      names.insert(file.path().filename());
    }
    return names;
  }
};

struct Build {
  std::string name;
  std::string source;
  Argv command;
  bool finds_agent = true;
};

void PrintTo(const Build& build, std::ostream* stream) { *stream << build.name; }

std::vector<Build> Builds() {
  const Argv c = {"gcc", "-std=c99", "-Wconversion", "-Wstrict-prototypes"};
  const Argv cpp = {"g++", "-std=c++11", "-Wold-style-cast", "-Wzero-as-null-pointer-constant"};
  const Argv fortran = {"gfortran", "-std=f2018"};
  const std::string module = UCTRACE_INCLUDE "/uctrace.F90";
  return {
      {"c", "tour.c", Concat({c, {"-O0"}})},
      {"c_not_pie", "tour.c", Concat({c, {"-O2", "-fno-pie", "-no-pie"}})},
      {"c_plugin", "tour.c", Concat({c, {"-O2", "-fPIC", "-shared"}})},
      {"c_static", "tour.c", Concat({c, {"-static", "-Wl,--fatal-warnings"}}), false},
      {"c_off", "tour.c", Concat({c, {"-DUCTRACE_NO_ANNOTATIONS"}}), false},
      {"cpp", "tour.cpp", Concat({cpp, {"-O0"}})},
      {"fortran", "tour.F90", Concat({fortran, {"-O0", module}})},
      {"fortran_optimized", "tour.F90", Concat({fortran, {"-O2", module}})},
      {"fortran_inlined", "tour.F90", Concat({fortran, {"-O3", "-DIN_ONE_FILE"}})},
      {"fortran_off", "tour.F90", Concat({fortran, {"-DUCTRACE_NO_ANNOTATIONS", module}}), false}};
}

class Tour : public Annotations, public testing::WithParamInterface<Build> {};

TEST_P(Tour, NeedsNoLibraryAndIsRecordedWithItsLines) {
  const Build& build = GetParam();
  const Outcome built =
      RunCommand(Concat({build.command,
                         {"-g", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", "-I",
                          UCTRACE_INCLUDE, Source(build.source), "-o", "tour"}}));
  ASSERT_TRUE(built.ok()) << built;
  const Argv tour =
      build.name == "c_plugin" ? Argv{TestProgram("marks"), "./tour"} : Argv{"./tour"};
  EXPECT_EQ(RunCommand(tour).out, "absent\n");
  const Outcome recorded = RunCommand(Recorded(work(), tour));
  ASSERT_TRUE(recorded.ok()) << recorded;
  ASSERT_EQ(recorded.out, build.finds_agent ? "present\n" : "absent\n");
  if (!build.finds_agent) return;

  const Json events = Events({"--layer", "application"});
  ASSERT_EQ(events.size(), 4 * 6 + 1);
  const auto expect = [&](size_t index, const char* name, const char* label, const char* marker) {
    EXPECT_EQ(events[index]["name"], name);
    EXPECT_EQ(events[index]["label"], label);
    EXPECT_EQ(events[index]["site"], Site(build.source, marker));
  };
  expect(18, "region", "step", "begin");
  expect(20, "point", "residual", "point");
  expect(21, "record", "notes", "print");
  expect(22, "record", "samples", "record");
  expect(23, "completion", "step", "end");
  expect(24, "point", "done", "done");
  EXPECT_EQ(events[20]["value"], 4);
  EXPECT_EQ(events[21]["text"], "step 4 of 4");
  EXPECT_EQ(events[22]["fields"],
            Json({{"step", 4}, {"residual", 0.4}, {"phase", "warm"}, {"cells", {1, -2, 3}}}));
  EXPECT_EQ(events[23]["duration_ns"],
            events[23]["time_ns"].get<int64_t>() - events[18]["time_ns"].get<int64_t>());

  const Json stats = Ask({"stats", work()});
  EXPECT_EQ(Column(stats["regions"], "label"), Json({"half 0", "half 1", "step"}));
  EXPECT_EQ(Column(stats["regions"], "count"), Json({1, 1, 4}));
  EXPECT_EQ(Labelled(stats["points"], "residual")["mean"], 2.5);
  EXPECT_EQ(Labelled(stats["points"], "residual")["variance"], 1.25);
  EXPECT_THAT(stats["warnings"], testing::IsEmpty());
  EXPECT_THAT(ReadFile(EventDirectories(work(), "exit").at(0) / "schedule_tracer_samples.txt"),
              HasSubstr("step=1, residual=0.1, phase=\"warm\", cells=[1, -2, 3] (at " +
                        Site(build.source, "record") + ")"));
}

INSTANTIATE_TEST_SUITE_P(, Tour, testing::ValuesIn(Builds()), testing::PrintToStringParamName());

TEST_F(Annotations, AProgramThatMakesNoneIsNotRecorded) {
  EXPECT_THAT(RunCommand(Recorded(work(), {TestProgram("marks")})).err,
              HasSubstr("nothing was recorded"));
}

TEST_F(Annotations, TotalsAreExactOverThreadsAndWrappedRings) {
  const Json stats = StatsOf("totals", {.env = {{"UCTRACE_BUFFER_SIZE", "64K"}}});
  constexpr double kValues = 6 * 20000;  // Consecutive numbers, each given twice.
  const Json large = Labelled(stats["points"], "large");
  EXPECT_EQ(large["count"], 2 * kValues);
  // A sum of squares would get not one digit of the variance right.
  EXPECT_NEAR(large["mean"], 1e12 + (kValues - 1) / 2, 1e-3);
  EXPECT_NEAR(large["variance"].get<double>() / ((kValues * kValues - 1) / 12), 1, 1e-8);
  EXPECT_EQ(large["min"], 1e12);
  EXPECT_EQ(large["max"], 1e12 + kValues - 1);
  EXPECT_EQ(Labelled(stats["regions"], "work")["count"], 2 * kValues);
  EXPECT_EQ(Labelled(stats["regions"], "left open")["open"], 12);
  EXPECT_EQ(Labelled(stats["regions"], "left open")["unmatched_ends"], 12);
  EXPECT_EQ(Labelled(stats["objects"], "shared")["records"], 2 * kValues);
  EXPECT_GT(stats["losses"][0]["overwritten"], 0);
  EXPECT_EQ(Ask({"diagnose", work()})["verdict"], "healthy");
}

TEST_F(Annotations, RegionsThatRecurseAndOverlapHaveTheMomentsOfTheirEvents) {
  const Json regions = StatsOf("durations")["regions"];
  for (const auto& [label, count] : {std::pair("recursive", 200), {"overlapping", 100}}) {
    const Json ends = Where(Events({"--label", label}), "name", "completion");
    const std::vector<double> ns = Column(ends, "duration_ns");
    ASSERT_EQ(ns.size(), count);
    double mean = 0;
    double variance = 0;
    for (const double each : ns) mean += each / count;
    for (const double each : ns) variance += (each - mean) * (each - mean) / count;
    // An event's times are whole nanoseconds.
    const Json region = Labelled(regions, label);
    EXPECT_EQ(region["count"], count);
    EXPECT_NEAR(region["mean_seconds"].get<double>() * 1e9, mean, 1);
    EXPECT_NEAR(std::sqrt(region["variance_seconds2"].get<double>()) * 1e9, std::sqrt(variance), 1);
    EXPECT_NEAR(region["min_seconds"].get<double>() * 1e9, std::ranges::min(ns), 1);
    EXPECT_NEAR(region["max_seconds"].get<double>() * 1e9, std::ranges::max(ns), 1);
  }
  EXPECT_EQ(Labelled(regions, "outer")["open"], 1);
  EXPECT_EQ(Labelled(regions, "outer")["mean_seconds"], nullptr);
  EXPECT_EQ(Labelled(regions, "never begun")["unmatched_ends"], 1);
  EXPECT_THAT(Ctl({"stats", work()}).out, testing::ContainsRegex("STILL OPEN +UNMATCHED ENDS"));
  EXPECT_THAT(Ctl({"events", work()}).out, HasSubstr("never begun, which had not begun"));
}

TEST_F(Annotations, BusyThreadsAreReadWholeAliveAndAfterSigkill) {
  BackgroundCommand run(Recorded(work(), {TestProgram("marks"), "busy"}),
                        {.env = {{"UCTRACE_BUFFER_SIZE", "16K"}}});
  ASSERT_TRUE(WaitUntil([&] { return !EventDirectories(work(), "schedule").empty(); }));
  const fs::path alive = EventDirectories(work(), "schedule")[0];
  const Json manifest = Json::parse(ReadFile(alive / "manifest.json"));
  EXPECT_EQ(manifest["reason"], "application");
  kill(manifest["process"]["pid"], SIGKILL);
  run.Wait();

  for (const fs::path& dump : {alive, EventDirectories(work(), "stackcore").at(0)}) {
    const Json points = Ask({"stats", dump})["points"];
    ASSERT_EQ(points.size(), 6);
    for (const Json& point : points) {
      const double count = point["count"];
      EXPECT_EQ(point["max"], count);
      EXPECT_EQ(point["mean"], (count + 1) / 2);
    }
    const Json records = Ask({"events", dump, "--label", "pairs"})["events"];
    // Each thread may have been halfway through one, or have written one late.
    EXPECT_GE(records.size(), dump == alive ? 0 : 61 - 2 * 6);
    for (const Json& fields : Column(records, "fields")) {
      EXPECT_EQ(fields["inverse"], Json(std::vector(7, ~fields["number"].get<uint64_t>())));
    }
  }
}

TEST_F(Annotations, ASignalHandlerIsRecordedOrCountedAndSpoilsNothing) {
  const Json made = Json::parse(Record("signals").out);
  const Json stats = Ask({"stats", work()});
  const Json loop = Labelled(stats["regions"], "loop");
  EXPECT_EQ(loop["count"], made["rounds"]);
  EXPECT_EQ(loop["open"], 0);
  EXPECT_EQ(Labelled(stats["points"], "tick")["count"].get<int>() + Dropped(stats), made["ticks"]);
}

TEST_F(Annotations, AForkedChildLeavesItsParentsRecordAlone) {
  EXPECT_EQ(Labelled(StatsOf("forks")["regions"], "both")["count"], 1);
  EXPECT_EQ(Column(Events({"--label", "notes"}), "text"), Json({"parent"}));
  EXPECT_THAT(EventDirectories(work(), "schedule"), testing::IsEmpty());
}

TEST_F(Annotations, MakeNoSystemCallAndLeaveErrnoAndFloatingPointAlone) {
  EXPECT_EQ(Labelled(StatsOf("harmless")["points"], "wild")["count"], 60000);
  EXPECT_THAT(Ctl({"events", work(), "--last", "2"}).out, HasSubstr("wild = nan"));
}

TEST_F(Annotations, WhatExceedsTheCapsIsCounted) {
  const Json stats = StatsOf("too-much");
  EXPECT_EQ(Labelled(stats["regions"], "deep")["count"], 65536);
  EXPECT_EQ(Labelled(stats["regions"], "deep")["unmatched_ends"], 0);
  EXPECT_EQ(Column(stats["objects"], "cut_short"), Json(std::vector(64, 1)));
  EXPECT_EQ(Events({"--name", "record", "--label", "63"}).at(0)["text"], "long");
  EXPECT_EQ(stats["points"].size(), 4095);
  EXPECT_EQ(Dropped(stats), 2 * (70000 - 65536) + 2 * (70 - 64) + (5000 - 4095));
  EXPECT_THAT(Ctl({"stats", work()}).err, HasSubstr("annotations not recorded"));
}

TEST_F(Annotations, OddNamesAndWrongDeclarationsDoNoHarm) {
  const Json stats = StatsOf("bad-input");
  EXPECT_EQ(Dropped(stats), 5);
  std::set<std::string> expected = {"manifest.json"};
  for (const std::string object : {"mpi", "ucp", "uct", "application", "mpi-2", "application-2",
                                   "_ts_0", "___up", "a_b", "A_B-2", "_i___2J_", "short"}) {
    expected.insert({"schedule_tracer_" + object + ".bin", "schedule_tracer_" + object + ".txt"});
  }
  EXPECT_EQ(Files(), expected);
  EXPECT_EQ(Events({"--label", "../up"}).at(0)["text"], "../up");
  // Half a character is not kept.
  EXPECT_EQ(Events({"--label", "a b"}).at(1)["text"], std::string(191, ' '));
  EXPECT_EQ(Events({"--label", "short"}).at(0)["fields"]["bytes"], "04030201");
  const Outcome text = Ctl({"events", work()});
  EXPECT_THAT(text.err, HasSubstr("they take 8 bytes, but a record has 4"));
  EXPECT_THAT(text.out, HasSubstr("unnamed = 1"));
  EXPECT_THAT(text.out + Ctl({"stats", work()}).out, Not(HasSubstr("\033")));
  EXPECT_THAT(Ctl({"events", work(), "--label", "typo"}).err, HasSubstr("'typo' is no label"));

  ASSERT_TRUE(Ctl({"bundle", work(), "-o", "job.tar.gz"}).ok());
  const std::string packed = RunCommand({"tar", "-tf", "job.tar.gz"}).out;
  for (const std::string& name : expected) EXPECT_THAT(packed, HasSubstr(name));

  fs::remove(EventDirectories(work(), "exit")[0] / "schedule_tracer_a_b.bin");
  EXPECT_THAT(Ctl({"events", work()}).err, HasSubstr("its a_b records are missing"));
  EXPECT_EQ(Events({"--name", "record"}).size(), 7);
}

TEST_F(Annotations, ACrashWithoutMpiHasItsLineAndItsRegions) {
  EXPECT_FALSE(Record("crash").ok());
  const Json diagnosis = Ask({"diagnose", work()});
  EXPECT_EQ(diagnosis["verdict"], "crash");
  EXPECT_EQ(diagnosis["findings"][0]["evidence"][0]["site"], Site("marks.c", "crash"));
  for (const char* command : {"diagnose", "stack"}) {
    EXPECT_THAT(Ctl({command, work()}).out, HasSubstr("step > solve"));
  }
}

TEST_F(Annotations, RequestsForDumpsAreMergedAndTheLastIsServedAfterExit) {
  const auto start = std::chrono::steady_clock::now();
  ASSERT_TRUE(Record("dump-often", {.env = {{"UCTRACE_EXIT_DUMPS", "0"}}}).ok());
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  const std::vector<fs::path> dumps = EventDirectories(work(), "schedule");
  ASSERT_GE(dumps.size(), 1);
  EXPECT_LE(dumps.size(), 2 + std::log2(1 + taken.count()));
  EXPECT_EQ(Column(Ask({"events", dumps.back()})["events"], "label"), Json({"last"}));
}

class AnnotatedRanks : public MpiTest {
 protected:
  Argv Job(const std::string& mode, const std::string& stall_timeout) const {
    return RecordedJob(work(), mpi(), Placement::kAround, 2,
                       {mpi().Program("annotated_ranks"), mode},
                       {"--stall-timeout", stall_timeout});
  }

  // The daemon must notice the stall by itself.
  Json DiagnoseStall(const std::string& mode) const {
    BackgroundCommand run(Job(mode, "1"));
    EXPECT_TRUE(WaitUntil([&] { return EventDirectories(work(), "schedule").size() >= 2; }));
    Json diagnosis;
    EXPECT_TRUE(WaitUntil([&] {
      diagnosis = Ask({"diagnose", work()});
      return diagnosis["verdict"] != "healthy";
    }));
    return diagnosis;
  }
};

TEST_P(AnnotatedRanks, EncloseMpiCallsAndDoNotPushThemOut) {
  const Outcome outcome = RunCommand(Job("work", "60"));
  ASSERT_TRUE(outcome.ok()) << outcome;
  const Json stats = Ask({"stats", work()});
  EXPECT_EQ(Column(Where(stats["regions"], "label", "main"), "count"), Json({1, 1}));
  EXPECT_EQ(Column(Where(stats["regions"], "label", "exchange"), "count"), Json({50, 50}));
  EXPECT_GE(Where(stats["points"], "label", "inside MPI").size(), 1);
  EXPECT_EQ(Column(Where(stats["points"], "label", "helper"), "rank"), Json({0, 1}));
  EXPECT_GT(stats["losses"][0]["overwritten"], 0);
  EXPECT_EQ(Ask({"events", work(), "--name", "MPI_Send"})["events"].size(), 50);
  EXPECT_EQ(Column(Ask({"events", work(), "--rank", "0", "--layer", "mpi,application", "--last",
                        "2"})["events"],
                   "name"),
            Json({"MPI_Finalize", "completion"}));
  EXPECT_EQ(Ask({"diagnose", work()})["verdict"], "healthy");
}

TEST_P(AnnotatedRanks, PointsBetweenPollsDoNotHideADeadlock) {
  const Json diagnosis = DiagnoseStall("poll");
  EXPECT_EQ(diagnosis["verdict"], "deadlock") << diagnosis;
}

TEST_P(AnnotatedRanks, ARankThatOnlyAnnotatesIsAbsent) {
  const Json diagnosis = DiagnoseStall("absent");
  EXPECT_EQ(diagnosis["verdict"], "absent-rank") << diagnosis;
  EXPECT_EQ(diagnosis["findings"][0]["ranks"], Json({1}));
  EXPECT_THAT(diagnosis.dump(), HasSubstr("main > solve"));
}

TEST_P(AnnotatedRanks, AnEarlyAnnotationKeepsTheCrashAndMpisOwnReportOfIt) {
  const Outcome outcome = RunCommand(Job("crash", "60"));
  EXPECT_THAT(outcome.err,
              HasSubstr(mpi().name == "openmpi" ? "Process received signal" : "Caught signal 11"));
  const Json finding = Ask({"diagnose", work()})["findings"][0];
  EXPECT_EQ(finding["kind"], "crash");
  EXPECT_EQ(finding["ranks"], Json({1}));
  EXPECT_EQ(finding["evidence"][0]["site"], Site("annotated_ranks.c", "crash"));
}

TEST_P(AnnotatedRanks, AToolThatARanksScriptRunsIsNotTakenForTheRank) {
  const Outcome outcome = RunCommand(
      RecordedJob(work(), mpi(), Placement::kAround, 2,
                  {"sh", "-c", "$0 tool; exec $0 nothing", mpi().Program("annotated_ranks")}));
  ASSERT_TRUE(outcome.ok()) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("2 ranks, exited with code 0; 2 other processes failed\n"));
  EXPECT_EQ(Ask({"diagnose", work()})["verdict"], "healthy");
}

INSTANTIATE_FOR_EACH_MPI(AnnotatedRanks);

}  // namespace
}  // namespace uctrace::test
