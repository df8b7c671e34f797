#include "tests/e2e/ending_job.h"

#include <gmock/gmock.h>

#include <regex>
#include <set>
#include <sstream>

#include "tests/support/ask.h"
#include "tests/support/files.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::MatchesRegex;

std::string Normalized(const std::string& output) {
  static const std::regex address("0x[0-9a-f]+");
  // [host:pid] and [host:pid:n:tid], "PID n" and "tid: n", and a job's name made from a pid.
  static const std::regex pid(R"((\[localhost:|PID |tid: |\[\[)[0-9][0-9 :]*|(tid:) +[0-9]+)");
  static const std::regex frame_number(R"(^ *[0-9]+  /|\[ ?[0-9]+\] /)");
  std::string text;
  for (const std::string& raw : LinesOf(output)) {
    const std::string line =
        std::regex_replace(std::regex_replace(raw, address, "0x"), pid, "$1$2");
    const std::string unnumbered = std::regex_replace(line, frame_number, "/") + "\n";
    // A backtrace of a recursion is cut off at a fixed length, which one more frame shifts.
    const bool is_frame = std::regex_search(line, frame_number);
    if (!is_frame || !text.ends_with(unnumbered)) text += unnumbered;
  }
  return text;
}

// The agent's signal handler calls those of UCX and Open MPI, and so is in their backtraces.
constexpr char kOwnLines[] = R"(^uctrace: |/libuctrace\.so\()";

}  // namespace

std::vector<std::string> LinesOf(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::string WithoutLines(const std::string& text, const char* pattern) {
  const std::regex unwanted(pattern);
  std::string rest;
  for (const std::string& line : LinesOf(text)) {
    if (!std::regex_search(line, unwanted)) rest += line + "\n";
  }
  return rest;
}

int EndingLine(const std::string& marker) {
  return MarkedLine("tests/e2e/programs/ending.c", marker);
}

std::unique_ptr<BackgroundCommand> StartBare(const Mpi& mpi, const Argv& command) {
  // Two launchers that share a TMPDIR race to create and remove their session directory.
  const fs::path directory = fs::absolute("bare");
  WriteFile(directory / "go", "");
  return std::make_unique<BackgroundCommand>(
      mpi.Launch(2, command),
      CommandOptions{.env = {{"TMPDIR", directory}}, .directory = directory});
}

void ExpectSameEnd(const Outcome& recorded, const Outcome& bare) {
  EXPECT_THAT(bare.out, testing::HasSubstr("sending\n")) << bare;
  EXPECT_EQ(recorded.exit_code, bare.exit_code) << recorded;
  EXPECT_EQ(recorded.signal, bare.signal);
  EXPECT_EQ(Normalized(recorded.out), Normalized(bare.out));
  EXPECT_EQ(Normalized(WithoutLines(recorded.err, kOwnLines)), Normalized(bare.err));
}

std::vector<json> DumpsOf(const fs::path& work, int rank, const std::string& kind) {
  const json jobs = Ask({"list", work}).at("jobs");
  EXPECT_EQ(jobs.size(), 1) << jobs;
  std::vector<json> dumps;
  for (const json& dump : jobs.at(0).at("dumps")) {
    if (dump.at("rank") == rank && dump.at("kind") == kind) dumps.push_back(dump);
  }
  return dumps;
}

void ExpectWellFormed(const json& dump) {
  const fs::path directory = dump.at("directory").get<std::string>();
  const std::string pid = dump.at("pid").dump();
  const std::string kind = dump.at("kind");
  EXPECT_THAT(directory.string(), MatchesRegex(".*/atrace/trace_[0-9]+_" + pid + "_[0-9]{20}/" +
                                               kind + "_event_" + pid + "_[0-9]{20}"));
  EXPECT_TRUE(json::parse(ReadFile(directory / "manifest.json")).is_object());
  for (const std::string object : {"mpi", "ucp", "uct"}) {
    const std::string stem = directory / ("schedule_tracer_" + object);
    EXPECT_GT(fs::file_size(stem + ".bin"), 0);
    const std::vector<std::string> records = LinesOf(ReadFile(stem + ".txt"));
    EXPECT_FALSE(records.empty());
    EXPECT_THAT(records, testing::Each(MatchesRegex("[0-9]{4}(-[0-9]{2}){2} [0-9]{2}(:[0-9]{2}){2}"
                                                    "(\\.[0-9]{3}){2} .+")));
  }
}

std::vector<std::string> CallsAfterSends(const fs::path& directory) {
  const std::string site = "ending.c:" + std::to_string(EndingLine("send"));
  EXPECT_THAT(ReadFile(directory / "schedule_tracer_mpi.txt"),
              testing::ContainsRegex("MPI_Ssend[^\n]*" + site));

  std::vector<int> tags;
  std::vector<std::string> later_calls;
  std::set<std::string> layers_of_last_send;
  const json answer = Ask({"events", directory});
  for (const json& event : answer.at("events")) {
    EXPECT_EQ(event.at("rank"), 1);
    if (event.at("name") == "MPI_Ssend") {
      tags.push_back(event.at("tag"));
      later_calls.clear();
      layers_of_last_send.clear();
      EXPECT_THAT(event.at("site").get<std::string>(), testing::EndsWith(site));
    } else if (event.at("layer") == "mpi") {
      later_calls.push_back(event.at("name"));
    }
    if (event.value("call", json()) == "MPI_Ssend") layers_of_last_send.insert(event.at("layer"));
  }
  EXPECT_THAT(tags, testing::ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(layers_of_last_send, testing::ElementsAre("mpi", "ucp", "uct"));
  return later_calls;
}

}  // namespace uctrace::test
