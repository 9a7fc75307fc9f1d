#include "tests/fuzz/parsers.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "cli/batch/reader.hpp"
#include "cli/batch/tags.hpp"
#include "cli/drivers/drivers.hpp"
#include "cli/report/races.hpp"
#include "tests/support/small_call.hpp"

namespace keirin::test {
namespace {

using namespace cli;

/// What `read` gives, or nothing if it refuses.
template <class Read>
std::optional<std::invoke_result_t<Read>> unless_refused(const Read& read) {
  try {
    return read();
  } catch (const UsageError&) {
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    return std::nullopt;
  }
}

void require_same(const std::string& first, const std::string& second) {
  if (first != second) throw std::logic_error(first + " reads back as " + second);
}

/// The first word is the driver's switch.
Batch batch_of(std::string_view text) {
  const std::string path =
      std::filesystem::temp_directory_path() / ("keirin-fuzz-" + std::to_string(getpid()));
  const std::size_t space = std::min(text.find_first_of(" \n"), text.size());
  const std::shared_ptr<void> remover(nullptr, [&](void*) { unlink(path.c_str()); });
  std::ofstream(path, std::ios::binary) << text.substr(space);
  return read_batch({std::string(text.substr(0, space)), "--batch=" + path}, drivers());
}

bool check_batch(std::string_view text) {
  // These would read any file, try the C library's regular expressions, or only take long.
  for (const std::string_view word : {"batch", "match", "repeats"}) {
    if (text.find(word) != std::string_view::npos) return false;
  }
  const std::optional<Batch> batch = unless_refused([&] { return batch_of(text); });
  if (!batch) return false;
  if (batch->cases.empty()) return true;
  const Case& last = batch->cases.back();
  const std::string driver = "--" + last.driver().name + " ";
  require_same(last.reproducer(), batch_of(driver + last.reproducer()).cases.at(0).reproducer());
  return true;
}

bool check_descriptor(std::string_view text) {
  bool is_accepted = false;
  for (const Driver& driver : drivers()) {
    if (driver.form.kind == DescriptorForm::Kind::verbatim) continue;
    const auto read = unless_refused([&] { return read_descriptor(text, driver.form); });
    if (!read) continue;
    is_accepted = true;
    const Descriptor again =
        read_descriptor(spell_descriptor(*read, driver.form, false), driver.form);
    require_same(spell_descriptor(*read, driver.form, true),
                 spell_descriptor(again, driver.form, true));
  }
  return is_accepted;
}

bool check_tag(std::string_view text) {
  if (!unless_refused([&] { return read_tag(text); })) return false;
  for (int rank = 0; rank <= max_rank; ++rank) {
    const std::optional<Layout> layout = unless_refused([&] { return layout_of(text, rank); });
    // This throws unless the layout lists each axis once.
    if (layout) layout->strides_for(Dims::filled(rank, 2));
  }
  return true;
}

bool check_problem(std::string_view text) {
  const std::optional<Problem> problem = unless_refused([&] { return Problem::parse(text); });
  if (problem) require_same(problem->text(), Problem::parse(problem->text()).text());
  return problem.has_value();
}

bool check_store(std::string_view text) {
  const auto races = unless_refused([&] { return read_races(text); });
  if (races) require_same(json_of(*races), json_of(read_races(json_of(*races))));
  return races.has_value();
}

/// A model may be refused for any reason, when it is loaded or when it is called.
bool check_onnx(std::string_view bytes) {
  bool is_loaded = false;
  try {
    const Model model = parse_small(bytes);
    is_loaded = true;
    // A valid loop need never end.
    if (bytes.find("Loop") == std::string_view::npos) call_small(model, 3);
  } catch (const Error&) {
    return is_loaded;
  }
  return true;
}

}  // namespace

bool check_parser(std::string_view parser, std::string_view bytes) {
  static const std::map<std::string_view, bool (*)(std::string_view)> checks = {
      {"batch", check_batch}, {"descriptor", check_descriptor}, {"tag", check_tag},
      {"onnx", check_onnx},   {"problem", check_problem},       {"store", check_store}};
  return checks.at(parser)(bytes);
}

}  // namespace keirin::test
