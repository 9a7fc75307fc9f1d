// The smallest parts of the batch format: fields, numbers and names.
#pragma once

#include <fmt/format.h>

#include <keirin/tensor.hpp>
#include <limits>
#include <stdexcept>
#include <vector>

namespace keirin::cli {

/// benchdnn's exit codes.
enum class Exit : std::uint8_t { success, failure, bad_option };

/// A mistake in the arguments or in a batch file.
class UsageError : public std::runtime_error {
 public:
  explicit UsageError(const std::string& message, Exit exit = Exit::failure)
      : std::runtime_error(message), exit_(exit) {}
  Exit exit() const { return exit_; }

 private:
  Exit exit_;
};

template <class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> format, Values&&... values) {
  throw UsageError(fmt::format(format, std::forward<Values>(values)...));
}

using Words = std::vector<std::string>;

/// Keeps empty fields, so an empty text is one empty field.
Words split(std::string_view text, char separator);
std::string join(const Words& words, std::string_view separator);
std::string lower_case(std::string_view text);
std::string_view without_prefix(std::string_view text, std::string_view prefix);

/// In single quotes, if it has a space or a shell would otherwise take any of it for syntax. Any
/// other name in double quotes stays as benchdnn prints it.
std::string shell_quoted(std::string_view word);
/// Undoes `shell_quoted`, for a word that has not been through a shell.
std::string shell_unquoted(std::string_view word);
/// Takes the first word off a line, or nothing at its end. Spaces separate words, except in single
/// quotes around a whole word or an option's whole value. The quotes stay.
std::string_view take_word(std::string_view& line);

/// The file's bytes. It stops reading, even an endless one, soon after there are too many.
std::string read_file(const std::string& path, std::size_t most_bytes);

/// The readers throw a UsageError that quotes the text.
std::int64_t read_integer(std::string_view text, std::int64_t lowest = 0,
                          std::int64_t highest = std::numeric_limits<std::int32_t>::max());
float read_real(std::string_view text);
bool read_boolean(std::string_view text);
Dims read_dims(std::string_view text);  ///< As in `2x16x7`.
/// The same, but as many as benchdnn takes, which is more than a tensor here can have.
std::vector<std::int64_t> read_sizes(std::string_view text);
std::string spell_dims(const Dims& dims);

/// Throws `unknown WHAT "WORD"`, with the nearest of `names`, or all of them if none is near.
[[noreturn]] void reject_name(std::string_view what, std::string_view word, const Words& names,
                              Exit exit = Exit::failure);

/// Looks `word` up, in any case, among entries of the form `name|synonym|...`, and gives the name.
std::string read_name(std::string_view what, std::string_view word, const Words& entries);

/// The name of one of benchdnn's types, which are more than the library's.
std::string read_type(std::string_view word);

}  // namespace keirin::cli
