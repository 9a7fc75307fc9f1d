// Turns arguments, and the batch files that they name, into a stream of tokens.
#pragma once

#include <functional>

#include "cli/batch/words.hpp"

namespace keirin::cli {

struct Token {
  std::string text;
  std::string place;  ///< "FILE:LINE" or "argument N".
};

/// Calls `action`, and puts the token and its place before the message of any UsageError.
void blaming(const Token& token, const std::function<void()>& action);

/// Replaces each `--batch=FILE` by the file's tokens. A file is looked for as written, beside the
/// file that includes it, beside earlier files, and in the program's `inputs/DRIVER`.
std::vector<Token> include_batches(const std::vector<Token>& arguments, std::string_view driver);

}  // namespace keirin::cli
