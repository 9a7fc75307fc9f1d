#include "cli/batch/tokens.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <sstream>

namespace keirin::cli {
namespace {

namespace fs = std::filesystem;

// The limits of docs/limits.md. A file counts each time that it is included.
constexpr std::size_t max_nesting = 64;
constexpr std::size_t max_bytes = std::size_t{32} << 20;
constexpr std::size_t max_tokens = 1'000'000;
constexpr std::size_t max_token_bytes = std::size_t{64} << 10;

constexpr std::string_view batch_option = "--batch=";
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// A token that ends in a backslash is glued to the next, and a lone backslash joins two.
void append(std::vector<Token>& tokens, Token token) {
  const bool open = !tokens.empty() && tokens.back().text.ends_with('\\');
  if (open) tokens.back().text.pop_back();
  if (open || (token.text == "\\" && !tokens.empty())) {
    tokens.back().text += token.text;
  } else {
    tokens.push_back(std::move(token));
  }
  if (tokens.back().text.size() > max_token_bytes) {
    fail("{}: a token has more than {} bytes", tokens.back().place, max_token_bytes);
  }
}

/// A lone carriage return ends a line too, or the first comment would swallow the whole file.
std::string with_newlines(std::string text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] != '\n') text[at] = '\n';
  }
  return text;
}

class Includer {
 public:
  explicit Includer(std::string_view driver) {
    std::error_code unknown;
    const fs::path program = fs::read_symlink("/proc/self/exe", unknown).parent_path();
    stock_folders_ = {program / "inputs" / driver, program / ".." / "inputs" / driver};
  }

  void expand(const std::vector<Token>& tokens, std::vector<Token>& expanded) {
    for (const Token& token : tokens) {
      if (!token.text.starts_with(batch_option)) {
        expanded.push_back(token);
        continue;
      }
      std::vector<Token> included;
      blaming(token,
              [&] { included = open(shell_unquoted(token.text.substr(batch_option.size()))); });
      expand(included, expanded);
      open_files_.pop_back();
    }
  }

 private:
  fs::path find(const fs::path& name) const {
    std::vector<fs::path> folders(1);
    if (!open_files_.empty()) folders.push_back(open_files_.back().parent_path());
    folders.insert(folders.end(), seen_folders_.begin(), seen_folders_.end());
    folders.insert(folders.end(), stock_folders_.begin(), stock_folders_.end());
    std::error_code absent;
    for (const fs::path& folder : folders) {
      fs::path path = folder / name;
      if (fs::exists(path, absent) && !fs::is_directory(path, absent)) return path;
    }
    fail("there is no file \"{}\"", name.string());
  }

  std::vector<Token> open(const std::string& name) {
    const fs::path path = find(name);
    std::error_code incomparable;
    for (const fs::path& outer : open_files_) {
      if (fs::equivalent(outer, path, incomparable)) fail("{} includes itself", outer.string());
    }
    if (open_files_.size() == max_nesting) fail("batch files nest more than {} deep", max_nesting);
    open_files_.push_back(path);
    const fs::path folder = path.parent_path();
    if (std::ranges::count(seen_folders_, folder) == 0) seen_folders_.push_back(folder);
    return read_tokens(path.string());
  }

  std::vector<Token> read_tokens(const std::string& path) {
    std::istringstream lines(with_newlines(read_file(path, max_bytes)));
    bytes_read_ += lines.view().size();
    if (bytes_read_ > max_bytes) fail("batch files have more than {} bytes in all", max_bytes);
    if (lines.view().find('\0') != std::string_view::npos) fail("{} is not UTF-8 text", path);
    std::vector<Token> tokens;
    std::string line;
    for (int number = 1; std::getline(lines, line); ++number) {
      std::string_view rest = without_prefix(line, byte_order_mark);
      for (std::string word; !(word = take_word(rest)).empty() && !word.starts_with('#');) {
        if (++tokens_read_ > max_tokens) fail("batch files give more than {} tokens", max_tokens);
        append(tokens, {word, fmt::format("{}:{}", path, number)});
      }
    }
    return tokens;
  }

  std::vector<fs::path> open_files_;
  std::vector<fs::path> seen_folders_;
  std::vector<fs::path> stock_folders_;
  std::size_t bytes_read_ = 0;
  std::size_t tokens_read_ = 0;
};

}  // namespace

void blaming(const Token& token, const std::function<void()>& action) {
  try {
    action();
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}: {}", token.place, token.text, error.what()),
                     error.exit());
  }
}

std::vector<Token> include_batches(const std::vector<Token>& arguments, std::string_view driver) {
  std::vector<Token> tokens;
  Includer(driver).expand(arguments, tokens);
  return tokens;
}

}  // namespace keirin::cli
