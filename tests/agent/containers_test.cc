#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "agent/record/handle_map.h"
#include "agent/record/handle_table.h"
#include "agent/record/local_map.h"
#include "agent/record/pool.h"

namespace uctrace::agent {
namespace {

TEST(HandleMap, AgreesWithAnOrderedMapThroughGrowthAndErasure) {
  std::mt19937_64 random(1);
  std::vector<int> values(64);
  HandleMap<int> map;
  std::map<uint64_t, int*> expected;
  for (int step = 0; step < 100'000; ++step) {
    const uint64_t key = (1 + random() % 5000) * 64;
    ASSERT_EQ(map.Find(key), expected[key]);
    int* value = random() % 3 == 0 ? nullptr : &values[random() % values.size()];
    ASSERT_EQ(value != nullptr ? map.Insert(key, value).replaced : map.Erase(key), expected[key]);
    expected[key] = value;
  }
}

TEST(HandleMap, ThreadsFindTheirOwnKeysWhileOthersGrowIt) {
  constexpr uint64_t kThreads = 4;
  HandleMap<int> map;
  std::vector<int> misses(kThreads);
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (uint64_t thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        int& mine = misses[thread];
        for (uint64_t key = 1 + thread; key < 80'000; key += kThreads) {
          if (!map.TryAdd(key, &mine) || map.Find(key) != &mine) ++mine;
          if (key % 3 == 0 && map.Erase(key) != &mine) ++mine;
        }
      });
    }
  }
  EXPECT_EQ(misses, std::vector<int>(kThreads, 0));
  for (uint64_t key = 1; key < 80'000; ++key) {
    ASSERT_EQ(map.Find(key), key % 3 == 0 ? nullptr : &misses[(key - 1) % kThreads]);
  }
}

TEST(LocalMap, KeepsEveryPairOfWordsAsItGrows) {
  std::vector<int> values(3000);
  LocalMap<int> map;
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(map.Find(i / 7, i % 7), nullptr);
    ASSERT_TRUE(map.TryMakeRoom());
    map.Add(i / 7, i % 7, &values[i]);
  }
  for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(map.Find(i / 7, i % 7), &values[i]);
}

TEST(LocalMap, StillFindsTheOthersAfterErasingSome) {
  std::mt19937_64 random(1);
  std::vector<int> values(2000);
  LocalMap<int> map;
  for (int round = 1; round <= 50; ++round) {
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(map.Find(i, 0), values[i] != 0 ? &values[i] : nullptr);
      ASSERT_TRUE(map.TryMakeRoom());
      if (std::exchange(values[i], round) == 0) map.Add(i, 0, &values[i]);
    }
    map.EraseIf([&](int& value) { return random() % 3 == 0 && std::exchange(value, 0) != 0; });
    ASSERT_EQ(map.size(), std::ranges::count(values, round));
  }
}

struct Node {
  uint64_t handle = 0;
  Node* next = nullptr;

  uint64_t key() const { return handle; }
};

TEST(HandleTable, ThreadsTakeTheirOwnNodesFromChainsThatTheyShare) {
  constexpr uint64_t kThreads = 4;
  const auto table = std::make_unique<HandleTable<Node>>();
  std::vector<int> misses(kThreads);
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (uint64_t thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        int& mine = misses[thread];
        std::vector<Node> nodes(40);
        // Only the low half of a key chooses its chain.
        for (size_t i = 0; i < nodes.size(); ++i) nodes[i].handle = (i * kThreads + thread) << 32;
        for (int round = 0; round < 500; ++round) {
          for (Node& node : nodes) mine += table->Put(&mine, node) != nullptr;
          for (Node& node : nodes) mine += table->Take(&mine, node.handle) != &node;
        }
      });
    }
  }
  EXPECT_EQ(misses, std::vector<int>(kThreads, 0));
}

struct Spare {
  Pool<Spare>* pool = nullptr;
  Spare* next = nullptr;
  void* slab = nullptr;
};

TEST(Pool, GetsBackExactlyWhatAnotherThreadReturns) {
  Pool<Spare> pool;
  std::vector<Spare> spares(10'000, {&pool});
  const std::jthread other([&] {
    for (Spare& spare : spares) Pool<Spare>::GiveBackForeign(spare);
  });
  std::set<Spare*> taken;
  while (taken.size() < spares.size()) {
    if (Spare* spare = pool.TryTake()) {
      ASSERT_TRUE(taken.insert(spare).second);
    }
  }
  EXPECT_EQ(pool.TryTake(), nullptr);
}

}  // namespace
}  // namespace uctrace::agent
