// One MPI job on three hosts that share nothing but a network, seen from a fourth.
#include <csignal>

#include "tests/cluster/fixture.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr char kNodes[] = "node[1-3]";
constexpr char kSource[] = "tests/cluster/programs/across_nodes.c";

// $1 is its number, and $2 a library for all its processes. Its /sys shows UCX its own devices.
constexpr char kBootHost[] = R"(
  hostname node$1
  for folder in /dev/shm /run "$HOME" "$TMPDIR" disk; do mount -t tmpfs tmpfs "$folder"; done
  mount -t sysfs sysfs /sys
  if [ "$2" ]; then
    mkdir /run/etc
    cp hosts /run/etc
    echo "$2" >/run/etc/ld.so.preload
    mount -t overlay -o lowerdir=/run/etc:/etc overlay /etc
  fi
  ip link set lo up
  ip link add fabric$1 type veth peer name port$1 netns $PPID
  ip address add 192.0.2.$1/24 dev fabric$1
  ip link set fabric$1 up
  echo ready
  exec sleep infinity)";

// As ssh does it.
constexpr char kRemoteShell[] = R"(#!/bin/sh
  host=$1
  shift
  exec $(cat "$(dirname "$0")/enter/$host") sh -c "$*")";

std::string Place(std::string_view marker) {
  return "across_nodes.c:" + std::to_string(MarkedLine(kSource, marker));
}

// The test itself is the login node, and the switch. Rank N runs on node N+1.
class ThreeHosts : public ClusterTest {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "only root can join namespaces by veth";
  }

  // The file beneath it is about to go, and a later test could not mount over that.
  void TearDown() override {
    if (!enter_.empty()) Must({"umount", "/etc/hosts"});
  }

  void Boot(bool last_clock_ahead) {
    WriteFile("hosts", "127.0.0.1 localhost\n192.0.2.1 node1\n192.0.2.2 node2\n192.0.2.3 node3\n");
    WriteFile("remote-shell", kRemoteShell);
    fs::permissions("remote-shell", fs::perms::owner_all);
    fs::create_directory("disk");
    Must({"sh", "-ec",
          "mount --bind hosts /etc/hosts; ip link add name switch type bridge;"
          "ip address add 192.0.2.4/24 dev switch; ip link set dev switch up"});
    for (const std::string number : {"1", "2", "3"}) {
      const bool ahead = last_clock_ahead && number == "3";
      const BackgroundCommand& host =
          Start({"unshare", "--net", "--uts", "--ipc", "--mount", "sh", "-ec", kBootHost, "sh",
                 number, ahead ? UCTRACE_CLOCK_AHEAD : ""},
                "ready");
      Must({"ip", "link", "set", "port" + number, "master", "switch", "up"});
      const std::string pid = std::to_string(host.pid());
      const Argv& enter =
          enter_.emplace_back(Argv{"nsenter", "-t", pid, "-n", "-u", "-i", "-m", "-w", "env"});
      std::string words;
      for (const std::string& word : enter) words += word + " ";
      WriteFile("enter/node" + number, words);
      disks_.emplace_back("/proc/" + pid + "/root" + (scratch() / "disk").native());
      StartDaemon(enter, "0.0.0.0:7465", {"--work-path", scratch() / "disk"});
    }
  }

  Argv Job(const std::string& argument, const char* program = "across_nodes") const {
    const Argv rank = Recorded(scratch() / "disk", {OpenMpi().Program(program), argument});
    return Concat(
        {enter_[0],
         {"UCX_TLS=tcp,self"},
         OpenMpi().Launch(
             3, Concat({{"--host", "node1,node2,node3", "-x", "UCX_TLS", "--mca", "plm_rsh_agent",
                         scratch() / "remote-shell", "--mca", "plm_rsh_no_tree_spawn", "1"},
                        rank}))});
  }

  void AwaitLastDumps() const {
    ASSERT_TRUE(WaitUntil([&] {
      return std::ranges::all_of(disks_, [](const fs::path& disk) {
        return EventDirectories(disk, "stackcore").size() + EventDirectories(disk, "exit").size();
      });
    }));
  }

  static json Diagnose(const Argv& flags = {}) {
    return Ask(Concat({{"diagnose", "--nodes", kNodes}, flags}));
  }

  static void ExpectFinding(const json& answer, const char* kind, const json& ranks,
                            std::string_view marker) {
    ASSERT_EQ(answer["verdict"], kind) << answer;
    EXPECT_EQ(answer["findings"][0]["ranks"], ranks);
    const json& evidence = answer["findings"][0]["evidence"][0];
    EXPECT_EQ(evidence["site"], Place(marker));
    EXPECT_EQ(evidence["host"], "node" + std::to_string(evidence["rank"].get<int>() + 1));
    EXPECT_THAT(answer["problems"], IsEmpty());
    EXPECT_THAT(answer["missing_ranks"], IsEmpty());
  }

  void ExpectTrueCopies() const {
    EXPECT_EQ(Ask({"fetch", "--nodes", kNodes, "-o", "out"})["missing"], 0);
    EXPECT_TRUE(PublishedIn({"out"}) == PublishedIn(disks_));
    EXPECT_THAT(PublishedIn({"disk"}), IsEmpty()) << "the hosts' disks are their own";
  }

  // Rank N has sent the next one 5 (N + 1) messages of 1000 bytes, and the other one only signals.
  static void ExpectPeersAndDevices() {
    std::map<std::pair<int, int>, uint64_t> bytes;
    const json stats = Ask({"stats", "out"});
    for (const json& row : stats["transports"]) {
      if (row["src"] == row["dst"]) continue;
      EXPECT_EQ(row["transport"], "tcp") << row;
      EXPECT_EQ(row["device"], "fabric" + std::to_string(row["src"].get<int>() + 1)) << row;
      bytes[{row["src"], row["dst"]}] += row["bytes"].get<uint64_t>();
    }
    for (int rank = 0; rank < 3; ++rank) {
      EXPECT_EQ((bytes[{rank, (rank + 1) % 3}]) / 5000, rank + 1) << stats["transports"];
      EXPECT_LT((bytes[{rank, (rank + 2) % 3}]), 5000) << stats["transports"];
    }
  }

  void CheckDeadlock() {
    BackgroundCommand& job = Start(Job("deadlock"), "ready\nready\nready\n");
    json answer;
    ASSERT_TRUE(WaitUntil([&] { return (answer = Diagnose())["verdict"] == "deadlock"; }))
        << answer;
    ExpectFinding(answer, "deadlock", {0, 2}, "wait");
    const json processes = Ask({"ps", "--nodes", kNodes})["processes"];
    const json watched = Ask({"top", "--nodes", kNodes, "--interval", "200ms"})["processes"];
    const json dumps = Ask({"dump", "--nodes", kNodes, "--job", answer["job"]})["dumps"];
    for (int rank = 0; rank < 3; ++rank) {
      EXPECT_EQ(processes.at(rank)["node"], "node" + std::to_string(rank + 1));
      EXPECT_EQ(processes.at(rank)["call"]["name"], rank == 1 ? "MPI_Barrier" : "MPI_Recv");
      EXPECT_EQ(watched.at(rank)["node"], processes.at(rank)["node"]);
      const json& rates = watched.at(rank)["per_second"].at("transports");
      EXPECT_TRUE(std::ranges::any_of(rates, [](const json& rate) {
        return rate["transport"] == "tcp";
      })) << rates;
      EXPECT_EQ(dumps.at(rank)["directory"],
                (scratch() / "disk" /
                 EventDirectories(disks_[rank], "schedule").back().lexically_relative(disks_[rank]))
                    .native());
    }
    const Files before = PublishedIn(disks_);
    ExpectTrueCopies();
    EXPECT_FALSE(PublishedIn(disks_) == before) << "a job that runs is dumped afresh";
    ExpectPeersAndDevices();
    job.Signal(SIGTERM);
    AwaitLastDumps();
    ExpectFinding(Diagnose(), "deadlock", {0, 2}, "wait");
  }

  void CheckCrash() const {
    EXPECT_FALSE(RunCommand(Job("crash")).ok());
    AwaitLastDumps();
    ExpectFinding(Diagnose(), "crash", json::array({2}), "crash");
    ExpectTrueCopies();
    ExpectFinding(Ask({"diagnose", "out"}), "crash", json::array({2}), "crash");
    ExpectPeersAndDevices();
  }

  std::vector<Argv> enter_;
  std::vector<fs::path> disks_;  // As this host can reach them.
};

TEST_F(ThreeHosts, ADeadlockAcrossThemIsDiagnosed) {
  Boot(/*last_clock_ahead=*/false);
  CheckDeadlock();
}

TEST_F(ThreeHosts, ADeadlockIsDiagnosedWithOneClockAhead) {
  Boot(/*last_clock_ahead=*/true);
  CheckDeadlock();
}

// By the clocks, its victims die seconds before it does.
TEST_F(ThreeHosts, ACrashIsDiagnosedWithItsClockAhead) {
  Boot(/*last_clock_ahead=*/true);
  CheckCrash();
  const fs::path crash = EventDirectories(disks_[2], "stackcore").at(0) / "manifest.json";
  const auto written = std::chrono::file_clock::to_sys(fs::last_write_time(crash));
  EXPECT_GT(json::parse(ReadFile(crash))["time_ns"], written.time_since_epoch().count())
      << "the clock is not ahead";
}

// The hosts still answer the login node. Once the path is mended, the job is its own healthy twin.
TEST_F(ThreeHosts, AHostWhosePacketsAreDroppedIsUnreachable) {
  Boot(/*last_clock_ahead=*/false);
  BackgroundCommand& job = Start(Job(scratch() / "go", "two_rounds"), "ready\nready\nready\n");
  const auto for_each_peer = [&](const Argv& change, const Argv& rest) {
    for (const auto& [host, peer] : {std::pair(0, 3), {1, 3}, {2, 1}, {2, 2}}) {
      Must(Concat({enter_[host],
                   {"ip", "neighbour"},
                   change,
                   {"192.0.2." + std::to_string(peer), "dev", "fabric" + std::to_string(host + 1)},
                   rest}));
    }
  };
  for_each_peer({"replace"}, {"lladdr", "02:00:00:00:00:99"});
  WriteFile("go", "");
  json answer;
  ASSERT_TRUE(WaitUntil([&] {
    answer = Diagnose();
    EXPECT_NE(answer["verdict"], "deadlock") << answer;
    return answer["verdict"] == "unreachable" && answer["findings"][0]["ranks"] == json::array({2});
  })) << answer;
  EXPECT_THAT(answer["summary"].get<std::string>(),
              HasSubstr("rank 2 on node3 was cut off from ranks 0 and 1 on 2 other hosts over "
                        "tcp/fabric3 (a message that both ends had posted had not arrived"));

  for_each_peer({"delete"}, {});
  EXPECT_TRUE(job.Wait().ok());
  AwaitLastDumps();
  EXPECT_EQ(Diagnose()["verdict"], "healthy");
}

TEST_F(ThreeHosts, AHostThatFellSilentIsUnreachable) {
  Boot(/*last_clock_ahead=*/false);
  BackgroundCommand& job = Start(Job(scratch() / "go", "two_rounds"), "ready\nready\nready\n");
  Must({"ip", "link", "set", "port3", "nomaster"});
  WriteFile("go", "");
  json answer;
  ASSERT_TRUE(WaitUntil([&] {
    answer = Diagnose({"--timeout", "2"});
    return answer["verdict"] == "unreachable";
  })) << answer;
  EXPECT_EQ(answer["findings"][0]["ranks"], json::array({2}));
  EXPECT_THAT(answer["summary"].get<std::string>(),
              HasSubstr("node3 fell silent: there is no word of rank 2, and rank"));

  Must({"sh", "-ec", "ip link set port3 master switch; ip neighbour flush dev switch"});
  EXPECT_TRUE(job.Wait().ok());
  AwaitLastDumps();
  EXPECT_EQ(Diagnose()["verdict"], "healthy");
}

TEST_F(ThreeHosts, ACrashIsDiagnosedAndAHostThatIsCutOffIsNamed) {
  Boot(/*last_clock_ahead=*/false);
  CheckCrash();
  fs::remove_all("out");
  // The link lets through most of the dump at once, and the rest too slowly for it to arrive.
  const json whole = Ask({"fetch", "--nodes", "node3", "-o", "alone"});
  const std::string burst = std::to_string(whole["bytes_sent"].get<uint64_t>() * 2 / 3);
  Must(Concat({enter_[2], {"ip", "link", "set", "fabric3", "gso_max_segs", "1"}}));
  Must(Concat({enter_[2],
               {"tc", "qdisc", "add", "dev", "fabric3", "root", "tbf", "rate", "8kbit", "burst",
                burst, "limit", "1m"}}));
  BackgroundCommand fetch({CtlPath(), "fetch", "--nodes", kNodes, "--timeout", "5", "-o", "out"});
  ASSERT_TRUE(WaitUntil([&] {
    // One unfinished directory is left beside the other two hosts' traces.
    return PublishedIn({"out"}).size() == PublishedIn({disks_[0], disks_[1]}).size() &&
           std::distance(fs::directory_iterator("out/atrace"), {}) == 3;
  })) << fetch.err();
  Must({"ip", "link", "set", "port3", "down"});
  const Outcome cut = fetch.Wait();
  EXPECT_EQ(cut.exit_code, 1);
  EXPECT_THAT(cut.err, HasSubstr("node3: the transfer stopped"));
  EXPECT_TRUE(PublishedIn({"out"}) == PublishedIn({disks_[0], disks_[1]}));

  const json partial = Diagnose({"--timeout", "4"});
  EXPECT_EQ(partial["problems"].at(0)["path"], "node3");
  EXPECT_EQ(partial["missing_ranks"], json::parse(R"([{"first": 2, "last": 2}])"));
  EXPECT_EQ(partial["verdict"], "inconclusive") << partial;

  Must(Concat({enter_[2], {"tc", "qdisc", "del", "dev", "fabric3", "root"}}));
  Must({"sh", "-ec", "ip link set port3 up; ip neighbour flush dev switch"});
  const json rest = Ask({"fetch", "--nodes", kNodes, "-o", "out"});
  EXPECT_EQ(rest["fetched"], 1);
  EXPECT_LT(rest["bytes"], whole["bytes"]);
  EXPECT_TRUE(PublishedIn({"out"}) == PublishedIn(disks_));
}

}  // namespace
}  // namespace uctrace::test
