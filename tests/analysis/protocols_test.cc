#include "analysis/link/protocols.h"

#include <gmock/gmock.h>

#include "model/facts.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {
namespace {

using testing::ElementsAre;

class Protocols : public testing::Test {
 protected:
  enum Id : uint32_t { kWireup = 1, kEager = 2, kRts = 9, kAts = 10, kData = 12 };

  Protocols() {
    sender().handlers = {{kWireup, "ucp_wireup_msg_handler"},
                         {kEager, "ucp_eager_only_handler"},
                         {kRts, "ucp_rndv_rts_handler"},
                         {kAts, "ucp_rndv_ats_handler"},
                         {kData, "ucp_rndv_data_handler"}};
  }

  model::Process& sender() { return job_.processes[0]; }
  model::Process& receiver() { return job_.processes[1]; }

  void Send(uint32_t number, uint16_t flags = kFlagInProgress) {
    sender().events.push_back(
        {.ucp = number, .op = OpNamed("ucp_tag_send_nbx"), .flags = flags, .layer = Layer::kUcp});
  }
  void Packet(uint32_t number, uint32_t endpoint, Id id, uint16_t flags = 0) {
    Issue(number, endpoint, "uct_ep_am_bcopy", id, flags);
  }
  void Issue(uint32_t number, uint32_t endpoint, const char* op, uint32_t id = 0,
             uint16_t flags = 0) {
    sender().events.push_back({.ucp = number,
                               .endpoint = endpoint,
                               .key = id,
                               .op = OpNamed(op),
                               .flags = flags,
                               .layer = Layer::kUct});
  }
  void FetchesOver(const std::string& transport) {
    const uint32_t endpoint = Connect(receiver(), sender(), transport);
    receiver().traffic.push_back({endpoint, OpNamed("uct_ep_get_zcopy"), 1, 100});
  }

  std::vector<std::string> Told() {
    std::vector<std::string> told;
    const analysis::Links links(job_);
    analysis::ProtocolTracker tracker(job_, links, 0, [&](const analysis::Transmission& each) {
      told.push_back(std::to_string(each.send.ucp) + " " + std::string(Name(each.protocol)) + " " +
                     (each.path.interface ? each.path.interface->transport : "?"));
    });
    for (const model::Event& event : sender().events) tracker.Add(event);
    tracker.Finish();
    return told;
  }

  model::Job job_ = FinishedJob(2);
  const uint32_t sysv_ = Connect(sender(), receiver(), "sysv");
  const uint32_t tcp_ = Connect(sender(), receiver(), "tcp", "lo");
};

TEST_F(Protocols, OnlyASendsOwnPacketsCount) {
  Send(1);
  Packet(1, tcp_, kWireup);
  Send(2);
  Packet(2, sysv_, kRts, kFlagOriginUnknown);
  Packet(1, tcp_, kEager, kFlagLater);
  Send(3, 0);
  Packet(3, sysv_, kAts);
  EXPECT_THAT(Told(), ElementsAre("1 eager tcp", "2 unknown ?", "3 unknown ?"));
}

TEST_F(Protocols, PushedDataNameTheirPath) {
  FetchesOver("cma");
  const uint32_t own = Connect(sender(), sender(), "cuda_copy", "cuda");
  Send(1);
  Packet(1, sysv_, kRts);
  Send(2);
  Packet(2, sysv_, kRts);
  Issue(2, own, "uct_ep_put_zcopy", 0, kFlagLater);
  Issue(2, tcp_, "uct_ep_put_zcopy", 0, kFlagLater);
  Packet(1, sysv_, kData, kFlagLater);
  EXPECT_THAT(Told(), ElementsAre("2 rendezvous tcp", "1 rendezvous sysv"));
}

TEST_F(Protocols, FetchedDataHaveAPathOnlyIfOneFits) {
  Send(1);
  Packet(1, sysv_, kRts);
  Send(1, kFlagCompletion);
  EXPECT_THAT(Told(), ElementsAre("1 rendezvous sysv"));  // As through uct_rkey_ptr.
  FetchesOver("cma");
  FetchesOver("cuda_ipc");
  EXPECT_THAT(Told(), ElementsAre("1 rendezvous cma"));
  receiver().facts[fact::kUcxDomains] = "self xpmem";
  EXPECT_THAT(Told(), ElementsAre("1 rendezvous ?"));
  receiver().facts.erase(fact::kUcxDomains);
  FetchesOver("knem");
  EXPECT_THAT(Told(), ElementsAre("1 rendezvous ?"));
}

}  // namespace
}  // namespace uctrace::test
