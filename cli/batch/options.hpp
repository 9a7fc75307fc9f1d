// Options as data. Their values stay text, in the one spelling that a reproducer shows.
#pragma once

#include <functional>

#include "cli/batch/words.hpp"

namespace keirin::cli {

/// Checks one value of an option, and gives its usual spelling.
using Spell = std::function<std::string(std::string_view)>;

/// When a reproducer has an option.
enum class Shown : std::uint8_t { if_changed, always, never };

struct Option {
  enum class Scope : std::uint8_t {
    driver,     ///< Takes a list, and a problem runs for each element.
    attribute,  ///< Likewise; every driver has it, and reproducers show it after the driver's own.
    single,     ///< Takes one value.
    global,     ///< Takes one value, may come before the driver, and outlasts --reset.
  };

  std::string name;
  std::string initial;
  Spell spell;
  Shown shown = Shown::if_changed;
  Scope scope = Scope::driver;
  std::string only_with = {};  ///< It has no meaning while that option has its initial value.
  bool collapses = false;      ///< While it has no meaning, its list counts as one element.
  std::string rival = {};      ///< An option that setting this one resets.
};

using Options = std::vector<Option>;

const Options& global_options();
/// The global options, those that every driver has and a driver's own. Lists nest in this order,
/// outermost first, and the attributes go between `outer` and `inner`.
Options driver_options(const Options& outer, const Options& inner = {});

/// Entries are of the form `name|synonym|...`. Any of them may have the prefix.
Spell one_of(const std::string& what, const Words& entries, const std::string& prefix = {});
/// Fields joined by colons, as in `form`, such as "SRC:DST". If `one_for_all`, a single field is
/// repeated.
Spell fields(const Spell& field, const std::string& form, bool one_for_all);
/// Up to `most` fields, joined by colons.
Spell some_fields(const Spell& field, std::size_t most);
std::string spell_integer(std::string_view text);
std::string spell_real(std::string_view text);
std::string spell_boolean(std::string_view text);
std::string spell_verbatim(std::string_view text);

// Options that many drivers have.
Option direction_option(const std::string& initial = "FWD_D",
                        const Words& directions = {"FWD_D", "FWD_I", "BWD_D"});
Option type_option(const std::string& name, const std::string& initial = "f32");
Option types_option(const std::string& form);  ///< --dt, with one type or one for each field.
Option tag_option(const std::string& name, const std::string& initial);
Option tags_option(const std::string& name, const std::string& initial, std::size_t most);
Option strides_option(const std::string& form);
Option batch_option();
Option in_place_option();

/// Whether a mode has its own value for an option, which may then not follow it.
bool mode_sets(std::string_view mode, std::string_view option);

/// The patterns of --impl and its kin. A comma between brackets belongs to a candidate's tag.
Words read_patterns(std::string_view text);

}  // namespace keirin::cli
