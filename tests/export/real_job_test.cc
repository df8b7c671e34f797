// `export` on what real jobs leave.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/export/readers.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Pair;

using Pairs = std::map<std::pair<int, int>, std::pair<int64_t, int64_t>>;  // Messages and bytes.

constexpr char kHostileLabel[] = R"(=cmd|"a",\b\n<i>\xff)";  // As it is printed.
constexpr char kHostileText[] = R"(@SUM(1), "so"\r\n.)";

// By the rules of Chrome's Trace Event Format.
Timeline ReadChromeJson(const std::string& text) {
  Timeline timeline;
  std::map<int64_t, std::string> processes;
  const json trace = json::parse(text);
  for (const json& event : trace.at("traceEvents")) {
    const char phase = event.at("ph").get<std::string>().at(0);
    const std::string name = event.value("name", "");
    const int64_t time = std::llround(event.at("ts").get<double>() * 1000);
    const uint64_t track = event.at("tid");
    std::string& process = processes[event.at("pid")];
    if (phase == 'M' && name == "process_name") process = event.at("args").at("name");
    if (phase == 'C') timeline.counters[process + "/" + name].push_back(event["args"].at("value"));
    if (phase == 'B' || phase == 'i') timeline.Begin(track, {process, "", name, time});
    if (phase == 'E' || phase == 'i') timeline.End(track, time);
    if (phase != 's' && phase != 'f') continue;
    Require(!timeline.open[track].empty() && (phase == 's' || event.at("bp") == "e"),
            "an arrow binds to the slice around it");
    timeline.AddFlowEnd(std::stoull(event.at("id").get<std::string>(), nullptr, 16),
                        timeline.open[track].back(), phase == 's');
  }
  timeline.Finish();
  return timeline;
}

Pairs Sum(const std::multiset<Message>& messages) {
  Pairs pairs;
  for (const auto& [from, to, tag, bytes] : messages) {
    ++pairs[{from, to}].first;
    pairs[{from, to}].second += bytes;
  }
  return pairs;
}

// All four files of one job, whose sends must be those that `stats` counts.
struct Exports {
  explicit Exports(const std::string& path) {
    for (const char* file : {"job.otf2", "job.csv", "job.pftrace", "job.json"}) {
      last = Ctl({"export", path, "-o", file});
      Require(last.ok(), last.err);
    }
    otf2 = ReadOtf2("job.otf2");
    csv = ReadCsv(ReadFile("job.csv"));
    perfetto = ReadPerfetto(ReadFile("job.pftrace"));
    chrome = ReadChromeJson(ReadFile("job.json"));
    const json stats = Ask({"stats", path});
    for (const json& row : stats.at("pairs")) {
      pairs[{row.at("src"), row.at("dst")}] = {row.at("messages"), row.at("bytes")};
    }
    for (Row row : csv) {
      if (!row.contains("message")) continue;
      const int own = std::stoi(row.at("rank"));
      const int peer = std::stoi(row.at("peer_rank"));
      const bool sends = row["message"] == "send";
      const Message message(sends ? own : peer, sends ? peer : own, std::stoi(row.at("tag")),
                            std::stoll(row.at("bytes")));
      (sends ? csv_sent : csv_received).emplace(row["message_id"], message);
    }
  }

  void ExpectAllSends() const {
    std::multiset<Message> sent;
    for (const auto& [id, message] : csv_sent) sent.insert(message);
    EXPECT_FALSE(pairs.empty());
    EXPECT_EQ(Sum(otf2.sent), pairs);
    EXPECT_EQ(sent, otf2.sent);
    EXPECT_EQ(perfetto.flow_starts.size(), sent.size());
    EXPECT_EQ(chrome.flow_starts.size(), sent.size());
    EXPECT_THAT(last.out, HasSubstr(", " + std::to_string(sent.size()) + " message"));
  }

  void ExpectEachSendWithItsReceive() const {
    EXPECT_EQ(otf2.received, otf2.sent);
    EXPECT_EQ(csv_received, csv_sent);
    for (const auto& [id, message] : csv_sent) ASSERT_EQ(csv_sent.count(id), 1) << id;
    std::multiset<std::string> arrows;
    for (const auto& [from, to, tag, bytes] : otf2.sent) {
      arrows.insert("rank " + std::to_string(from) + " > rank " + std::to_string(to));
    }
    EXPECT_EQ(perfetto.Arrows(), arrows);
    EXPECT_EQ(chrome.Arrows(), arrows);
  }

  Outcome last;
  Pairs pairs;
  Otf2 otf2;
  std::vector<Row> csv;
  Timeline perfetto;
  Timeline chrome;
  std::multimap<std::string, Message> csv_sent;  // By id.
  std::multimap<std::string, Message> csv_received;
};

void ExpectRecord(const Otf2& trace, uint64_t location, const std::vector<std::string>& parts) {
  const auto has_all = [&](const std::string& record) {
    return std::ranges::all_of(parts,
                               [&](auto& part) { return record.find(part) < record.size(); });
  };
  EXPECT_TRUE(std::ranges::any_of(trace.records.at(location), has_all))
      << testing::PrintToString(parts);
}

void ExpectRow(const std::vector<Row>& rows, const Row& wanted) {
  const auto has_all = [&](const Row& row) { return std::ranges::includes(row, wanted); };
  EXPECT_TRUE(std::ranges::any_of(rows, has_all)) << testing::PrintToString(wanted);
}

void ExpectTourInOtf2(const Otf2& trace, const std::string& site) {
  EXPECT_EQ(trace.open_requests, 0);
  const std::vector<std::vector<std::string>> of_rank_0 = {
      {"tour/MPI_Sendrecv: ENTER", site},
      {"tour/MPI_Sendrecv: MPI_SEND Receiver: 0 (", "<2>), Communicator: \"half, \"split\"\""},
      {"tour/MPI_Testall: MPI_IRECV Sender: 3", "Tag: 5"},
      {"tour/MPI_Startall: MPI_ISEND Receiver: 1", "Tag: 6"},
      {"tour/MPI_Waitall: MPI_REQUEST_CANCELLED"},
      {"tour/MPI_Bcast: MPI_COLLECTIVE_END", "BCAST", "Root: 1 (", "Sent: 200, Received: 100"},
      {"tour/MPI_Wait: NON_BLOCKING_COLLECTIVE_COMPLETE", "ALLREDUCE", "Sent: 32, Received: 32"},
      {"tour/MPI_Put: RMA_PUT", "Remote: 1 (", "Bytes: 24"},
      {"tour/MPI_Win_fence: RMA_OP_COMPLETE_BLOCKING"},
      {"tour/MPI_File_write_at: IO_OPERATION_COMPLETE", "tour.data", "48"},
      {"tour/MPI_Send/ucp_tag_send_nb"},
      {"tour/late: METRIC", "residual", "0.5"},
      {"METRIC", kHostileLabel},
      {"PARAMETER_STRING", "log", kHostileText}};
  for (const auto& parts : of_rank_0) ExpectRecord(trace, 0, parts);
  ExpectRecord(trace, 2, {"MPI_COLLECTIVE_END", "BCAST", "Root: 1 (", "Sent: 0, Received: 100"});
  ExpectRecord(trace, uint64_t{1} << 32 | 3, {"METRIC", "aside"});
  EXPECT_THAT(trace.definitions,
              AllOf(HasSubstr("INTER_COMM"), HasSubstr("Role: COLL_ONE2ALL, Paradigm: MPI")));
}

class RealJob : public MpiTest {
 protected:
  Outcome Record(int ranks, const std::string& mode, const Argv& flags = {},
                 const CommandOptions& options = {}) {
    const Argv program = {mpi().Program("tour"), mode};
    return RunCommand(RecordedJob(work(), mpi(), Placement::kAround, ranks, program, flags),
                      options);
  }
};

TEST_P(RealJob, IsTheSameInEveryFormat) {
  const Outcome outcome = Record(4, "everything");
  ASSERT_TRUE(outcome.ok()) << outcome;
  const Exports job(work());
  job.ExpectAllSends();
  job.ExpectEachSendWithItsReceive();
  EXPECT_EQ(job.otf2.sent.size(), 2 + 4 * 10);
  const std::string site =
      "tour.c:" + std::to_string(MarkedLine("tests/export/programs/tour.c", "swap"));
  ExpectTourInOtf2(job.otf2, site);

  EXPECT_THAT(job.perfetto.processes, ElementsAre(Pair(0, "rank 0"), Pair(1, "rank 1"),
                                                  Pair(2, "rank 2"), Pair(3, "rank 3")));
  EXPECT_THAT(job.perfetto.Paths("rank 1"),
              IsSupersetOf<std::string>({"tour/MPI_Recv/received", "tour/early/late", "aside",
                                         "tour/MPI_Testall/end of MPI_Irecv", "tour/late/residual",
                                         std::string("tour/") + kHostileLabel}));
  EXPECT_THAT(job.perfetto.counters.at("rank 1/residual"), ElementsAre(0.5));
  EXPECT_EQ(job.chrome.Paths("rank 1"), job.perfetto.Paths("rank 1"));
  EXPECT_EQ(job.chrome.counters, job.perfetto.counters);
  std::vector<Row> arguments;
  arguments.reserve(job.perfetto.slices.size());
  for (const Timeline::Slice& slice : job.perfetto.slices) arguments.push_back(slice.arguments);
  ExpectRow(arguments, {{"peer_rank", "2"}, {"bytes", "90"}, {"tag", "9"}, {"site", site}});
  ExpectRow(arguments, {{"category", "application"}, {"text", kHostileText}});

  ExpectRow(job.csv, {{"rank", "3"}, {"name", "MPI_Bcast"}, {"root", "1"}, {"bytes", "100"}});
  ExpectRow(job.csv, {{"name", "MPI_Sendrecv"}, {"comm", "half, \"split\""}, {"site", site}});
  ExpectRow(job.csv, {{"layer", "uct"}, {"call", "MPI_Send"}, {"rank", "2"}, {"peer_rank", "3"}});
  ExpectRow(job.csv, {{"label", std::string("'") + kHostileLabel}, {"value", "3.0"}});
  ExpectRow(job.csv, {{"label", "residual"}, {"value", "nan"}});
  ExpectRow(job.csv, {{"label", "log"}, {"text", std::string("'") + kHostileText}});
  EXPECT_EQ(job.csv.size(), Ask({"events", work()}).at("events").size());
}

TEST_P(RealJob, ThatCrashedHasAllItsSlicesClosed) {
  ASSERT_FALSE(Record(2, "crash").ok());
  const Exports job(work());
  job.ExpectAllSends();
  EXPECT_TRUE(job.otf2.received.empty());
  ExpectRecord(job.otf2, 0, {"doomed/MPI_Ssend: ENTER", "unfinished"});
  EXPECT_THAT(job.perfetto.Paths("rank 1"),
              IsSupersetOf({"doomed/MPI_Probe", "killed by SIGSEGV"}));
}

TEST_P(RealJob, WhoseRingsWrappedSaysWhatIsLeft) {
  ASSERT_TRUE(Record(1, "flood", {}, {.env = {{"UCTRACE_BUFFER_SIZE", "64K"}}}).ok());
  const Exports job(work());
  EXPECT_THAT(job.last.err, AllOf(HasSubstr("rank 0: the rings have wrapped"),
                                  HasSubstr("whole for its last"), HasSubstr("run --trace")));
  EXPECT_THAT(job.otf2.sent.size(), AllOf(testing::Gt(50), testing::Lt(5000)));
  EXPECT_GE(job.perfetto.Arrows().size() + 1, job.otf2.sent.size());
  ExpectRecord(job.otf2, 0, {"MEASUREMENT_ON_OFF Mode: OFF", "wrapped"});
  // The points, which have a ring of their own, lie inside the gap.
  ExpectRow({job.csv.at(0)}, {{"name", "gap"}, {"text", "wrapped"}});
  EXPECT_EQ(job.perfetto.counters.at("rank 0/round").size(), 10);
  const Timeline::Slice& gap = job.perfetto.slices.at(0);
  EXPECT_EQ(gap.path, "not kept");
  EXPECT_EQ(gap.duration, std::stoll(job.csv.at(0).at("duration_ns")));
}

TEST_P(RealJob, ThatWasTracedIsWhole) {
  ASSERT_TRUE(Record(1, "flood", {"--trace"}).ok());
  ASSERT_TRUE(Ctl({"export", work(), "--layer", "mpi", "-o", "job.otf2"}).ok());
  const Otf2 trace = ReadOtf2("job.otf2");
  EXPECT_EQ(trace.sent.size(), 5000);
  EXPECT_EQ(trace.received, trace.sent);
}

INSTANTIATE_FOR_EACH_MPI(RealJob);

using ReleasedFormat = IsolatedTest;

TEST_F(ReleasedFormat, IsExported) {
  // Its rings have wrapped, and hold the last 5 of each rank's 100 sends.
  const Exports job(UCTRACE_SOURCE_DIR "/tests/fixtures/format-1.2");
  EXPECT_EQ(Sum(job.otf2.sent), Pairs({{{0, 1}, {5, 40}}, {{1, 0}, {5, 40}}}));
  EXPECT_EQ(job.csv_sent.size(), 10);
}

}  // namespace
}  // namespace uctrace::test
