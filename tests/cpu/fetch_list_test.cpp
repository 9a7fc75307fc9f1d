#include "engines/cpu/conv/fetch_list.hpp"

#include <gmock/gmock.h>

namespace keirin::engines {
namespace {

TEST(FetchList, DealsOutEveryByteOnceInNearlyEqualShares) {
  std::array<std::byte, 1000> memory{};
  const std::span<const std::byte> all = memory;
  FetchList list;
  list.add(all.subspan(0, 600));
  list.add({});
  list.add(all.subspan(700, 200));
  std::vector<std::pair<std::ptrdiff_t, std::size_t>> shares;
  for (std::int64_t left = 4; left > 0 && !list.is_done(); --left) {
    const std::span<const std::byte> share = list.take(left);
    shares.emplace_back(share.data() - all.data(), share.size());
  }
  using testing::Pair;
  EXPECT_THAT(shares,
              testing::ElementsAre(Pair(0, 200), Pair(200, 200), Pair(400, 200), Pair(700, 200)));
  EXPECT_TRUE(list.is_done());
}

}  // namespace
}  // namespace keirin::engines
