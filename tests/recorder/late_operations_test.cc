// UCT operations that progress has issued get their origin from a clue, or keep it unknown.
#include "recorder/reader/late_operations.h"

#include <gmock/gmock.h>

#include "tests/support/segment_builder.h"

namespace uctrace::test {
namespace {

using model::Event;
using testing::ElementsAre;
using testing::FieldsAre;

constexpr uint32_t kUnknown = 0;
constexpr uint32_t kEager = 2;  // The ids of active messages.
constexpr uint32_t kReadyToSend = 9;
constexpr uint32_t kAcknowledgement = 10;
constexpr model::SiteId kWaitSite = 99;

// UCP endpoint n is linked to UCT endpoint n. An operation's site and call follow from its number.
class LateOperations : public testing::Test {
 protected:
  LateOperations() { process_.ucp_endpoints = {{0}, {1}, {2}}; }

  uint32_t Receive(uint32_t buffer, uint64_t bytes) {
    return Begin("ucp_tag_recv_nbx", {.bytes = bytes, .key = buffer});
  }
  uint32_t Send(uint32_t endpoint, uint64_t tag, uint32_t buffer, uint64_t bytes = 8) {
    return Begin("ucp_tag_send_nbx",
                 {.bytes = bytes, .address = tag, .endpoint = endpoint, .key = buffer});
  }
  uint32_t Put(uint32_t endpoint, uint64_t address, uint64_t bytes) {
    return Begin("ucp_put_nbx", {.bytes = bytes, .address = address, .endpoint = endpoint});
  }
  uint32_t Flush(uint32_t endpoint) { return Begin("ucp_ep_flush_nbx", {.endpoint = endpoint}); }

  void Complete(uint32_t number) {
    Event end = *std::ranges::find(events_, number, &Event::ucp);
    end.flags = kFlagCompletion;
    Add(end);
  }

  // A transport takes a part of the operation while its call lasts.
  void UseAtOnce(uint32_t number, uint32_t endpoint) {
    Add({.site = number,
         .ucp = number,
         .endpoint = endpoint,
         .key = kEager,
         .op = SegmentBuilder::Op("uct_ep_am_short")});
  }

  void LateGet(uint32_t buffer) {
    Late("uct_ep_get_zcopy", {.ucp = buffer, .flags = abi::kClueOfReceive});
  }
  void LateAcknowledgement(uint32_t buffer) {
    Late("uct_ep_am_short", {.ucp = buffer, .key = kAcknowledgement, .flags = abi::kClueOfReceive});
  }
  void LateSend(uint32_t endpoint, uint64_t tag, uint32_t clue, uint32_t id = kEager) {
    Late("uct_ep_am_short",
         {.address = tag, .ucp = clue, .endpoint = endpoint, .key = id, .flags = abi::kClueOfSend});
  }
  void LatePut(uint32_t endpoint, uint64_t address) {
    Late("uct_ep_put_bcopy", {.address = address, .endpoint = endpoint});
  }

  // The events afterwards. They must be the same however they are cut into pieces.
  std::vector<Event> Attributed() const {
    std::vector<Event> whole = events_;
    recorder::LateOperations().Attribute(process_, whole);
    recorder::LateOperations piecewise;
    for (size_t i = 0; i < whole.size(); ++i) {
      Event event = events_[i];
      piecewise.Attribute(process_, {&event, 1});
      EXPECT_EQ(std::tie(event.ucp, event.flags), std::tie(whole[i].ucp, whole[i].flags));
    }
    return whole;
  }

  // For each late operation, the number of its UCP operation.
  std::vector<uint32_t> Owners() const {
    const std::vector<Event> events = Attributed();
    std::vector<uint32_t> owners;
    for (size_t i = 0; i < events.size(); ++i) {
      if (!events_[i].Has(kFlagOriginUnknown)) continue;
      EXPECT_EQ(events[i].flags, events[i].ucp == kUnknown ? kFlagOriginUnknown : kFlagLater);
      EXPECT_EQ(events[i].site, events[i].ucp == kUnknown ? kWaitSite : events[i].ucp);
      owners.push_back(events[i].ucp);
    }
    return owners;
  }

 private:
  void Add(Event event) {
    event.layer = process_.op(event.op).layer;
    event.position = event.time = std::ssize(events_);
    events_.push_back(event);
  }

  uint32_t Begin(const char* op, Event event) {
    event.op = SegmentBuilder::Op(op);
    event.flags = kFlagInProgress;
    event.site = event.ucp = ++operations_;
    event.call = 100 + operations_;
    Add(event);
    return operations_;
  }

  void Late(const char* op, Event event) {
    event.op = SegmentBuilder::Op(op);
    event.site = kWaitSite;
    event.flags |= kFlagOriginUnknown;
    Add(event);
  }

  model::Process process_ = SegmentBuilder().Decode();
  std::vector<Event> events_;
  uint32_t operations_ = 0;
};

TEST_F(LateOperations, AGetBelongsToTheReceiveWhoseBufferItFills) {
  const uint32_t first = Receive(0x1000, 0x1000);
  const uint32_t second = Receive(0x2000, 0x1000);
  for (const uint32_t address : {0x2000, 0x1fff, 0x3000, 0xfff}) LateGet(address);
  Complete(first);
  LateGet(0x1000);
  EXPECT_THAT(Owners(), ElementsAre(second, first, kUnknown, kUnknown, kUnknown));
}

TEST_F(LateOperations, ABufferMayCrossTheEndOfTheLowHalfOfAddresses) {
  const uint32_t receive = Receive(0xffff'f000, 0x2000);
  LateGet(0x800);
  EXPECT_THAT(Owners(), ElementsAre(receive));
}

TEST_F(LateOperations, NoReceiveIsNamedWhileTwoShareABuffer) {
  const uint32_t first = Receive(0x1000, 64);
  const uint32_t second = Receive(0x1000, 64);
  LateGet(0x1000);
  Complete(first);
  LateGet(0x1000);
  EXPECT_THAT(Owners(), ElementsAre(kUnknown, second));
}

TEST_F(LateOperations, AnAcknowledgementMayFollowTheEndOfItsReceive) {
  const uint32_t receive = Receive(0x1000, 64);
  LateGet(0x1000);
  Complete(receive);
  LateAcknowledgement(0x1000);
  LateAcknowledgement(0x5000);
  EXPECT_THAT(Owners(), ElementsAre(receive, receive, kUnknown));
}

TEST_F(LateOperations, SendsThatAreAlikeLeaveEachEndpointInOrder) {
  const uint32_t first = Send(1, 7, 0x1000);
  const uint32_t elsewhere = Send(2, 7, 0x1000);
  const uint32_t second = Send(1, 7, 0x1000);
  for (const uint32_t endpoint : {2, 1, 1, 1}) LateSend(endpoint, 7, 0x1000);
  EXPECT_THAT(Owners(), ElementsAre(elsewhere, first, second, kUnknown));
}

TEST_F(LateOperations, ASendIsKnownByItsTagAndBufferAndARendezvousByItsSize) {
  const uint32_t small = Send(1, 7, 0x1000);
  const uint32_t large = Send(1, 7, 0x2000, 1 << 20);
  LateSend(1, 8, 0x1000);
  LateSend(1, 7, 0x3000);
  LateSend(1, 7, 1 << 20, kReadyToSend);
  LateSend(1, 7, 0x1000);
  EXPECT_THAT(Owners(), ElementsAre(kUnknown, kUnknown, large, small));
}

// On RC, an endpoint is first linked to its auxiliary UD endpoint.
TEST_F(LateOperations, OnALaneThatIsNotKnownOnlyASendWithoutARivalIsNamed) {
  const uint32_t alone = Send(1, 7, 0x1000);
  LateSend(5, 7, 0x1000);
  const uint32_t rival = Send(1, 8, 0x1000);
  Send(2, 8, 0x1000);
  LateSend(5, 8, 0x1000);
  UseAtOnce(Send(1, 9, 0x2000), 5);
  LateSend(5, 8, 0x1000);
  EXPECT_THAT(Owners(), ElementsAre(alone, kUnknown, rival));
}

TEST_F(LateOperations, TheFragmentsOfAPutBelongToItUntilItsEndpointIsFlushed) {
  const uint32_t first = Put(1, 0x1000, 0x1000);
  const uint32_t second = Put(2, 0x1000, 0x1000);
  LatePut(1, 0x1800);
  LatePut(1, 0x2000);
  Complete(Flush(1));
  LatePut(1, 0x1800);
  LatePut(2, 0x1800);
  Put(2, 0x1400, 0x1000);
  LatePut(2, 0x1800);
  EXPECT_THAT(Owners(), ElementsAre(first, kUnknown, kUnknown, second, kUnknown));
}

TEST_F(LateOperations, GetTheirCallAndKeepNoClue) {
  Send(1, 7, 0x1000);
  LateSend(1, 7, 0x1000);
  const std::vector<Event> events = Attributed();
  EXPECT_EQ(events[0].key, 0);
  EXPECT_THAT(std::tie(events[1].call, events[1].ucp_op, events[1].address, events[1].key),
              FieldsAre(events[0].call, events[0].op, 0, kEager));
}

}  // namespace
}  // namespace uctrace::test
