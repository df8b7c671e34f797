// schedule_tracer_ts_{device}.txt, from real jobs through a real daemon.
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <list>

#include "tests/daemon/fixture.h"
#include "tests/gpu/doubles/nvml_controls.h"
#include "tests/gpu/rig.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

constexpr char kTimeout[] = "UCTRACE_DEVICE_FLUSH_TIMEOUT";
// Longer than any wait of a test, so a test fails if a dump waits for this.
constexpr char kForEver[] = "180000";
constexpr char kEcc[] = "nvmlDeviceGetTotalEccErrors";

std::vector<pid_t> Helpers() { return ProcessesNamed("uctraced-nvml"); }

class GpuState : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    setenv(kTimeout, kForEver, 1);
  }

  // The ranks take their GPUs, exchange a message, and wait for Go(name) before the last steps.
  Argv Gated(const std::string& name, int ranks, const std::string& gpus, const Argv& last = {},
             const Argv& env = {}) {
    const Argv first = {"gpu=" + gpus, "ring=device:64:1", "touch=" + name + ".ready:x",
                        "await=" + name + ".go"};
    return Job(ranks, Concat({first, last}), env);
  }

  static void AwaitGate(const std::string& name, size_t ranks) {
    const std::string file = name + ".ready";
    if (WaitUntil([&] { return fs::exists(file) && Count(ReadFile(file), "x") == ranks; })) return;
    throw std::runtime_error("job " + name + " did not start");
  }

  static void Go(const std::string& name) { WriteFile(name + ".go", ""); }

  // Returns once NVML has answered or the wait is over, and so also once Xids are listened for.
  static void DumpAll() {
    const Outcome dump = Ctl({"dump", "--all"});
    ASSERT_TRUE(dump.ok()) << dump;
  }

  std::string FileName(size_t ordinal) const {
    return "schedule_tracer_ts_" + gpu(ordinal).uuid + ".txt";
  }

  // Of the newest dump that has one for this GPU.
  std::string Text(std::string_view kind, size_t ordinal) const {
    std::map<model::TimeNs, fs::path> files;
    for (const model::Process& process : Dumps(work(), kind)) {
      const fs::path file = fs::path(process.dump.directory) / FileName(ordinal);
      if (fs::exists(file)) files[process.dump.time] = file;
    }
    return files.empty() ? "there is no such file" : ReadFile(files.rbegin()->second);
  }

  std::string DumpedText(size_t ordinal) const {
    DumpAll();
    return Text("schedule", ordinal);
  }
};

TEST_F(GpuState, AKernelsFaultIsInTheDumpAndBesideTheVerdict) {
  BackgroundCommand job(Recorded(work(), Gated("a", 2, "0,1", {"fault=1", "barrier"})));
  AwaitGate("a", 2);
  const std::string before = DumpedText(1);
  EXPECT_THAT(before, AllOf(HasSubstr("pci: " + gpu(1).pci), HasSubstr("none was heard"),
                            testing::ContainsRegex("memory: .* used of ")));
  Go("a");
  const Outcome outcome = job.Wait();
  EXPECT_THAT(outcome.err, testing::ContainsRegex("Crash: rank 1(.|\n)*GPU error: GPU [0-9]+ ." +
                                                  gpu(1).pci + ".*points at the application"));
  EXPECT_THAT(Text("stackcore", 1), testing::ContainsRegex("Xid (13|31|43): "));
  EXPECT_TRUE(WaitUntil([] { return Helpers().empty(); }));

  ASSERT_TRUE(Ctl({"bundle", work(), "-o", "job.tar.gz"}).ok());
  EXPECT_EQ(Count(RunCommand({"tar", "-tf", "job.tar.gz"}).out, "schedule_tracer_ts_"), 4);
  ASSERT_TRUE(Ctl({"fetch", "-o", "copy"}, {.env = {{"UCTRACE_WORK_PATH", work()}}}).ok());
  EXPECT_EQ(Count(RunCommand({"find", "copy"}).out, "schedule_tracer_ts_"), 4);
}

// A node's daemon, and an NVML that obeys the test.
class SteeredGpuState : public GpuState {
 protected:
  void SetUp() override {
    GpuState::SetUp();
    if (real()) GTEST_SKIP() << "it needs faults that only the double has";
    if (IsSkipped()) return;
    Steer("calls", "");
    fs::permissions(NVML_DOUBLE_FOLDER "calls", fs::perms::all);
    daemon_ = StartDaemon(work());
  }

  static void Steer(const std::string& name, std::string_view text) {
    WriteFile(NVML_DOUBLE_FOLDER "new", text);
    fs::rename(NVML_DOUBLE_FOLDER "new", NVML_DOUBLE_FOLDER + name);
  }
  static void Heal(const std::string& name) { fs::remove(NVML_DOUBLE_FOLDER + name); }
  static size_t Calls(const std::string& ending) {
    return Count(ReadFile(NVML_DOUBLE_FOLDER "calls"), " " + ending + "\n");
  }

  // Returns when the helper has heard them.
  static void RaiseXids(int gpu, const std::string& lines) {
    const std::string wait = std::to_string(gpu) + " nvmlEventSetWait_v2";
    ASSERT_TRUE(WaitUntil([&] { return Calls(wait) > 0; }));
    const size_t expected = Calls(wait) + Count(lines, "\n");
    std::ofstream(NVML_DOUBLE_FOLDER + std::to_string(gpu) + ".xids", std::ios::app) << lines;
    ASSERT_TRUE(WaitUntil([&] { return Calls(wait) >= expected; }));
  }

  BackgroundCommand& Start(const std::string& name, int ranks, const std::string& gpus,
                           const Argv& last = {}, const Argv& env = {}) {
    BackgroundCommand& job = jobs_.emplace_back(Preloaded(Gated(name, ranks, gpus, last, env)));
    AwaitGate(name, ranks);
    return job;
  }

  std::unique_ptr<BackgroundCommand> daemon_;
  std::list<BackgroundCommand> jobs_;
};

TEST_F(SteeredGpuState, TheFileHasAllThatNvmlSaysAndWhyItLacksTheRest) {
  Steer("1.xids", "48\n");  // Nobody listened yet.
  Start("a", 1, "1");
  DumpAll();
  const std::string pid = std::to_string(Dumps(work(), "schedule").at(0).dump.pid);
  std::string processes = pid + " 1048576\n";
  for (int other = 9000; other < 9040; ++other) processes += std::to_string(other) + " -1\n";
  Steer("1.processes", processes);
  Steer("1.figures", "7 2 3221225472 93 0x44");
  RaiseXids(1, "63\n777\n");
  const std::string text = DumpedText(1);
  for (const std::string& line :
       Argv{"index in nvidia-smi: 1\n", "Xid 63: a bad part of its memory", "Xid 777: see NVIDIA's",
            "\ncorrected ECC errors: 7\n", "uncorrected ECC errors: 2\n",
            "memory: 3.0 GiB used of 16.0 GiB\n", "utilisation: 93%\n",
            "throttling: power cap, too hot (hardware)\n", "pid " + pid + " (this one): 1.0 MiB\n",
            "pid 9039: unknown\n"}) {
    EXPECT_THAT(text, HasSubstr(line));
  }
  EXPECT_THAT(text, Not(HasSubstr("Xid 48")));
  EXPECT_EQ(Text("schedule", 0), "there is no such file");

  Steer(std::string("1.") + kEcc, "3");
  Steer("1.nvmlDeviceGetMemoryInfo", "4");
  EXPECT_THAT(DumpedText(1),
              AllOf(HasSubstr("incomplete: nvmlDeviceGetTotalEccErrors: Not Supported; "
                              "nvmlDeviceGetMemoryInfo: Insufficient Permissions"),
                    HasSubstr("ECC errors: unknown\nmemory: unknown\nutilisation: 93%")));
  Steer("1.any", "15");
  EXPECT_THAT(DumpedText(1), AllOf(HasSubstr("lost: it has fallen off"), HasSubstr("Xid 63")));
  Steer("1.nvmlDeviceGetComputeRunningProcesses_v3", "crash");
  EXPECT_THAT(DumpedText(1), AllOf(HasSubstr("calls NVML has died"), HasSubstr("Xid 63")));
  EXPECT_THAT(ReadFile("/proc/" + std::to_string(daemon_->pid()) + "/maps"),
              Not(HasSubstr("libnvidia-ml")));
}

TEST_F(SteeredGpuState, NvmlIsLeftAloneWithoutAGpuAndMayLackItsDriver) {
  Use(AllStacks().at(1));  // Its UCX does not call NVML.
  Steer("driver.nvmlInit_v2", "9");
  RunCommand(Preloaded(Job(1, {"crash=0"})));
  EXPECT_THAT(AwaitDumps(work(), "stackcore", 1)[0].dump.hardware.gpus, IsEmpty());
  EXPECT_EQ(ReadFile(NVML_DOUBLE_FOLDER "calls"), "");

  RunCommand(Preloaded(Job(1, {"gpu=2", "barrier", "crash=0"})));
  AwaitDumps(work(), "stackcore", 2);
  EXPECT_THAT(Text("stackcore", 2), AllOf(HasSubstr("incomplete: nvmlInit_v2: Driver Not Loaded"),
                                          HasSubstr("pci: " + gpu(2).pci)));
}

TEST_F(SteeredGpuState, AStallNamesTheHardwareAndACrashOnAnotherGpuDoesNot) {
  Start("a", 2, "0,1", {"await=never:1", "barrier"}, {"UCTRACE_STALL_TIMEOUT=1"});
  RaiseXids(1, "79\n");
  Go("a");
  const auto diagnosis = [&] { return Ctl({"diagnose", work()}).out; };
  ASSERT_TRUE(WaitUntil([&] { return Count(diagnosis(), "for rank 1, which is outside") > 0; }));
  EXPECT_THAT(diagnosis(), testing::ContainsRegex("GPU error: GPU 1 .*Xid 79.*at the hardware"));

  Start("b", 1, "2", {"crash=0"});
  RaiseXids(1, "48\n");
  Go("b");
  AwaitDumps(work(), "stackcore", 1);
  EXPECT_THAT(diagnosis(), AllOf(HasSubstr("Crash: rank 0"), Not(HasSubstr("GPU error"))));
}

TEST_F(SteeredGpuState, AHungGpuIsAskedOnceAndDelaysOnlyTheDumpsThatNeedIt) {
  // More ranks than a user has workers.
  BackgroundCommand& sick = Start("sick", 5, "0", {"crash=3", "await=never"});
  Start("other", 1, "1", {"crash=0"});
  Start("done", 1, "0");
  DumpAll();
  const std::string call = std::string("0 ") + kEcc;
  Steer(std::string("0.") + kEcc, "hang");
  Go("sick");
  sick.Wait();
  Go("other");
  EXPECT_EQ(AwaitDumps(work(), "stackcore", 1).size(), 1);
  EXPECT_THAT(Text("stackcore", 1), HasSubstr("uncorrected ECC errors: 0"));
  const size_t calls = Calls(call);
  Go("done");
  const model::Process done = AwaitDumps(work(), "exit", 1)[0];
  EXPECT_THAT(done.dump.hardware.gpus, SizeIs(4));
  EXPECT_FALSE(fs::exists(fs::path(done.dump.directory) / FileName(0)));
  RaiseXids(0, "119\n");

  daemon_->Signal(SIGTERM);
  EXPECT_TRUE(daemon_->Wait().ok());
  EXPECT_LE(Calls(call), calls + 1);  // It may not have got as far when they were counted.
  EXPECT_TRUE(WaitUntil([] { return Helpers().empty(); }));
  const std::vector<model::Process> dumps = Dumps(work(), "stackcore");
  ASSERT_THAT(dumps, SizeIs(6));
  const auto order = [](const model::Process& process) { return process.dump.death->order; };
  EXPECT_EQ(std::ranges::min_element(dumps, {}, order)->rank, 3);
  EXPECT_THAT(Text("stackcore", 0), AllOf(HasSubstr("nvmlDeviceGetTotalEccErrors has not returned"),
                                          HasSubstr("Xid 119")));
}

TEST_F(SteeredGpuState, ADumpWaitsAsLongAsItsProcessSays) {
  Steer(std::string("0.") + kEcc, "hang");
  Start("a", 1, "0", {}, {std::string(kTimeout) + "=300"});
  ASSERT_TRUE(WaitUntil([] { return Calls(std::string("0 ") + kEcc) > 0; }));
  EXPECT_THAT(DumpedText(0), testing::ContainsRegex("has not returned for .* is 300 ms"));
  DumpAll();
  EXPECT_EQ(Calls(std::string("0 ") + kEcc), 1);

  Start("b", 1, "0", {"crash=0"});
  Go("b");
  jobs_.back().Wait();
  Steer("0.figures", "5 0 0 0 0");
  EXPECT_THAT(EventDirectories(work(), "stackcore"), IsEmpty());
  Heal(std::string("0.") + kEcc);
  AwaitDumps(work(), "stackcore", 1);
  EXPECT_THAT(Text("stackcore", 0), HasSubstr("\ncorrected ECC errors: 5"));
}

// To its parent, a killed process that a tracer has not let go of is like one stuck in the kernel.
TEST_F(SteeredGpuState, AHelperThatCannotBeEndedGetsNoCompanyAndKeepsNobody) {
  Start("a", 1, "0");
  DumpAll();
  ASSERT_THAT(Helpers(), SizeIs(1));
  const pid_t helper = Helpers()[0];
  if (ptrace(PTRACE_SEIZE, helper, nullptr, nullptr) != 0) GTEST_SKIP() << "ptrace is denied";
  Go("a");
  ASSERT_TRUE(WaitUntil([] { return Helpers().empty(); }));
  Start("b", 1, "0", {}, {std::string(kTimeout) + "=100"});
  EXPECT_THAT(DumpedText(0), HasSubstr("the last process that called it cannot be ended"));
  EXPECT_THAT(Helpers(), IsEmpty());
  ASSERT_EQ(waitpid(helper, nullptr, __WALL), helper);
  ASSERT_TRUE(WaitUntil([] { return Helpers().size() == 1; }));

  ASSERT_EQ(ptrace(PTRACE_SEIZE, Helpers()[0], nullptr, nullptr), 0);
  daemon_->Signal(SIGTERM);
  EXPECT_TRUE(daemon_->Wait().ok());
}

TEST_F(SteeredGpuState, AUserLearnsNothingOfAGpuThatOnlyOthersUse) {
  if (!CanBecomeOthers()) GTEST_SKIP() << "it needs root";
  // The build may lie where only its owner can go.
  fs::copy(UCTRACE_DOUBLES, "libraries", fs::copy_options::recursive);
  fs::copy(getenv("GPU_JOB_DEVICE"), "libraries/device.so");
  fs::copy(AgentPath(), "libraries/agent.so");
  setenv("LD_LIBRARY_PATH", (scratch() / "libraries").c_str(), 1);
  setenv("GPU_JOB_DEVICE", (scratch() / "libraries/device.so").c_str(), 1);
  daemon_.reset();
  daemon_ = StartDaemon(work());
  Use(AllStacks().at(1));
  const Argv rank = Rank({"gpu=0", "barrier", "touch=own/a.ready:x", "await=never"});
  MakeFolderOf(kNobody, "own");
  RunCommand({"chmod", "-R", "a+rX", scratch(), NVML_DOUBLE_FOLDER});
  const std::string roots = std::to_string(daemon_->pid()) + " 2048\n";
  Steer("0.processes", roots);
  Steer("0.figures", "7 0 0 93 0");
  BackgroundCommand job(AsUser(kNobody, Preloaded(rank, scratch() / "libraries/agent.so")));
  AwaitGate("own/a", 1);
  RaiseXids(0, "31\n");
  const auto text = [&] {
    DumpAll();
    return ReadFile(EventDirectories(work() / "user-65534", "schedule").back() / FileName(0));
  };
  EXPECT_THAT(text(), AllOf(HasSubstr("its state is withheld"), HasSubstr("utilisation: unknown"),
                            HasSubstr("none was heard"), Not(HasSubstr("pid "))));

  Steer("0.processes", roots + std::to_string(job.pid()) + " 1024\n");
  const std::string shared = text();
  EXPECT_THAT(shared, AllOf(HasSubstr("utilisation: 93%"), HasSubstr("(this one): 1.0 KiB"),
                            HasSubstr("processes of other users"), HasSubstr("none was heard")));
  EXPECT_EQ(Count(shared, "pid "), 1);
  EXPECT_EQ(Calls(std::to_string(kNobody) + " -1 nvmlInit_v2"), Calls("-1 nvmlInit_v2"));
}

TEST_F(SteeredGpuState, DoctorSaysWhetherAllGpusReportTheirErrors) {
  const auto doctor = [] { return Ctl({"doctor", "--mpi", "none"}).out; };
  EXPECT_THAT(doctor(), testing::ContainsRegex("ok +nvml .*Xid errors of 4 GPUs"));
  Steer("2.nvmlDeviceRegisterEvents", "3");
  EXPECT_THAT(doctor(), testing::ContainsRegex("warning +nvml .*GPU 2 reports no Xid errors"));
}

}  // namespace
}  // namespace uctrace::test
