#include "model/shared.h"

#include <gmock/gmock.h>

#include "model/fact_table.h"

namespace uctrace::model {
namespace {

using testing::ElementsAre;

TEST(Shared, EqualValuesAreHeldOnceUntilOneIsEdited) {
  using List = SharedList<int>;
  const List first = List::Interned({1, 2}, /*hash=*/7);
  List second = List::Interned({1, 2}, 7);
  EXPECT_EQ(first.begin(), second.begin());
  second.Edit()[0] = 5;
  EXPECT_EQ(first[0], 1);
  EXPECT_EQ(second[0], 5);
  EXPECT_EQ(List::Interned({3}, 7).front(), 3) << "another value with the same hash";
}

TEST(Shared, ALongLivedThreadForgetsWhatNobodyUses) {
  using Token = std::shared_ptr<int>;
  const Token token = std::make_shared<int>();
  for (size_t hash = 0; hash < 100'000; ++hash) Shared<Token>::Interned(token, hash);
  EXPECT_LT(token.use_count(), 1000);
}

TEST(FactTable, KeepsTheLastValueOfEachKeyAndLeavesOtherProcessesAlone) {
  using Entry = FactTable::Entry;
  const std::vector<Entry> rows = {{"b", "old"}, {"a", "1"}, {"b", "new"}};
  const FactTable first(rows);
  FactTable second(rows);
  EXPECT_EQ(first.ValueOf("b").data(), second.ValueOf("b").data());
  second["b"] = "own";
  second.erase("a");
  EXPECT_THAT(std::vector<Entry>(first.begin(), first.end()), ElementsAre(rows[1], rows[2]));
  EXPECT_THAT(std::vector<Entry>(second.begin(), second.end()), ElementsAre(Entry("b", "own")));
}

}  // namespace
}  // namespace uctrace::model
