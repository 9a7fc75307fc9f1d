#include "cli/batch/options.hpp"

#include <fmt/ranges.h>

#include "cli/batch/attributes.hpp"
#include "cli/batch/perf_template.hpp"
#include "cli/batch/tags.hpp"

namespace keirin::cli {
namespace {

using enum Option::Scope;
using enum Shown;

Spell integer_within(std::int64_t lowest, std::int64_t highest) {
  return [=](std::string_view text) { return std::to_string(read_integer(text, lowest, highest)); };
}

/// Fields joined by colons, each with a spelling of its own. Trailing ones may be left out.
Spell leading_fields(const std::vector<Spell>& spells) {
  return [=](std::string_view text) {
    Words words = split(text, ':');
    if (words.size() > spells.size()) fail("\"{}\" has more than {} fields", text, spells.size());
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = spells[i](words[i]);
    return join(words, ":");
  };
}

/// Entries joined by plus signs.
Spell entries(const Spell& entry) {
  return [=](std::string_view text) {
    Words words = split(text, '+');
    for (std::string& word : words) word = entry(word);
    return join(words, "+");
  };
}

/// Lets an element of a list be empty, which means `none`.
Spell or_empty(const Spell& spell, const std::string& none = {}) {
  return [=](std::string_view text) { return text.empty() ? none : spell(text); };
}

Spell quantizers(Quantizer::Kind kind) {
  return [=](std::string_view text) { return spell_quantizers(text, kind); };
}

std::string spell_modifiers(std::string_view text) {
  const std::string letters = lower_case(text);
  if (letters.find_first_not_of("pm") != std::string::npos) {
    throw UsageError("the modifiers are the letters P and M", Exit::bad_option);
  }
  const auto has = [&](char letter) { return letters.find(letter) != std::string::npos; };
  return std::string(has('p') ? "P" : "") + (has('m') ? "M" : "");
}

std::string spell_budget(std::string_view text) {
  return fmt::to_string(std::clamp(read_real(text), 10.0F, 60000.0F));
}

std::string spell_size(std::string_view text) {
  if ((text.ends_with('M') || text.ends_with('G')) &&
      read_real(text.substr(0, text.size() - 1)) >= 0) {
    return std::string(text);
  }
  fail("\"{}\" is not a size such as 500M or 1.5G", text);
}

std::string spell_cold_cache(std::string_view text) {
  const std::size_t plus = text.find('+');
  std::string mode = read_name("cold-cache mode", text.substr(0, plus), {"none", "wei", "all"});
  if (plus == std::string_view::npos) return mode;
  if (mode == "none") fail("\"none\" takes no extension");
  return mode + "+" +
         leading_fields({one_of("extension", {"tlb"}), spell_size})(text.substr(plus + 1));
}

std::string spell_share(std::string_view text) {
  const float share = read_real(text);
  if (share < 0 || share > 1) fail("{} is not from 0 to 1", text);
  return fmt::to_string(share);
}

std::string spell_seconds(std::string_view text) {
  if (!(read_real(text) >= 0)) fail("{} is not a number of seconds", text);
  return fmt::to_string(read_real(text));
}

/// "I/N" becomes two fields. Schedulers count jobs from 0 or from 1, so shard N is shard 0.
std::string spell_shard(std::string_view text) {
  const Words parts = split(text, '/');
  if (parts.size() != 2) fail("\"{}\" is not of the form I/N", text);
  const std::int64_t shards = read_integer(parts[1], 1);
  return fmt::format("{}:{}", read_integer(parts[0], 0, shards) % shards, shards);
}

std::string spell_thread_count(std::string_view text) {
  return text == "auto" ? "auto" : spell_integer(text);
}

std::string spell_long(std::string_view text) {
  return std::to_string(read_integer(text, 0, std::numeric_limits<std::int64_t>::max()));
}

std::string spell_patterns(std::string_view text) { return join(read_patterns(text), ","); }

Options attribute_options() {
  const Spell math = one_of("math mode", {"strict", "tf32", "bf16", "f16", "any"});
  const Spell rounding = one_of("rounding mode", {"environment", "stochastic"});
  const Spell threading = some_fields(spell_thread_count, 3);
  Options options = {
      {"attr-scales", "", quantizers(Quantizer::Kind::scale)},
      {"attr-zero-points", "", quantizers(Quantizer::Kind::zero_point)},
      {"attr-precomputed-reductions", "", quantizers(Quantizer::Kind::zero_point)},
      {"attr-post-ops", "", spell_post_ops},
      {"attr-scratchpad", "library", one_of("scratchpad mode", {"library", "user"})},
      {"attr-fpmath", "strict", or_empty(leading_fields({math, spell_boolean}), "strict")},
      {"attr-acc-mode", "strict",
       one_of("accumulation mode", {"strict", "relaxed", "any", "f32", "s32", "f16"})},
      {"attr-deterministic", "false", or_empty(spell_boolean, "false")},
      {"attr-dropout", "",
       or_empty(leading_fields({spell_share, spell_long, read_tag, spell_long, spell_boolean}))},
      {"attr-rounding-mode", "",
       or_empty(entries(leading_fields({spell_verbatim, rounding, spell_long})))},
      {"ctx-init", "auto", threading},
      {"ctx-exe", "auto", threading},
  };
  for (Option& option : options) option.scope = attribute;
  return options;
}

Options make_global_options() {
  const Spell summary_part =
      one_of("summary", {"failures", "impl", "impl-csv", "no-failures", "no-impl", "no-impl-csv"});
  Options options = {
      {"mode", "C", one_of("mode", {"C", "L", "I", "R", "B", "P", "F", "S"})},
      {"mode-modifier", "", spell_modifiers},
      {"engine", "cpu", leading_fields({one_of("device", {"cpu", "gpu"}), spell_integer})},
      {"device-profile", "", spell_verbatim},
      {"threads", "0", integer_within(0, 4096)},
      {"plugin", "", spell_verbatim},
      {"versus", "", spell_verbatim},
      {"effort", "", one_of("effort", {"heuristic", "measure", "exhaustive"})},
      {"store", "", spell_verbatim},
      {"deadline", "", spell_seconds},
      {"max-ms-per-prb", "3000", spell_budget},
      {"fix-times-per-prb", "0", spell_integer},
      {"cold-cache", "none", spell_cold_cache},
      {"canonical", "false", spell_boolean},
      {"check-ref-impl", "false", spell_boolean},
      {"check-all", "false", spell_boolean},
      {"mem-check", "true", spell_boolean},
      {.name = "global-impl", .initial = "", .spell = spell_patterns, .rival = "global-skip-impl"},
      {.name = "global-skip-impl", .initial = "", .spell = spell_patterns, .rival = "global-impl"},
      {"all-candidates", "false", spell_boolean, never},
      {"start", "0", spell_integer, never},
      {"repeats-per-prb", "1", integer_within(1, 1'000'000), never},
      {"sample", "1", leading_fields({spell_share, spell_long}), never},
      {"shard", "", spell_shard, never},
      {"verbose", "0", spell_integer, never},
      {"summary", "failures", entries(summary_part), never},
      {"perf-template", "def", spell_perf_template, never},
      {"json", "", spell_verbatim, never},
  };
  // These steer parts of oneDNN and of benchdnn that have no counterpart here.
  for (const char* name :
       {"allow-enum-tags-only", "cpu-isa-hints", "fast-ref", "attr-same-pd-check", "num-streams",
        "memory-kind", "stream-kind", "execution-mode", "buffer-prefix"}) {
    options.push_back({name, "", spell_verbatim, never});
  }
  for (Option& option : options) option.scope = global;
  return options;
}

}  // namespace

const Options& global_options() {
  static const Options options = make_global_options();
  return options;
}

Options driver_options(const Options& outer, const Options& inner) {
  const Options filters = {
      {.name = "impl",
       .initial = "",
       .spell = spell_patterns,
       .scope = single,
       .rival = "skip-impl"},
      {.name = "skip-impl",
       .initial = "",
       .spell = spell_patterns,
       .scope = single,
       .rival = "impl"},
      {"match", "", spell_verbatim, never, single},
  };
  Options options;
  for (const Options& part : {global_options(), outer, attribute_options(), inner, filters}) {
    options.insert(options.end(), part.begin(), part.end());
  }
  return options;
}

Spell one_of(const std::string& what, const Words& entries, const std::string& prefix) {
  return [=](std::string_view text) {
    const bool prefixed = lower_case(text).starts_with(prefix);
    return read_name(what, text.substr(prefixed ? prefix.size() : 0), entries);
  };
}

Spell fields(const Spell& field, const std::string& form, bool one_for_all) {
  const std::size_t count = split(form, ':').size();
  return [=](std::string_view text) {
    const std::size_t given = split(text, ':').size();
    if (given == 1 && one_for_all) return join(Words(count, field(text)), ":");
    if (given == count) return some_fields(field, count)(text);
    fail("this driver takes {}{}, but \"{}\" has {} field(s)", one_for_all ? "one value or " : "",
         form, text, given);
  };
}

Spell some_fields(const Spell& field, std::size_t most) {
  return leading_fields(std::vector<Spell>(most, field));
}

std::string spell_integer(std::string_view text) { return std::to_string(read_integer(text)); }
std::string spell_real(std::string_view text) { return fmt::to_string(read_real(text)); }
std::string spell_boolean(std::string_view text) { return fmt::to_string(read_boolean(text)); }
std::string spell_verbatim(std::string_view text) { return std::string(text); }

Option direction_option(const std::string& initial, const Words& directions) {
  return {"dir", initial, one_of("direction", directions)};
}

Option type_option(const std::string& name, const std::string& initial) {
  return {name, initial, read_type};
}

Option types_option(const std::string& form) {
  const Spell spell = fields(read_type, form, true);
  return {"dt", spell("f32"), spell};
}

Option tag_option(const std::string& name, const std::string& initial) {
  return {name, initial, read_tag};
}

Option tags_option(const std::string& name, const std::string& initial, std::size_t most) {
  return {name, initial, some_fields(read_tag, most)};
}

Option strides_option(const std::string& form) {
  const Spell strides = [](std::string_view text) {
    return fmt::to_string(fmt::join(read_sizes(text), "x"));
  };
  const std::string none(std::ranges::count(form, ':'), ':');
  return {"strides", none, fields(or_empty(strides), form, false)};
}

Option batch_option() { return {"mb", "0", spell_integer, never}; }
Option in_place_option() { return {"inplace", "false", spell_boolean}; }

bool mode_sets(std::string_view mode, std::string_view option) {
  return (mode == "F" && option == "max-ms-per-prb") ||
         (mode == "S" && option == "fix-times-per-prb");
}

Words read_patterns(std::string_view text) {
  Words patterns(1);
  int depth = 0;
  for (const char letter : text) {
    depth += (letter == '[') - (letter == ']');
    if (letter == ',' && depth <= 0) {
      patterns.emplace_back();
    } else if (letter != '"' && letter != '\'') {
      patterns.back() += letter;
    }
  }
  std::erase(patterns, "");
  return patterns;
}

}  // namespace keirin::cli
