#include "cli/batch/reader.hpp"

#include <fmt/format.h>
#include <regex.h>

#include "cli/batch/random.hpp"
#include "cli/batch/tokens.hpp"

namespace keirin::cli {
namespace {

/// A POSIX basic regular expression, which is what --match takes.
class Pattern {
 public:
  explicit Pattern(const std::string& text) {
    if (const int code = regcomp(&compiled_, text.c_str(), REG_NOSUB)) {
      std::array<char, 128> reason{};
      regerror(code, &compiled_, reason.data(), reason.size());
      fail("bad regular expression: {}", reason.data());
    }
  }
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  ~Pattern() { regfree(&compiled_); }

  bool found_in(const std::string& text) const {
    return regexec(&compiled_, text.c_str(), 0, nullptr, 0) == 0;
  }

 private:
  regex_t compiled_{};
};

/// The name and the value of an option token. A flag of ours may leave out its `=true`.
std::pair<std::string, std::optional<std::string>> parts_of(const std::string& token) {
  if (token.starts_with("-v")) return {"--verbose", token.substr(2)};
  if (token == "--all-candidates" || token == "--check-all") return {token, "true"};
  const std::size_t equals = token.find('=');
  if (equals == std::string::npos) return {token, std::nullopt};
  const std::string name = token.substr(0, equals);
  return {name == "--bia_dt" ? "--bia-dt" : name, shell_unquoted(token.substr(equals + 1))};
}

Words dashed_names(const auto& named) {
  Words names;
  for (const auto& each : named) names.push_back("--" + each.name);
  return names;
}

bool in_sample(const Case& each) {
  if (!each.changed("sample")) return true;
  const std::string seed = each.field("sample", 1);
  const std::uint64_t first = scramble(seed.empty() ? 0 : std::stoull(seed));
  return random_fraction(first + each.number()) < read_real(each.field("sample", 0));
}

bool in_shard(const Case& each) {
  return !each.changed("shard") ||
         each.number() % std::stoull(each.field("shard", 1)) == std::stoull(each.field("shard", 0));
}

std::shared_ptr<const Words> shared(Words list) { return std::make_shared<Words>(std::move(list)); }

class Reader {
 public:
  explicit Reader(const Driver& driver) : initial_{&driver} {
    for (const Option& option : driver.options) initial_.lists.push_back(shared({option.initial}));
    state_ = initial_;
  }

  void read(const Token& token) {
    blaming(token, [&] {
      if (!token.text.starts_with('-')) return expand(shell_unquoted(token.text));
      shared_state_.reset();
      token.text == "--reset" ? reset() : set(token.text);
    });
    if (!token.text.starts_with('-')) {
      idle_.clear();
    } else if (!token.text.starts_with("--json=") && !token.text.starts_with("--summary=")) {
      idle_.push_back(token);
    }
  }

  void set(const std::string& token) {
    auto [name, value] = parts_of(token);
    const int position = name.starts_with("--") ? state_.find(name.substr(2)) : -1;
    if (position < 0) {
      Words names = dashed_names(options());
      names.insert(names.end(), {"--batch", "--reset"});
      if (name == "--batch") throw UsageError("write --batch=FILE", Exit::bad_option);
      reject_name(state_.driver->name + " option", name, names, Exit::bad_option);
    }
    if (!value) throw UsageError(fmt::format("write {}=VALUE", name), Exit::bad_option);
    const std::string& mode = value_of("mode");
    if (mode_sets(mode, options()[position].name)) {
      throw UsageError(fmt::format("mode {} sets this itself", mode), Exit::bad_option);
    }
    if (name == "--mode-modifier") *value += value_of("mode-modifier");
    if (name == "--match") match_.emplace(*value);
    const Option& option = options()[position];
    state_.lists[position] =
        value->empty() ? initial_.lists[position] : shared(read_list(option, *value));
    if (!option.rival.empty()) state_.lists[state_.find(option.rival)] = shared({""});
  }

  void reset() {
    for (std::size_t i = 0; i < options().size(); ++i) {
      if (options()[i].scope != Option::Scope::global) state_.lists[i] = initial_.lists[i];
    }
    match_.reset();
    shared_state_.reset();
  }

  Batch finish() {
    Words warnings;
    for (const Token& token : idle_) {
      warnings.push_back(fmt::format("{}: {} has no effect, since no problem comes after it",
                                     token.place, token.text));
    }
    return {std::move(cases_), Case(std::make_shared<State>(state_), {}, 0, 0), warnings};
  }

 private:
  const Options& options() const { return state_.driver->options; }
  const std::string& value_of(std::string_view name) const {
    return state_.lists[state_.find(name)]->front();
  }

  static Words read_list(const Option& option, const std::string& text) {
    const bool list =
        option.scope == Option::Scope::driver || option.scope == Option::Scope::attribute;
    Words values = list ? split(text, ',') : Words{text};
    for (std::string& value : values) value = option.spell(value);
    return values;
  }

  void expand(const std::string& token) {
    const auto descriptor =
        std::make_shared<const Descriptor>(read_descriptor(token, state_.driver->form));
    if (!shared_state_) shared_state_ = std::make_shared<const State>(state_);
    double variants = 1;
    for (const auto& list : state_.lists) variants *= list->size();
    const int repeats = std::stoi(value_of("repeats-per-prb"));
    expanded_ += variants * repeats;
    if (expanded_ > max_cases) fail("the lists expand to more than {} problems", max_cases);
    for (std::size_t variant = 0; variant < variants; ++variant) {
      const Case first(shared_state_, descriptor, variant, next_number_);
      if (first.redundant() || (match_ && !match_->found_in(first.spell_problem()))) continue;
      for (int repeat = 0; repeat < repeats; ++repeat) {
        const Case numbered(shared_state_, descriptor, variant, next_number_++);
        if (in_sample(numbered) && in_shard(numbered)) cases_.push_back(numbered);
      }
    }
  }

  State initial_;
  State state_;
  std::shared_ptr<const State> shared_state_;  ///< A copy of it, until an option changes.
  std::optional<Pattern> match_;
  std::vector<Case> cases_;
  std::vector<Token> idle_;  ///< The options since the last problem.
  std::size_t next_number_ = 0;
  double expanded_ = 0;
};

/// Where the driver's switch belongs: only global options may come before it.
auto first_after_globals(const std::vector<Token>& tokens) {
  const Words globals = dashed_names(global_options());
  return std::ranges::find_if(tokens, [&](const Token& each) {
    return std::ranges::count(globals, parts_of(each.text).first) == 0;
  });
}

/// The driver's position. `in_file` says that a batch file stood in the place of its switch.
std::size_t find_driver(const std::vector<Token>& tokens, Words switches, bool in_file) {
  const auto token = first_after_globals(tokens);
  const auto found =
      token == tokens.end() ? switches.end() : std::ranges::find(switches, token->text);
  if (found == switches.end()) {
    if (in_file) throw UsageError("name a driver before --batch: " + join(switches, ", "));
    if (token == tokens.end()) throw UsageError("name a driver: " + join(switches, ", "));
    std::ranges::copy(dashed_names(global_options()), std::back_inserter(switches));
    blaming(*token,
            [&] { reject_name("driver or global option", parts_of(token->text).first, switches); });
  }
  return found - switches.begin();
}

std::vector<Token> tokens_of(const Words& arguments) {
  std::vector<Token> tokens;
  for (const std::string& argument : arguments) {
    tokens.push_back({argument, fmt::format("argument {}", tokens.size() + 1)});
  }
  return tokens;
}

}  // namespace

Case read_settings(const Words& arguments, const Driver& driver) {
  Reader reader(driver);
  for (const Token& token : tokens_of(arguments)) blaming(token, [&] { reader.set(token.text); });
  Case settings = reader.finish().last_settings;
  if (settings.changed("json")) {
    throw UsageError("--json is only for bench, explain and tune", Exit::bad_option);
  }
  return settings;
}

Batch read_batch(const Words& arguments, const std::vector<Driver>& drivers) {
  std::vector<Token> tokens = tokens_of(arguments);
  const Words switches = dashed_names(drivers);
  const auto first = first_after_globals(tokens);
  const bool in_file = first != tokens.end() && first->text.starts_with("--batch=");
  if (in_file) tokens = include_batches(tokens, "");
  const Driver& driver = drivers[find_driver(tokens, switches, in_file)];
  if (!in_file) tokens = include_batches(tokens, driver.name);
  Reader reader(driver);
  for (const Token& token : tokens) {
    if (token.text == "--" + driver.name) {
      reader.reset();  // So that in a file of reproducers, none inherits the options of another.
    } else if (std::ranges::count(switches, token.text) > 0) {
      blaming(token, [&] {
        throw UsageError("a run has one driver, and this one's is --" + driver.name,
                         Exit::bad_option);
      });
    } else {
      reader.read(token);
    }
  }
  return reader.finish();
}

}  // namespace keirin::cli
