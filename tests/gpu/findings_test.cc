// The findings about how a job that works uses its GPUs and adapters, from real jobs.
#include <sys/mount.h>

#include <thread>

#include "tests/daemon/fixture.h"
#include "tests/gpu/rig.h"
#include "tests/support/check.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class GpuFindings : public GpuTest {
 protected:
  std::string Diagnosis() const {
    const Outcome outcome = Ctl({"diagnose", work()});
    EXPECT_THAT(outcome.out, HasSubstr("\nHealthy: ")) << outcome;
    return outcome.out;
  }

  // Two ranks that run for more than a second, and until NVML has listed every GPU's processes.
  std::string DiagnosisOfALongJob(const std::string& gpus, const Argv& env = {}) {
    fs::remove("ready");
    fs::remove("go");
    BackgroundCommand job(
        Recorded(work(), Job(2, {"gpu=" + gpus, "barrier", "touch=ready", "await=go"}, env)));
    EXPECT_TRUE(WaitUntil([] { return fs::exists("ready"); }));
    EXPECT_TRUE(Ctl({"dump", "--all"}).ok());
    std::this_thread::sleep_for(std::chrono::milliseconds(1100));
    WriteFile("go", "");
    EXPECT_TRUE(job.Wait().ok());
    return Diagnosis();
  }
};

TEST_F(GpuFindings, StagingIsFoundWhereCudaIpcIsSwitchedOff) {
  const Argv steps = {"gpu=0,1", "ring=device:1048576:10"};
  Record(Job(2, steps, {"UCX_TLS=^cuda_ipc"}));
  EXPECT_THAT(Diagnosis(), AllOf(HasSubstr("GPU staging: ranks 0-1 copied "),
                                 HasSubstr("UCX_TLS is '^cuda_ipc'")));
  Record(Job(2, steps));
  EXPECT_THAT(Diagnosis(), Not(HasSubstr("GPU staging")));
}

TEST_F(GpuFindings, AnIdleGpuIsFoundOnlyIfTheRanksSeeIt) {
  if (gpu_count() < 2) GTEST_SKIP() << "it needs two GPUs";
  setenv("UCTRACE_DEVICE_FLUSH_TIMEOUT", "60000", 1);
  EXPECT_THAT(DiagnosisOfALongJob("0"),
              ContainsRegex("Idle GPU: ranks 0-1 shared GPU [0-9]+ ." + gpu(0).pci));
  EXPECT_THAT(DiagnosisOfALongJob("0", {"CUDA_VISIBLE_DEVICES=" + gpu(0).uuid}),
              Not(HasSubstr("Idle GPU")));
}

// NUMA node 0 has all CPUs, and `lo` is a PCI device.
class MadeUpSysfs {
 public:
  explicit MadeUpSysfs(const fs::path& root) : device_(root / "0000:5e:00.0") {
    WriteFile(root / "node/node0/cpulist", "0-4095\n");
    WriteFile(root / "node/node1/cpulist", "4096-4099\n");
    fs::create_directories(device_ / "lo");
    fs::create_directory_symlink(device_, device_ / "lo/device");
    fs::create_directory(root / "net");
    fs::create_directory_symlink(device_ / "lo", root / "net/lo");
    for (const fs::path place : kPlaces) {
      Check(mount((root / place.filename()).c_str(), place.c_str(), nullptr, MS_BIND, nullptr),
            place);
    }
  }
  // Later tests of this process would inherit the mounts.
  ~MadeUpSysfs() {
    for (const char* place : kPlaces) umount2(place, MNT_DETACH);
  }

  void PutAdapterOn(int node) const {
    WriteFile(device_ / "numa_node", std::to_string(node) + "\n");
  }

 private:
  static constexpr const char* kPlaces[] = {"/sys/devices/system/node", "/sys/class/net"};

  fs::path device_;
};

TEST_F(GpuFindings, AnAdapterOnAnotherNumaNodeIsFound) {
  if (real() || !fs::exists("/sys/devices/system/node")) GTEST_SKIP() << "it makes up /sys";
  Use(AllStacks().at(0));
  // With a name of its own, rank 1 is on another host.
  const Argv rank = Rank({"send=host:host:1048576:20:0"}, {"UCX_TLS=tcp,self"});
  const Argv renamed = {"unshare",
                        "--user",
                        "--map-current-user",
                        "--keep-caps",
                        "--uts",
                        "sh",
                        "-c",
                        "hostname other && exec \"$@\"",
                        "sh"};
  const Argv job = Concat({stack().mpi.Launch(1, rank), {":", "-np", "1"}, renamed, rank});
  const MadeUpSysfs sysfs(scratch() / "sys");
  sysfs.PutAdapterOn(1);
  Record(job);
  EXPECT_THAT(Diagnosis(), AllOf(HasSubstr("Distant adapter: rank 0 moved 20."),
                                 HasSubstr("over lo on NUMA node 1"), HasSubstr("is on node 0")));
  const model::Hardware hardware = Dumps(work(), "exit").at(0).dump.hardware;
  ASSERT_EQ(hardware.adapters.size(), 1);
  EXPECT_EQ(hardware.adapters[0].pci, "0000:5e:00.0");
  ASSERT_EQ(hardware.numa_nodes.size(), 2);
  EXPECT_EQ(hardware.numa_nodes[1].cpus, "4096-4099");

  sysfs.PutAdapterOn(0);
  Record(job);
  EXPECT_THAT(Diagnosis(), Not(HasSubstr("Distant adapter")));
}

}  // namespace
}  // namespace uctrace::test
