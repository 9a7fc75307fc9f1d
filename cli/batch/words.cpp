#include "cli/batch/words.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <cmath>
#include <fstream>
#include <numeric>

namespace keirin::cli {
namespace {

/// The fewest insertions, deletions and replacements of a character that turn `a` into `b`.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

template <class Number>
bool read_whole(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

constexpr std::string_view escaped_quote = "'\\''";

bool is_space(char letter) { return std::isspace(static_cast<unsigned char>(letter)) != 0; }

/// The length of what `shell_quoted` made, if `text` starts with that as a word. Otherwise 0.
std::size_t quoted_length(std::string_view text) {
  if (!text.starts_with('\'')) return 0;
  std::size_t at = text.find('\'', 1);
  while (at < text.size() && text.substr(at).starts_with(escaped_quote)) {
    at = text.find('\'', at + escaped_quote.size());
  }
  const bool ends_word = at < text.size() && (at + 1 == text.size() || is_space(text[at + 1]));
  return ends_word ? at + 1 : 0;
}

bool is_plain_to_a_shell(std::string_view word) {
  bool in_double_quotes = false;
  for (const char letter : word) {
    if (letter == '"') in_double_quotes = !in_double_quotes;
    const std::string_view syntax = in_double_quotes ? "$`\\!" : "$`\\!'()[]{}<>|&;*?~";
    if (is_space(letter) || syntax.find(letter) != std::string_view::npos) return false;
  }
  return !in_double_quotes;
}

}  // namespace

Words split(std::string_view text, char separator) {
  Words fields(1);
  for (const char letter : text) {
    if (letter == separator) {
      fields.emplace_back();
    } else {
      fields.back() += letter;
    }
  }
  return fields;
}

std::string join(const Words& words, std::string_view separator) {
  return fmt::to_string(fmt::join(words, separator));
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = std::tolower(static_cast<unsigned char>(letter));
  return lower;
}

std::string_view without_prefix(std::string_view text, std::string_view prefix) {
  return text.substr(text.starts_with(prefix) ? prefix.size() : 0);
}

std::string shell_quoted(std::string_view word) {
  if (is_plain_to_a_shell(word)) return std::string(word);
  return "'" + join(split(word, '\''), escaped_quote) + "'";
}

std::string shell_unquoted(std::string_view word) {
  if (word.size() < 2 || !word.starts_with('\'') || !word.ends_with('\'')) return std::string(word);
  std::string text;
  for (word = word.substr(1, word.size() - 2); !word.empty();) {
    text += word.front();
    word.remove_prefix(word.starts_with(escaped_quote) ? escaped_quote.size() : 1);
  }
  return text;
}

std::string_view take_word(std::string_view& line) {
  line = {std::ranges::find_if_not(line, is_space), line.end()};
  std::string_view word(line.begin(), std::ranges::find_if(line, is_space));
  const std::size_t value = word.starts_with("--") ? word.find('=') + 1 : 0;
  if (const std::size_t quoted = quoted_length(line.substr(value))) {
    word = line.substr(0, value + quoted);
  }
  line.remove_prefix(word.size());
  return word;
}

std::string read_file(const std::string& path, std::size_t most_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  for (std::array<char, 4096> block{}; file && bytes.size() <= most_bytes;) {
    bytes.append(block.data(), file.read(block.data(), block.size()).gcount());
  }
  if (bytes.size() > most_bytes) fail("the file has more than {} bytes", most_bytes);
  if (!file.eof()) fail("cannot read the file");
  return bytes;
}

std::int64_t read_integer(std::string_view text, std::int64_t lowest, std::int64_t highest) {
  std::int64_t number = 0;
  if (read_whole(text, number) && lowest <= number && number <= highest) return number;
  fail("\"{}\" is not an integer from {} to {}", text, lowest, highest);
}

float read_real(std::string_view text) {
  float number = 0;
  if (read_whole(text, number) && !std::isnan(number)) return number;
  fail("\"{}\" is not a number that f32 can hold", text);
}

bool read_boolean(std::string_view text) {
  return read_name("truth value", text, {"true|1", "false|0"}) == "true";
}

std::vector<std::int64_t> read_sizes(std::string_view text) {
  constexpr std::size_t most_in_onednn = 12;
  const Words words = split(text, 'x');
  if (words.size() > most_in_onednn)
    fail("\"{}\" has more than {} dimensions", text, most_in_onednn);
  std::vector<std::int64_t> sizes;
  for (const std::string& word : words)
    sizes.push_back(read_integer(word, 0, std::int64_t{1} << 48));
  return sizes;
}

Dims read_dims(std::string_view text) {
  const std::vector sizes = read_sizes(text);
  if (sizes.size() > max_rank) fail("\"{}\" has more than {} dimensions", text, max_rank);
  return Dims(std::span(sizes));
}

std::string spell_dims(const Dims& dims) {
  return fmt::to_string(fmt::join(dims.begin(), dims.end(), "x"));
}

void reject_name(std::string_view what, std::string_view word, const Words& names, Exit exit) {
  const auto distance = [&](const std::string& name) {
    return edit_distance(lower_case(word), lower_case(name));
  };
  const std::string& nearest = *std::ranges::min_element(names, {}, distance);
  const bool near = 2 * distance(nearest) <= word.size();
  const std::string advice =
      near ? fmt::format("did you mean \"{}\"?", nearest) : "choose from " + join(names, ", ");
  throw UsageError(fmt::format("unknown {} \"{}\"; {}", what, word, advice), exit);
}

std::string read_name(std::string_view what, std::string_view word, const Words& entries) {
  const std::string wanted = lower_case(word);
  Words names;
  for (const std::string& entry : entries) {
    const Words spellings = split(entry, '|');
    if (std::ranges::count(spellings, wanted, lower_case) > 0) return spellings[0];
    names.push_back(spellings[0]);
  }
  reject_name(what, word, names);
}

std::string read_type(std::string_view word) {
  static const Words types =
      split("f32 f64 bf16 f16 f8_e5m2 f8_e4m3 f4_e2m1 e8m0 s64 s32 s8 u8 s4 u4 boolean undef", ' ');
  const auto type = std::ranges::find(types, without_prefix(word, "dnnl_"));
  if (type == types.end()) reject_name("type", word, types);
  return *type;
}

}  // namespace keirin::cli
