#include "cli/batch/tags.hpp"

namespace keirin::cli {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::string_view plain_alphabet = "abcdefghijkl";

struct Alphabet {
  std::string_view letters;  ///< In logical order.
  std::string_view required;
};

constexpr std::array<Alphabet, 6> named_alphabets = {{{"goidhw", "goi"},
                                                      {"oidhw", "oi"},
                                                      {"ncdhw", "nc"},
                                                      {"tnc", "tn"},
                                                      {"ldnc", "ldnc"},
                                                      {"ldigo", "ldo"}}};

bool is_open(std::string_view tag) { return tag == "any" || tag == "undef"; }

bool consists_of(std::string_view text, std::string_view letters) {
  return text.find_first_not_of(letters) == std::string_view::npos;
}

/// Whether the upper-case letters are just those that have `<size><letter>` blocks at the end.
bool has_sound_blocks(std::string_view tag) {
  const std::size_t first_block = std::min(tag.find_first_of(digits), tag.size());
  std::string split_axes;
  for (const unsigned char letter : tag.substr(0, first_block)) {
    if (std::isupper(letter)) split_axes += std::tolower(letter);
  }
  std::string blocks;
  for (std::size_t at = first_block; at < tag.size(); ++at) {
    const std::size_t letter = tag.find_first_not_of(digits, at);
    if (letter == at || letter == std::string_view::npos) return false;
    blocks += tag[at = letter];
  }
  return consists_of(blocks, split_axes) && consists_of(split_axes, blocks);
}

/// The tag's outer order in the letters a, b, c... and x, if it is well formed.
std::optional<std::string> plain_order(std::string_view tag) {
  if (tag.empty() || !has_sound_blocks(tag)) return std::nullopt;
  if (tag == "x") return "a";
  std::string order = lower_case(tag.substr(0, tag.find_first_of(digits)));
  std::string plain(plain_alphabet.substr(0, order.size()));
  if (order.find('x') != std::string::npos) plain.back() = 'x';
  if (std::ranges::is_permutation(order, plain)) return order;
  for (const Alphabet& alphabet : named_alphabets) {
    std::string used(alphabet.letters);
    std::erase_if(used, [&](char letter) { return order.find(letter) == std::string::npos; });
    if (!consists_of(alphabet.required, used) || !std::ranges::is_permutation(order, used)) {
      continue;
    }
    for (char& letter : order) letter = plain_alphabet[used.find(letter)];
    return order;
  }
  return std::nullopt;
}

}  // namespace

std::string read_tag(std::string_view tag) {
  if (is_open(tag) || plain_order(tag)) return std::string(tag);
  reject_name("tag", tag, {"any", "abx", "axb", "ab", "ba", "abcd", "acdb", "nchw", "nhwc", "hwio"},
              Exit::bad_option);
}

Format layout_of(std::string_view tag, int rank) {
  if (is_open(tag)) return any_layout;
  const std::string order = plain_order(tag).value_or("");
  const bool elastic = order.find('x') != std::string::npos;
  const int named = static_cast<int>(order.size()) - (elastic ? 1 : 0);
  if (elastic ? named < std::min(rank, 2) : named != rank) {
    fail("tag \"{}\" does not fit a tensor of rank {}", tag, rank);
  }
  Dims axes;
  for (const char letter : order) {
    const int first = letter == 'x' ? named : letter - 'a';
    const int end = letter == 'x' ? rank : std::min(rank, first + 1);
    for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  }
  Format format = ordered(axes);
  const std::string letters = lower_case(tag.substr(0, order.size()));
  for (std::size_t at = order.size(); at < tag.size(); ++at) {
    const std::size_t end = tag.find_first_not_of(digits, at);
    const std::int64_t axis = order[letters.find(tag[end])] - 'a';
    if (axis < rank) format.blocks.push_back({axis, read_integer(tag.substr(at, end - at), 1)});
    at = end;
  }
  return format;
}

}  // namespace keirin::cli
