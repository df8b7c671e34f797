// A record says the same after it has been packed, within the ranges that the format promises.
#include "recorder/packing.h"

#include <gmock/gmock.h>

#include <array>
#include <bit>
#include <random>

namespace uctrace::abi {
namespace {

auto WordsOf(const Record& record) { return std::bit_cast<std::array<uint64_t, 8>>(record); }

class Packing : public testing::Test {
 protected:
  static constexpr int kRounds = 20'000;

  // Often the least or the most, where a field would spill into its neighbour.
  uint64_t Bits(int width) {
    const uint64_t most = ~uint64_t{0} >> (64 - width);
    const std::array<uint64_t, 4> choices = {0, most, random_() & most,
                                             (random_() & most) >> random_() % width};
    return choices[random_() % choices.size()];
  }

  int64_t SignedBits(int width) {
    return static_cast<int64_t>(Bits(width) << (64 - width)) >> (64 - width);
  }

  Record Common() {
    Record record{};
    record.time = Bits(64);
    record.op = Bits(kOpBits);
    record.flags = Bits(15);
    record.site = Bits(kIdBits);
    record.call = Bits(32);
    record.bytes = Bits(3) == 1 ? kUnknownBytes : Bits(kBytesBits);
    return record;
  }

  Record AnyMpi() {
    Record record = Common();
    record.status = static_cast<int32_t>(Bits(7));
    record.mpi.duration = Bits(63 - kDurationShift);
    record.mpi.comm = Bits(32);
    record.mpi.peer = static_cast<int32_t>(SignedBits(kIdBits));
    record.mpi.tag = static_cast<int32_t>(Bits(32));
    record.mpi.reduction = static_cast<Reduction>(Bits(4));
    record.mpi.memory = static_cast<MemoryKind>(Bits(2));
    record.mpi.gpu = Bits(6);
    record.mpi.extra = SignedBits(kBytesBits);
    return record;
  }

  Record AnyUcx() {
    Record record = Common();
    record.status = static_cast<int32_t>(SignedBits(8));
    record.ucx = {static_cast<uint32_t>(Bits(32)),
                  static_cast<uint16_t>(Bits(8)),
                  static_cast<MemoryKind>(Bits(2)),
                  static_cast<uint8_t>(Bits(6)),
                  static_cast<uint32_t>(Bits(kIdBits)),
                  static_cast<uint32_t>(Bits(32)),
                  Bits(64),
                  Bits(16)};
    return record;
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_F(Packing, KeepsEveryFieldOfAnMpiRecord) {
  for (int round = 0; round < kRounds; ++round) {
    const Record record = AnyMpi();
    ASSERT_EQ(WordsOf(Unpack(PackMpi(record))), WordsOf(record)) << "round " << round;
  }
}

TEST_F(Packing, KeepsEveryFieldOfAUcxRecord) {
  for (int round = 0; round < kRounds; ++round) {
    const Record record = AnyUcx();
    ASSERT_EQ(WordsOf(Unpack(PackUcx(record))), WordsOf(record)) << "round " << round;
  }
}

TEST_F(Packing, ASizeThatDoesNotFitIsUnknownAndSpoilsNothingElse) {
  for (int round = 0; round < kRounds; ++round) {
    const bool is_mpi = round % 2 == 0;
    Record record = is_mpi ? AnyMpi() : AnyUcx();
    record.bytes = kMostBytes + 1 + Bits(63);
    const RingRecord packed = is_mpi ? PackMpi(record) : PackUcx(record);
    record.bytes = kUnknownBytes;
    ASSERT_EQ(WordsOf(Unpack(packed)), WordsOf(record)) << "round " << round;
  }
}

TEST_F(Packing, AVeryLongCallLosesOnlyItsLowestBitsAndANegativeDurationIsNone) {
  for (int round = 0; round < kRounds; ++round) {
    Record record = AnyMpi();
    record.mpi.duration = Bits(64) | uint64_t{1} << (63 - kDurationShift);
    const RingRecord packed = PackMpi(record);
    record.mpi.duration = record.mpi.duration >> 63 != 0 ? 0 : record.mpi.duration & ~0xffffULL;
    ASSERT_EQ(WordsOf(Unpack(packed)), WordsOf(record)) << "round " << round;
  }
}

// MPICH's error codes have their class in the low seven bits.
TEST_F(Packing, AFailedCallNeverPassesForOneThatSucceeded) {
  for (const auto& [code, kept] : {std::pair(0x2c0b'760e, 14), std::pair(15, 15)}) {
    EXPECT_EQ(Unpack(PackMpi({.status = code})).status, kept);
  }
  for (int32_t code = 1; code < 1000; ++code) {
    ASSERT_NE(Unpack(PackMpi({.status = code})).status, 0) << code;
  }
}

}  // namespace
}  // namespace uctrace::abi
