// Which RDMA adapters a dump lists, from a made-up /sys.
#include "daemon/dump/hardware.h"

#include <gmock/gmock.h>
#include <sys/mount.h>

#include "model/facts.h"
#include "model/text.h"
#include "tests/support/check.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

class Adapters : public IsolatedTest {
 protected:
  Adapters() { Check(mount("tmpfs", "/sys/class", "tmpfs", 0, nullptr), "mount"); }
  // Later tests of this process would inherit the mount.
  ~Adapters() override { umount2("/sys/class", MNT_DETACH); }

  void Add(int index, const std::string& state, const std::string& fabric) const {
    const std::string number = std::to_string(index);
    const fs::path adapter = "/sys/class/infiniband/mlx5_" + number;
    const fs::path device = scratch() / ("0000:5e:00." + number);
    WriteFile(adapter / "ports/1/state", state + "\n");
    WriteFile(adapter / "ports/1/link_layer", fabric + "\n");
    WriteFile(device / "numa_node", number + "\n");
    fs::create_directory_symlink(device, adapter / "device");
  }

  static std::vector<model::Adapter> Listed(const std::string& device, const std::string& domains) {
    model::Process process;
    process.interfaces.push_back({.device = device});
    process.facts[fact::kUcxDomains] = domains;
    return daemon::HardwareOf(process, {}).adapters;
  }
};

TEST_F(Adapters, AnUnusedOneIsListedOnlyIfItIsUpOnTheSameFabric) {
  Add(0, "4: ACTIVE", "InfiniBand");
  Add(1, "4: ACTIVE", "InfiniBand");
  Add(2, "1: DOWN", "InfiniBand");
  Add(3, "4: ACTIVE", "Ethernet");
  Add(4, "4: ACTIVE", "InfiniBand");  // UCX has not opened it.
  const std::string domains = "self posix mlx5_0 mlx5_1 mlx5_2 mlx5_3";
  const std::vector<model::Adapter> listed = Listed("mlx5_0:1", domains);
  ASSERT_THAT(listed, ElementsAre(Field(&model::Adapter::name, "mlx5_0"),
                                  Field(&model::Adapter::name, "mlx5_1")));
  EXPECT_EQ(listed[1].pci, "0000:5e:00.1");
  EXPECT_EQ(listed[1].numa, 1);
  EXPECT_THAT(Listed("memory", domains), IsEmpty());
}

TEST_F(Adapters, APortHasItsStateAndTheErrorCountersThatHaveRisen) {
  Add(0, "1: DOWN", "InfiniBand");
  const fs::path port = "/sys/class/infiniband/mlx5_0/ports/1";
  WriteFile(port / "counters/link_downed", "2\n");
  WriteFile(port / "counters/symbol_error", "0\n");
  WriteFile(port / "counters/port_xmit_data", "123\n");
  WriteFile(port / "hw_counters/local_ack_timeout_err", "7\n");
  const model::Adapter adapter = Listed("mlx5_0:1", "").at(0);
  EXPECT_EQ(model::PortText(adapter, adapter.ports.at(0)),
            "mlx5_0:1 is DOWN (link_downed 2, local_ack_timeout_err 7)");
}

TEST_F(Adapters, ANameIsNeverTakenForAPath) {
  Add(0, "4: ACTIVE", "InfiniBand");
  EXPECT_THAT(Listed("../infiniband/mlx5_0:1", ""), IsEmpty());
  EXPECT_EQ(Listed("mlx5_0:1", "../infiniband/mlx5_0").size(), 1);
}

}  // namespace
}  // namespace uctrace::test
