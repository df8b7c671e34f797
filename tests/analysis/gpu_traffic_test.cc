#include "analysis/totals/gpu_traffic.h"

#include <gmock/gmock.h>

#include <random>

#include "model/facts.h"
#include "recorder/digest.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {
namespace {

using analysis::GpuFlow;
using analysis::GpuRoute;
using Way = model::GpuTraffic::Way;

// Messages from rank 0 to rank 1, as their agents count them. A place is a GPU, or 0 for the host.
class GpuPair : public testing::Test {
 protected:
  GpuPair() { Reset(); }

  void Reset() {
    job_ = FinishedJob(2);
    for (model::Process& process : job_.processes) {
      process.facts[fact::kUctLayer] = fact::kRecorded;
      process.gpus = {{}, {.uuid = "GPU-1", .ordinal = 1}, {.uuid = "GPU-2", .ordinal = 2}};
      for (int32_t tag = 0; tag < 3; ++tag) {
        process.channels.push_back({.comm = kWorldComm, .peer = 1 - process.rank, .tag = tag});
      }
    }
  }

  void Send(int32_t tag, uint8_t gpu, uint64_t bytes) {
    model::Channel& channel = job_.processes[0].channels[tag];
    channel.sent_bytes += bytes;
    Count(0, Way::kSent, tag, gpu, bytes, ++channel.sends);
  }

  void Receive(int32_t tag, uint8_t gpu, uint64_t bytes) {
    model::Channel& channel = job_.processes[1].channels[tag];
    channel.received_bytes += bytes;
    Count(1, Way::kReceived, tag, gpu, bytes, ++channel.received);
  }

  void Issue(int rank, const std::string& transport, std::string_view op, uint64_t bytes) {
    const uint32_t endpoint = Connect(job_.processes[rank], job_.processes[1 - rank], transport);
    job_.processes[rank].traffic.push_back(
        {endpoint, OpNamed(op), 1, bytes, 0, 0, MemoryKind::kDevice, 1});
  }

  std::vector<GpuFlow> Flows() const {
    return analysis::CountGpuTraffic(job_, analysis::Links(job_)).flows;
  }

  model::Job job_;

 private:
  void Count(int rank, Way way, int32_t tag, uint8_t gpu, uint64_t bytes, uint64_t number) {
    if (gpu == 0) return;
    job_.processes[rank].gpu_traffic.push_back({way, 1 - rank, MemoryKind::kDevice, gpu, 1, bytes,
                                                kWorldComm, tag,
                                                recorder::Mix(recorder::Mix(0, number), number)});
  }
};

int NumberOf(const analysis::MemoryLocation& place) {
  return place.gpu == nullptr ? 0 : place.gpu->ordinal;
}

TEST_F(GpuPair, NeverClaimsMoreMessagesBetweenTwoPlacesThanThereWere) {
  std::mt19937 random(8);
  uint64_t proven = 0;
  for (int round = 0; round < 300; ++round) {
    Reset();
    uint64_t truth[3][3] = {};
    const uint64_t messages = 1 + random() % 8;
    const uint64_t unreceived = random() % 3;
    Send(0, 1, 8);
    Receive(0, 2, 8);
    ++truth[1][2];
    for (uint64_t i = 0; i < messages; ++i) {
      const int32_t tag = random() % 3;
      const uint8_t from = random() % 3;
      const uint8_t to = random() % 3;
      Send(tag, from, 8);
      if (i + unreceived >= messages) continue;
      Receive(tag, to, 8);
      ++truth[from][to];
    }
    uint64_t total = 0;
    for (const GpuFlow& flow : Flows()) {
      total += flow.bytes;
      if (!flow.to) continue;
      proven += flow.messages;
      EXPECT_LE(flow.messages, truth[NumberOf(*flow.from)][NumberOf(*flow.to)]) << round;
    }
    EXPECT_EQ(total, 8 * (messages + 1)) << round;
  }
  EXPECT_GT(proven, 300);
}

TEST_F(GpuPair, DoesNotTrustTheOrderOfReceivesBesideAWildcard) {
  for (const uint8_t gpu : {0, 1}) {
    Send(0, gpu, 8);
    Receive(0, gpu, 8);
  }
  EXPECT_THAT(Flows(), testing::Each(testing::Field(&GpuFlow::to, testing::Ne(std::nullopt))));
  job_.processes[1].channels.push_back({.comm = kWorldComm, .peer = kAnyPeer, .tag = 0});
  EXPECT_THAT(Flows(), testing::Each(testing::Field(&GpuFlow::to, std::nullopt)));
}

TEST_F(GpuPair, HasARouteOnlyAsFarAsTheTransportsProveIt) {
  Send(0, 1, 1000);
  Receive(0, 1, 1000);
  const auto route = [&] {
    const GpuFlow flow = Flows().at(0);
    return std::tuple(flow.route, flow.direct_bytes, flow.staged_bytes);
  };
  EXPECT_EQ(route(), std::tuple(GpuRoute::kUnknown, 0, 0));
  Issue(0, "cuda_copy", "uct_ep_get_zcopy", 5000);
  EXPECT_EQ(route(), std::tuple(GpuRoute::kStaged, 0, 1000));
  Issue(0, "cuda_ipc", "uct_ep_get_zcopy", 900);  // It goes the other way.
  EXPECT_EQ(route(), std::tuple(GpuRoute::kStaged, 0, 1000));
  Issue(1, "cuda_ipc", "uct_ep_get_zcopy", 900);
  EXPECT_EQ(route(), std::tuple(GpuRoute::kMixed, 900, 100));
  // What went over cuda_ipc may have been a collective's.
  job_.processes[0].gpu_traffic.push_back({.way = Way::kOther, .gpu = 1, .messages = 1});
  EXPECT_EQ(route(), std::tuple(GpuRoute::kUnknown, 0, 100));
  job_.processes[1].facts.erase(fact::kUctLayer);
  EXPECT_EQ(route(), std::tuple(GpuRoute::kUnknown, 0, 0));
}

}  // namespace
}  // namespace uctrace::test
